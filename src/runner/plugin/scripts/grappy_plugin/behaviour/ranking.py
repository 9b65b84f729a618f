"""Puts changes in order of surprise: unlike what the failing test asks for, and near to what the others rely on."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from .changes import PASSING, PROPOSED, Call, Change
from .examples import slots_in, value_of
from .near_values import shape_of
from .program import Program, source_of

# Raised by Python itself, these mostly mean that the input made no sense.
ACCIDENTS = ("TypeError", "AttributeError", "NameError", "UnboundLocalError")


@dataclass
class _Traits:
    change: Change
    # From what to what, such as from a value to a `KeyError`.
    transition: tuple[object, ...]
    # How the two values relate, such as larger or reordered.
    relation: str
    paths: tuple[int, int]
    inputs: frozenset[str]
    surprise: float = 0

    @classmethod
    def of(cls, change: Change) -> _Traits:
        call = change.call
        errors = [outcome.error and outcome.error[1] for outcome in (call.before, call.after)]
        relation = _relation(change.before, change.after) if not any(errors) else ""
        paths = (call.before.path, call.after.path)
        return cls(
            change,
            ("value" if change.kind == "state" else change.kind, *errors),
            relation,
            paths,
            inputs_of(call.program),
        )


class Ranking:
    def __init__(self, expected: list[Change], passing: list[Call]) -> None:
        """`expected` are the changes to the failing tests' own calls, and `passing` the other tests' calls."""
        self._expected = [_Traits.of(change) for change in expected]
        own = [*passing, *(change.call for change in expected)]
        self._has_negatives = any(_has_negatives(inputs_of(call.program)) for call in own)
        self._working_paths = {call.before.path for call in passing}
        usual = frozenset().union(*(inputs_of(call.program) for call in passing if not call.change()))
        # What sets the failing tests' inputs apart is likely to be what brings out the bug.
        self._triggers = [traits.inputs - usual for traits in self._expected]

    def is_like_expected(self, change: Change) -> bool:
        traits = _Traits.of(change)
        return any((it.transition, it.paths) == (traits.transition, traits.paths) for it in self._expected)

    def in_order(self, changes: list[Change]) -> Iterator[Change]:
        """Each is the most surprising of those that are least like the ones before it."""
        left = [_Traits.of(change) for change in changes]
        for traits in left:
            traits.surprise = self._surprise(traits)
        repetition = [0.0] * len(left)
        while left:
            best = max(range(len(left)), key=lambda at: left[at].surprise - repetition[at])
            chosen, _ = left.pop(best), repetition.pop(best)
            yield chosen.change
            repetition = [
                max(old, new) + min(old, new) / 3
                for old, new in zip(repetition, (_likeness(it, chosen) for it in left))
            ]

    def _surprise(self, traits: _Traits) -> float:
        change, call, expected = traits.change, traits.change.call, self._expected
        is_new_transition = all(it.transition != traits.transition for it in expected)
        was_accident = call.before.error is not None and not call.before.is_deliberate
        was_nonsense = was_accident and is_new_transition
        trigger = max((len(traits.inputs & it) / len(it) for it in self._triggers if it), default=0)
        weights = [
            (6, call.origin == PROPOSED),
            (3, call.origin == PASSING and not call.edits),
            (1, call.origin == PASSING),
            (4, change.kind in ("mutates", "hangs") and is_new_transition),
            (2.5, is_new_transition),
            (1.5, all(it.relation != traits.relation for it in expected)),
            (1.5, all(it.paths[1] != traits.paths[1] for it in expected)),
            (1, all(it.paths[0] != traits.paths[0] for it in expected)),
            (0.5, traits.paths[0] in self._working_paths),
            (-3, trigger),
            (-3, _has_negatives(traits.inputs) and not self._has_negatives),
            (-5, was_nonsense),
            (-3, change.kind == "other_error"),
            (-2, change.kind == "raises" and change.after in ACCIDENTS and call.cost > 1.4),
            (-4, any(set(it.change.call.program.statements) <= set(call.program.statements) for it in expected)),
            (-2, call.before.is_early or call.after.is_early),
            (-1.5, change.kind == "state" and all(it.change.kind != "state" for it in expected)),
            (-2, change.kind == "state" and call.before.error is not None),
            (-1, change.expression.count(".")),
            (-5, not call.is_public),
            (-0.5, call.is_inner),
            (-2, call.cost),
            (-1, min(len(call.program.text) / 150, 4)),
        ]
        return sum(weight * amount for weight, amount in weights)


def _has_negatives(inputs: frozenset[str]) -> bool:
    """Where no test gives a number below zero, a user seldom does."""
    return any(it.endswith(" negative") for it in inputs)


def _likeness(one: _Traits, other: _Traits) -> float:
    mine, theirs = one.change.call, other.change.call
    shared = len(one.inputs & other.inputs) / (len(one.inputs | other.inputs) or 1)
    same_transition = one.transition == other.transition
    weights = [
        (2, same_transition),
        (1, same_transition and one.relation == other.relation),
        (1.5, one.paths == other.paths),
        (
            3,
            "." in one.change.expression
            and one.change.expression.partition(".")[2] == other.change.expression.partition(".")[2]
            and one.change.after == other.change.after,
        ),
        (1, (one.change.before, one.change.after) == (other.change.before, other.change.after)),
        (0.7, (mine.seed or mine) is (theirs.seed or theirs)),
        (0.7, bool(set(mine.edits) & set(theirs.edits)) or mine.edits == theirs.edits),
        (1.2, bool(set(mine.places) & set(theirs.places))),
        (2.5, shared**2),
    ]
    return sum(weight * amount for weight, amount in weights)


def inputs_of(program: Program) -> frozenset[str]:
    """Properties of a call's data that code tends to branch on."""
    found: set[str] = set()
    numbers: list[tuple[str, Any]] = []
    strings: list[tuple[str, str]] = []
    for node, slot in slots_in(source_of(program.text)):
        value = value_of(node)
        if isinstance(value, str):
            found |= shape_of(value) | {"long number" for _ in re.findall(r"\d\d", value)}
            found |= {f"{slot}={value}"} if len(value) < 16 and not re.search(r"[^\w ]", value) else set()
            parts = re.findall(r"\w+", value)
            found |= {"repeated word"} if len(set(parts)) < len(parts) else set()
            strings.append((slot, value))
        elif type(value) in (int, float):
            found.add(f"{slot} {'zero' if not value else 'negative' if value < 0 else 'positive'}")
            found.add(f"{slot} {'fraction' if value % 1 else 'whole'}")
            numbers.append((slot, value))
        elif value is not ...:
            found.add(f"{slot}={value!r}")
        elif isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            items = [value_of(it) for it in (node.keys if isinstance(node, ast.Dict) else node.elts)]
            found |= {f"{slot} has {min(len(items), 2)}", f"{slot} parity {len(items) % 2}"}
            numbers.append((f"len({slot})", len(items)))
            if len({type(it) for it in items}) == 1 and type(items[0]) in (int, float, str):
                found |= {f"{slot} sorted {items == sorted(items)}", f"{slot} distinct {len(set(items)) == len(items)}"}
        elif not isinstance(node, ast.Name):
            found.add(f"{slot} {source_of(program.text).text_of(getattr(node, 'func', node))[:40]}")
    for (one, a), (other, b) in combinations(numbers[-8:], 2):
        if not one.endswith("[]") and not other.endswith("[]"):
            found.add(f"{one} {'<' if a < b else '>' if a > b else '='} {other}")
            found |= {f"{one} multiple of {other} {a % b == 0}"} if type(a) is type(b) is int and b > 1 else set()
    return frozenset(found | {f"{one} = {other}" for (one, a), (other, b) in combinations(strings[-12:], 2) if a == b})


def _relation(before: str, after: str) -> str:
    try:
        old, new = ast.literal_eval(before), ast.literal_eval(after)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        old, new = ([int(it[:30]) for it in re.findall(r"-?\d+", text)] for text in (before, after))
        old, new = (old[0], new[0]) if len(old) == len(new) == 1 else (before, after)
    if type(old) is not type(new) or isinstance(old, bool):
        return " to ".join(repr(it) if isinstance(it, bool) else type(it).__name__ for it in (old, new))
    if isinstance(old, (int, float)):
        return ("larger" if abs(new) > abs(old) else "smaller") + (
            "" if (old > 0) == (new > 0) else " with another sign"
        )
    if sorted(before) == sorted(after) and not isinstance(old, str):
        return "reordered"
    if isinstance(old, (str, bytes, list, tuple, dict, set)) and len(old) != len(new):
        return ("longer" if len(new) > len(old) else "shorter") + " or empty" * (not old or not new)
    return "longer parts" if len(after) > len(before) else "shorter parts" if len(after) < len(before) else "other"
