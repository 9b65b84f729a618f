"""Makes the call of a change as short as it can be."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from .changes import TARGET, Change
from .examples import callee_name, value_of
from .program import Program, is_expression, literal, names_in, source_of, variable_of
from .trees import Trees

ROUNDS, OPTIONS = 8, 24

# A call that is longer loses data too. A short one keeps what the test gave it.
LONG = 130

# One with more statements is first tried without each in turn.
MANY_STATEMENTS = 6

WORDS = re.compile(r'"[^"]*"|[-.\w]+|\S')


def shrink(whole: list[Change], trees: Trees, is_late: Callable[[], bool]) -> Iterator[Change]:
    """A smaller call has to change in the same way, and by the same path."""
    changes = list(whole)
    left = [at for at, change in enumerate(changes) if not change.call.before.trouble and not change.call.after.trouble]
    long = [at for at in left if len(changes[at].call.program.statements) > MANY_STATEMENTS]
    # From the end, so that a statement goes before those that it needs.
    for place in reversed(range(max((len(changes[at].call.program.statements) for at in long), default=0))):
        fewer = ((at, _without(changes[at].call.program, place)) for at in long)
        _try_smaller(changes, [(at, program) for at, program in fewer if program and not is_late()], trees)
    for _ in range(ROUNDS):
        options = []
        for at in left:
            call, is_long = changes[at].call, len(changes[at].observed()[0].shown()) > LONG
            programs = sorted(islice(_smaller(call.program, is_long), 4 * OPTIONS), key=lambda it: len(it.text))
            if _may_come_earlier(changes[at]):
                programs = [*_beginnings(call.program), *programs]
            options += [(at, program) for program in programs[:OPTIONS]]
        left = [] if is_late() else _try_smaller(changes, options, trees)
    return filter(None, map(_apart_from_the_target, whole, changes))


def _try_smaller(changes: list[Change], options: list[tuple[int, Program]], trees: Trees) -> list[int]:
    """Replaces each change by the first of its options that will do, and returns the places of those."""
    replaced: list[int] = []
    calls = trees.run([replace(changes[at].call, program=program) for at, program in options])
    # Another value may differ only as a time stamp does.
    shown = [changes[at].expression for at, _ in options]
    _, unsteady = trees.run_again(
        [it for it, old in zip(calls, shown) if (new := it.change()) and new.expression != old]
    )
    for (at, _), call in zip(options, calls):
        change = call.change() if at not in replaced and call not in unsteady else None
        is_cut = call.program in _beginnings(changes[at].call.program)
        if change and (is_cut or _signature(change) == _signature(changes[at])):
            changes[at] = change
            replaced.append(at)
    return replaced


def _apart_from_the_target(whole: Change, shrunk: Change) -> Change | None:
    """Shrinking may undo the edit, and leave the failing test's own call."""
    seed = whole.call.seed
    asked = seed.change() if seed and seed.origin == TARGET else None
    if asked is None or (asked.before, asked.after) != (shrunk.before, shrunk.after):
        return shrunk

    def is_part_of_asked(change: Change) -> bool:
        words = iter(WORDS.findall(asked.call.program.text))
        return all(word in words for word in WORDS.findall(change.call.program.text))

    if is_part_of_asked(whole) or not is_part_of_asked(shrunk):
        return shrunk
    # A further call that leaves an object in another state makes it another case.
    is_longer = len(asked.call.program.statements) < len(whole.call.program.statements) <= MANY_STATEMENTS
    return whole if is_longer and whole.call.before.values != asked.call.before.values else None


def _may_come_earlier(change: Change) -> bool:
    return change.kind == "state" or change.call.before.is_early or change.call.after.is_early


def _signature(change: Change) -> object:
    before, after = change.call.before, change.call.after
    return (
        change.kind,
        change.expression,
        before.error,
        after.error,
        before.path,
        after.path,
        before.is_early,
        after.is_early,
    )


def _beginnings(program: Program) -> list[Program]:
    """Each ends at one of its earlier calls."""
    ends = [at + 1 for at, statement in enumerate(program.statements[:-1]) if is_expression(statement)]
    return [program.with_statements(program.statements[:end]) for end in ends]


def _without(program: Program, at: int) -> Program | None:
    """None if that is the call itself, or binds what a later statement uses."""
    before, after = program.statements[:at], program.statements[at + 1 :]
    is_needed = not after or variable_of(program.statements[at]) in names_in("\n".join(after))
    return None if is_needed else program.with_statements(before + after)


def _smaller(program: Program, is_long: bool) -> Iterator[Program]:
    """With a statement less or, if it is long, with less data."""
    statements, source = program.statements, source_of(program.text)
    unused = [
        at for at, it in enumerate(statements[:-1]) if variable_of(it) not in names_in("\n".join(statements[at + 1 :]))
    ]
    queries = [at for at in unused if is_expression(statements[at])]
    bindings = [at for at in unused if variable_of(statements[at])]
    for dropped in filter(None, [queries, bindings, *([at] for at in unused)]):
        yield program.with_statements(it for at, it in enumerate(statements) if at not in dropped)
    for node in ast.walk(source.tree):
        texts = []
        if isinstance(node, ast.Call) and callee_name(node) == "islice":
            texts = [source.text_of(node.args[0])]
        elif is_long and isinstance(node, ast.Call):
            parts = [source.text_of(it) for it in node.args]
            parts += [
                f"{it.arg}=" * bool(it.arg) + "**" * (not it.arg) + source.text_of(it.value) for it in node.keywords
            ]
            texts = [
                f"{source.text_of(node.func)}({', '.join(it)})"
                for it in _with_less(parts)
                if it[: len(node.args)] == parts[: len(node.args)]
            ]
        elif is_long and isinstance(node, ast.List):
            texts = [f"[{', '.join(it)}]" for it in _with_less([source.text_of(it) for it in node.elts]) if it]
        elif is_long and isinstance(node, ast.Dict) and all(node.keys):
            pairs = [f"{source.text_of(key)}: {source.text_of(it)}" for key, it in zip(node.keys, node.values) if key]
            texts = [f"{{{', '.join(it)}}}" for it in _with_less(pairs) if it]
        elif is_long and isinstance(value := value_of(node), str) and "\n" in value.strip():
            texts = [literal("".join(it)) for it in _with_less(value.splitlines(keepends=True))]
        for text in texts:
            if edited := source_of(source.replacing([node], text)).statements():
                yield program.with_statements(edited)


def _with_less(items: list[str]) -> Iterator[list[str]]:
    if len(items) > 3:
        yield from (items[: len(items) // 2], items[len(items) // 2 :])
    yield from (items[:at] + items[at + 1 :] for at in range(min(len(items), 10)))
