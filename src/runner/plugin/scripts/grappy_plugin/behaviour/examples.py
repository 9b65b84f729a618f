"""The values that near calls are made from: those of other calls, of the diff, and of the code and tests around it."""

from __future__ import annotations

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any

from .program import Program, Source, source_of
from .scope import parse

MAX_PER_KIND = 300
MAX_STRING = 120

# How much a value from each origin adds to the cost of an edit.
FROM_CALL, FROM_DIFF, FROM_MODULE, FROM_TESTS = 0.3, 0.3, 0.7, 0.6


class Examples:
    def __init__(
        self, programs: Iterable[Program], files: dict[str, list[str]], tests: Iterable[str], imported: Container[str]
    ) -> None:
        # By parameter, key or callee, the source of what other calls had there.
        self.by_slot: dict[str, dict[str, None]] = defaultdict(dict)
        # By type, each with its cost.
        self.constants: dict[type, dict[Any, float]] = defaultdict(dict)
        self.in_diff: list[Any] = []
        # Strings that the code lists together, such as a table's keys.
        self.siblings: dict[str, dict[str, None]] = defaultdict(dict)
        # Exceptions that the changed files catch, if a script can name them.
        self.errors: dict[str, None] = {}
        for old, new in files.values():
            self._add_module(old, set(new.splitlines()))
            self._add_module(new, set(old.splitlines()))
        self.errors = {name: None for name in self.errors if name in imported or hasattr(builtins, name)}
        for program in programs:
            source = source_of(program.text)
            for node, slot in slots_in(source):
                if len(self.by_slot[slot]) < MAX_PER_KIND and not _uses_variables(node):
                    self.by_slot[slot][source.text_of(node)] = None
                self._add_constant(node, FROM_CALL)
        for text in tests:
            self._add_module(text, None)

    def _add_module(self, text: str, other_lines: set[str] | None) -> None:
        tree, lines = parse(text), text.splitlines()
        prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Raise):
                prose |= {id(part) for part in ast.walk(node)}
            if id(node) in prose:
                continue
            if other_lines is None:
                self._add_constant(node, FROM_TESTS)
                continue
            is_changed = (
                isinstance(node, ast.Constant) and "".join(lines[node.lineno - 1 : node.lineno]) not in other_lines
            )
            if self._add_constant(node, FROM_DIFF if is_changed else FROM_MODULE) and is_changed:
                self.in_diff += [value_of(node)] * (value_of(node) not in self.in_diff)
            if isinstance(node, (ast.Dict, ast.Tuple, ast.List, ast.Set)):
                members = [value_of(it) for it in (node.keys if isinstance(node, ast.Dict) else node.elts)[:30]]
                strings = [it for it in members if isinstance(it, str)]
                for string in strings:
                    self.siblings[string].update(dict.fromkeys(strings))
            elif isinstance(node, ast.ExceptHandler) and node.type:
                self.errors.update({it.id: None for it in ast.walk(node.type) if isinstance(it, ast.Name)})

    def _add_constant(self, node: ast.AST, cost: float) -> bool:
        value = value_of(node)
        if type(value) not in (str, bytes, int, float) or len(repr(value)) > MAX_STRING:
            return False
        known = self.constants[type(value)]
        if len(known) < MAX_PER_KIND * (1 + (cost == FROM_TESTS)) or cost == FROM_DIFF:
            known[value] = min(cost, known.get(value, cost))
        return True


def value_of(node: ast.AST | None) -> Any:
    """Of a constant, with its sign. Anything else gives `...`."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        with suppress(TypeError):
            return -value_of(node.operand)
    return node.value if isinstance(node, ast.Constant) else ...


def callee_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def slots_in(source: Source) -> Iterator[tuple[ast.expr, str]]:
    """Each expression that can be varied, with a name for its place that other calls share."""
    for statement in source.tree.body:
        yield from _slots(statement, "")


def _slots(node: ast.AST, slot: str) -> Iterator[tuple[ast.expr, str]]:
    if isinstance(node, ast.JoinedStr) or _is_ours(node):
        if isinstance(node, ast.Call) and node.args and callee_name(node) == "islice":
            yield from _slots(node.args[0], slot)
        return
    if isinstance(node, ast.expr) and slot:
        yield node, slot
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        yield from _slots(node.value, re.sub(r"\d+$", "", node.targets[0].id))
    elif isinstance(node, ast.Call):
        yield from _slots(node.func, "")
        for position, argument in enumerate(node.args):
            yield from _slots(argument, f"{callee_name(node)}({position}")
        for named in node.keywords:
            yield from _slots(named.value, f"{callee_name(node)}({named.arg}")
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values):
            yield from _slots(key, slot + "{") if key else ()
            is_record = len({type(value_of(it)) for it in node.values}) > 1 or isinstance(value, ast.Constant)
            yield from _slots(value, f"{slot}[{value_of(key)}]" if is_record else slot + "{}")
    elif isinstance(node, (ast.List, ast.Set, ast.Tuple)):
        for position, item in enumerate(node.elts):
            is_mixed = len({type(value_of(it)) for it in node.elts}) > 1
            yield from _slots(item, f"{slot}[{position if is_mixed else ''}]")
    elif isinstance(node, ast.Raise) and node.exc:
        yield getattr(node.exc, "func", node.exc), "raise"
    elif value_of(node) is ... and not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        inner = "" if isinstance(node, (ast.Expr, ast.Attribute)) else type(node).__name__
        for child in ast.iter_child_nodes(node):
            yield from _slots(child, inner)


def _is_ours(node: ast.AST) -> bool:
    """What the recorder wrapped around a call, or what only names a thing."""
    if isinstance(node, ast.Call):
        return callee_name(node) in ("islice", "makedirs", "Path", "UUID", "__new__")
    return isinstance(node, ast.AsyncFunctionDef) and node.name == "collect"


def _uses_variables(node: ast.AST) -> bool:
    """Classes and callees are imported. Any other name belongs to one program."""
    called = {id(it.func) for it in ast.walk(node) if isinstance(it, ast.Call)}
    return any(isinstance(it, ast.Name) and id(it) not in called and it.id.islower() for it in ast.walk(node))
