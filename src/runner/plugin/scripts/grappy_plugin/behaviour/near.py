"""Calls that are one edit away from a given one."""

from __future__ import annotations

import ast
import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import near_values
from .examples import Examples, callee_name, slots_in, value_of
from .program import Program, Source, is_expression, literal, names_in, source_of, variable_of

MAX_SITES = 40
MAX_FROM_SLOT = 12
COMMON_ERRORS = ("ValueError", "KeyError", "OSError", "TimeoutError", "RuntimeError", "TypeError", "PermissionError")


@dataclass
class Edit:
    kind: str
    cost: float
    # Each gives way to the text. With none, the text is the whole program.
    nodes: list[ast.AST]
    text: str
    slot: str = ""


class Editor:
    def __init__(self, examples: Examples, options: dict[str, Any], recorded: list[Program], seed: int) -> None:
        self._examples, self._options = examples, options
        self._random = random.Random(seed)
        # By class, the ways in which tests made an object, and the public methods that they called on one.
        self._constructions: dict[str, dict[str, None]] = {}
        self._methods: dict[str, dict[str, None]] = {}
        for program in recorded:
            self._add_uses(program)

    def near(self, program: Program) -> Iterator[tuple[Program, Edit]]:
        """In a random order, in which cheap edits tend to come first and no kind crowds out the others."""
        source = source_of(program.text)
        edits = [*self._of_statements(program), *self._of_expressions(source)]
        sizes = Counter((edit.kind, id(edit.nodes[0]) if edit.nodes else 0) for edit in edits)

        def turn(edit: Edit) -> float:
            size = sizes[edit.kind, id(edit.nodes[0]) if edit.nodes else 0]
            return self._random.expovariate(1) * math.exp(2 * edit.cost) * math.pow(size, 0.6)

        for edit in sorted(edits, key=turn):
            statements = source_of(source.replacing(edit.nodes, edit.text) if edit.nodes else edit.text).statements()
            if statements:
                yield program.with_statements(statements), edit

    def _add_uses(self, program: Program) -> None:
        makers = _makers(program)
        variables = set(filter(None, map(variable_of, program.statements)))
        for statement in program.statements:
            source, name = source_of(statement), variable_of(statement)
            used = names_in(statement) & variables
            if name in makers and used == {name}:
                self._constructions.setdefault(makers[name], {})[source.text_of(_value(source))] = None
            elif not name and len(used) == 1 and (owner := min(used)) in makers and f"{owner}._" not in statement:
                uses = [it for it in ast.walk(source.tree) if isinstance(it, ast.Name) and it.id == owner]
                self._methods.setdefault(makers[owner], {})[source.replacing(uses, "\0")] = None

    def _of_statements(self, program: Program) -> Iterator[Edit]:
        *before, last = program.statements

        def edit(kind: str, cost: float, *statements: str) -> Edit:
            return Edit(kind, cost, [], "\n".join(statements))

        if any(name in names_in(last) for name in map(variable_of, before)):
            yield edit("again", 0.6, *before, last, last)
        else:
            yield edit("again", 1.3, *before, last, last)
        for at, statement in enumerate(before):
            if is_expression(statement):
                yield edit("drop call", 0.8, *before[:at], *before[at + 1 :], last)
                yield edit("repeat call", 0.9, *before[: at + 1], *before[at:], last)
                yield edit("call earlier", 0.8, *before[:at], last, *before[at:], last)
                yield edit("reorder calls", 1.0, *before[:at], *before[at + 1 :], last, statement)
        for name, maker in _makers(program).items():
            for method in list(self._methods.get(maker, ()))[: 2 * MAX_FROM_SLOT]:
                call = method.replace("\0", name)
                yield edit("call after", 0.7, *before, last, call)
                yield edit("call before", 0.8, *before, call, last)

    def _of_expressions(self, source: Source) -> Iterator[Edit]:
        # The last statement matters most.
        sites = list(slots_in(source))[::-1][:MAX_SITES]
        values = [value_of(node) for node, _ in sites]
        sizes = [len(node.elts) for node, _ in sites if isinstance(node, (ast.List, ast.Tuple))]
        numbers = list(dict.fromkeys(sizes + [it for it in values if type(it) in (int, float)]))
        strings = list(dict.fromkeys(it for it in values if isinstance(it, str)))
        dates = {id(part) for node, _ in sites if _is_date(node) for part in ast.walk(node) if part is not node}
        tables = [node.keys for node, _ in sites if isinstance(node, ast.Dict)]
        keys = {id(key): [source.text_of(it) for it in table if it] for table in tables for key in table}
        for node, slot in sites:
            if id(node) in dates or (isinstance(node, ast.Name) and slot != "raise"):
                continue
            text = source.text_of(node)
            twins: list[ast.AST] = [it for it, _ in sites if value_of(it) is not ... and source.text_of(it) == text]
            for kind, cost, new in self._of_expression(source, node, slot, numbers, strings):
                if new != text and new not in keys.get(id(node), ()):
                    yield Edit(kind, cost + 0.3 * (len(twins) > 1), [node], new, slot)
                    if len(twins) > 1 and twins[0] is node:
                        yield Edit(kind + " everywhere", cost, twins, new, slot)
        for call in ast.walk(source.tree):
            if isinstance(call, ast.Call) and self._options.get(callee_name(call)):
                yield from (Edit(kind, cost, [call], new) for kind, cost, new in self._of_arguments(source, call))

    def _of_expression(
        self, source: Source, node: ast.expr, slot: str, numbers: list[float], strings: list[str]
    ) -> Iterator[tuple[str, float, str]]:
        value, examples = value_of(node), self._examples
        in_slot = list(examples.by_slot.get(slot, ()))
        in_slot = self._random.sample(in_slot, min(len(in_slot), MAX_FROM_SLOT))
        # Another key seldom takes this one's value.
        yield from (("as in another call", 1.1 if slot.endswith("{") else 0.5, it) for it in in_slot)
        if isinstance(value, bool):
            yield "flip", 0.5, repr(not value)
        elif isinstance(value, (int, float)) and abs(value) < 1e300:
            yield from ((kind, cost, literal(it)) for kind, cost, it in near_values.numbers(value, numbers, examples))
        elif isinstance(value, (str, bytes)):
            text = value if isinstance(value, str) else value.decode("latin-1")
            relatives = [it for it in map(_constant_in, in_slot) if isinstance(it, str)]
            # Any other spelling of a key, or of one of the code's own choices, is seldom valid.
            choices = examples.siblings.get(text, {})
            extra = 0.9 * slot.endswith("{")
            for kind, cost, it in near_values.strings(text, relatives, strings, examples):
                near = it if isinstance(value, str) else it.encode("latin-1", "replace")
                yield kind, cost + extra + 0.7 * bool(choices and it not in choices), literal(near)
        elif slot == "raise" or _is_error(node):
            name = source.text_of(getattr(node, "func", node))
            others = dict.fromkeys([*examples.errors, *COMMON_ERRORS])
            yield from (("another error", 0.5, it + source.text_of(node)[len(name) :]) for it in others)
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set)):
            yield from self._of_sequence(source, node, slot, strings)
        elif isinstance(node, ast.Dict):
            yield from self._of_mapping(source, node, slot)
        elif isinstance(node, ast.Call) and _is_date(node):
            rest = [source.text_of(it.value).join((f"{it.arg}=", "")) for it in node.keywords]
            for kind, cost, parts in near_values.dates([value_of(it) for it in node.args]):
                yield kind, cost, f"{source.text_of(node.func)}({', '.join([*map(str, parts), *rest])})"
        elif isinstance(node, ast.Call):
            others = self._constructions.get(callee_name(node), {})
            yield from (("another object", 0.5, it) for it in list(others)[:MAX_FROM_SLOT])
        if value is None or (slot.endswith("]") and value is not ...):
            yield from (("nothing", 1.5, it) for it in ("None", "0", '""', "False") if value is None or it == "None")

    def _of_sequence(
        self, source: Source, node: Any, slot: str, strings: list[str]
    ) -> Iterator[tuple[str, float, str]]:
        items = [source.text_of(item) for item in node.elts]

        def written(items: list[str]) -> str:
            if isinstance(node, ast.Tuple):
                return f"({', '.join(items)}{',' * (len(items) == 1)})"
            return (
                f"[{', '.join(items)}]"
                if isinstance(node, ast.List)
                else f"{{{', '.join(items)}}}"
                if items
                else "set()"
            )

        # A tuple is often a record, whose length is fixed.
        extra = 0.6 * isinstance(node, ast.Tuple)
        for at in range(min(len(items), 8)):
            yield "drop item", 0.6 + extra, written(items[:at] + items[at + 1 :])
            yield "repeat item", 0.8 + extra, written([*items, items[at]])
            yield "swap items", 0.7 + extra, written([*items[:at], *items[at : at + 2][::-1], *items[at + 2 :]])
        yield "reverse", 0.6 + extra, written(items[::-1])
        yield "empty", 0.8 + extra, written([])
        yield "one item", 0.8 + extra, written(items[:1])
        more = [(0.6, it) for it in list(self._examples.by_slot.get(slot + "[]", ()))[:MAX_FROM_SLOT]]
        if all(isinstance(value_of(item), str) for item in node.elts):
            more += [(0.9, literal(it)) for it in strings[:8]]
        for cost, item in more:
            if item not in items:
                yield from (("add item", cost + extra, written(it)) for it in ([*items, item], [item, *items]))
        if isinstance(node, ast.List) and items:
            yield "iterator", 1.5, f"iter({written(items)})"
            yield "tuple", 1.6, f"({', '.join(items)},)"

    def _of_mapping(self, source: Source, node: ast.Dict, slot: str) -> Iterator[tuple[str, float, str]]:
        if not all(node.keys):
            return
        pairs = {source.text_of(key): source.text_of(value) for key, value in zip(node.keys, node.values) if key}

        def written(pairs: dict[str, str]) -> str:
            return "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"

        for dropped in list(pairs)[:8]:
            yield "drop key", 0.7, written({key: value for key, value in pairs.items() if key != dropped})
        yield "reverse", 1.0, written(dict(reversed(list(pairs.items()))))
        yield "empty", 1.0, "{}"
        by_slot = self._examples.by_slot
        in_diff = [literal(it) for it in self._examples.in_diff if isinstance(it, str) and it.isidentifier()]
        for key in [it for it in [*by_slot.get(slot + "{", ()), *in_diff] if it not in pairs][:MAX_FROM_SLOT]:
            known = [*by_slot.get(f"{slot}[{_constant_in(key)}]", ()), *by_slot.get(slot + "{}", ())]
            for value in known[:3] or [*pairs.values(), "True"][:2]:
                yield "add key", 0.7 if known else 1.3, written({**pairs, key: value})

    def _of_arguments(self, source: Source, call: ast.Call) -> Iterator[tuple[str, float, str]]:
        """What the function's defaults and annotations suggest."""
        positional = [source.text_of(it) for it in call.args]
        named = {it.arg or "": source.text_of(it.value) for it in call.keywords}
        if "" in named or any(isinstance(it, ast.Starred) for it in call.args):
            return

        def written(positional: list[str], named: dict[str, str]) -> str:
            arguments = [*positional, *(f"{name}={value}" for name, value in named.items())]
            return f"{source.text_of(call.func)}({', '.join(arguments)})"

        for dropped in named:
            yield "drop argument", 0.8, written(positional, {name: it for name, it in named.items() if name != dropped})
        for at in range(len(positional) - 1):
            if type(value_of(call.args[at])) is type(value_of(call.args[at + 1])):
                yield (
                    "swap arguments",
                    1.1,
                    written([*positional[:at], *positional[at : at + 2][::-1], *positional[at + 2 :]], named),
                )
        for at, option in enumerate(self._options[callee_name(call)]):
            name, default = option["name"], _constant_in(option["default"] or "")
            values = [(0.7 if "." in it or it in ("None", "True", "False") else 1.1, it) for it in option["values"]]
            if at < len(positional):
                yield from (
                    (f"annotation {name}", cost, written([*positional[:at], it, *positional[at + 1 :]], named))
                    for cost, it in values
                )
                continue
            if name not in named:
                values += [(0.6, it) for it in list(self._examples.by_slot.get(f"{callee_name(call)}({name}", ()))[:6]]
                if isinstance(default, bool):
                    values.append((0.6, repr(not default)))
                elif isinstance(default, (int, float)):
                    values += [(0.8, literal(it)) for it in (default + 1, default - 1, default * 2, type(default)(0))]
                elif default is None and not values:
                    values += [(1.4, it) for it in ("0", "1", '""')]
            for cost, value in values:
                if value != option["default"]:
                    yield f"argument {name}", cost, written(positional, {**named, name: value})


def _makers(program: Program) -> dict[str, str]:
    """By variable, the class or the function that made its object."""
    values = {variable_of(it): _value(source_of(it)) for it in program.statements if variable_of(it)}
    return {name: callee_name(value) for name, value in values.items() if name and isinstance(value, ast.Call)}


def _value(source: Source) -> Any:
    return getattr(source.tree.body[0], "value", None) if source.tree.body else None


def _constant_in(text: str) -> object:
    return value_of(_value(source_of(text)))


def _is_date(node: ast.AST) -> bool:
    is_named = isinstance(node, ast.Call) and callee_name(node) in ("date", "datetime")
    return is_named and all(type(value_of(it)) is int for it in getattr(node, "args", ()))


def _is_error(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and callee_name(node).endswith(("Error", "Exception", "Timeout"))
