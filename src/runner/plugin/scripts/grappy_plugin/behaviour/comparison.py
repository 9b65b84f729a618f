"""From the recorded calls to the few changes that are shown. It runs in the base's sandbox."""

from __future__ import annotations

import gc
import json
import os
import re
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any, TypeVar

from .changes import OTHER, PASSING, PROPOSED, TARGET, Call, Change
from .examples import Examples
from .near import Editor
from .program import ADDRESS, RESULT, Prelude, Program, source_of
from .ranking import Ranking
from .scope import BASE, PATCHED, Scope
from .shrinking import shrink
from .trees import Trees, serve
from .worker import SKIPPED, UNREPEATABLE, Worker

T = TypeVar("T")

MAX_SHOWN = 5
MAX_RECORDED = 250
MAX_SEEDS = 36

# The count of near calls follows from the work that one takes, and not from a clock, so that it can be repeated.
MAX_NEAR, MIN_NEAR = 1100, 100
WORK = 250_000

MAX_RANKED = 300
MAX_RETRIED_ALONE = 30
# For a call that draws random numbers. One that tosses a coin on each tree then looks steady once in 4^8 times.
RUNS_WITH_RANDOM = 6
MAX_TRIED_AS_SCRIPTS = 12

# The shares of the time by which finding changes, shrinking them and running their scripts have to end.
SEARCH_SHARE, SHRINK_SHARE, SCRIPT_SHARE = 0.45, 0.7, 0.9


@dataclass(frozen=True)
class Instructions:
    root: str
    report: str
    shared: str
    is_base: bool
    # The text of each changed Python file, before and after.
    files: dict[str, list[str]]
    # What the recorder reported for each test.
    recordings: list[dict[str, Any]]
    # The tests that pass only with the patch, and those that passed before.
    fixed: list[str]
    passing: list[str]
    # Calls that someone else wrote.
    proposed: list[str]
    # Scripts of an earlier comparison, to run again.
    scripts: list[str]
    seed: int
    seconds: float


def main(path: str) -> None:
    instructions = Instructions(**json.loads(Path(path).read_bytes()))
    started = time.monotonic()
    # Thousands of syntax trees are made and kept, and at its usual pace the collector searches them again and again.
    gc.set_threshold(50_000)
    scope, prelude = Scope(instructions.files, BASE if instructions.is_base else PATCHED), _prelude(instructions)
    worker = Worker(instructions.root, prelude, scope, started + 0.85 * instructions.seconds)
    if not instructions.is_base:
        serve(worker, instructions.shared)
    comparison = Comparison(instructions, Trees(worker, instructions.shared), prelude, started)
    Path(instructions.report).write_text(json.dumps(comparison.report(scope)), encoding="ascii")
    # The project may have started threads that never end.
    os._exit(0)


class Comparison:
    def __init__(self, instructions: Instructions, trees: Trees, prelude: Prelude, started: float) -> None:
        self._instructions, self._trees, self._prelude = instructions, trees, prelude
        self._started = started
        self._seen: set[str] = set()
        self._calls: list[Call] = []
        # By reason, how many calls could not be compared.
        self._troubles: Counter[str] = Counter()
        self._is_traced = True

    def report(self, scope: Scope) -> dict[str, object]:
        recorded = list(self._recorded())
        self._explore(recorded)
        changes = self._stable_changes()
        expected = [it for it in changes if it.call.origin == TARGET and not it.call.edits]
        others = [it for it in changes if it.call.origin != TARGET or it.call.edits]
        ranking = Ranking(expected, [call for call in self._calls if call.origin == PASSING and not call.edits])
        expected.sort(
            key=lambda it: (not it.call.is_public, it.call.is_inner, it.kind == "state", len(it.call.program.text))
        )
        rows = self._rows(iter(expected), 1, [])
        likeliest = sorted(others, key=lambda it: it.call.cost)[:MAX_RANKED]
        unexpected = self._rows(ranking.in_order(likeliest), MAX_SHOWN - len(rows), rows)
        reached = {label for call in self._calls for label in call.before.functions + call.after.functions}
        return {
            "calls": len(self._calls),
            "changed": len(changes),
            "others_changed": len(others),
            "unlike_target": sum(not ranking.is_like_expected(it) and it.call.is_public for it in others),
            "target_kinds": sorted({it.kind for it in expected}),
            "changes": [{**row, "expected": row in rows} for row in unexpected + rows],
            "unreached": [label for label in scope.edited if label not in reached],
            "obstacles": sorted({it for recording in self._instructions.recordings for it in recording["obstacles"]}),
            "database": self._prelude.database,
            "troubles": +self._troubles,
            "scripts": self._trees.run_scripts(self._instructions.scripts),
        }

    def _is_past(self, share: float) -> bool:
        return time.monotonic() > self._started + share * self._instructions.seconds

    def _recorded(self) -> Iterator[tuple[Call, bool]]:
        """Each with whether it was seen to reach the changed code."""
        fixed, passing = set(self._instructions.fixed), set(self._instructions.passing)
        calls = [it for recording in self._instructions.recordings for it in recording["calls"]]
        # An object whose fields are set directly may be in a state that no user, or no patched constructor, gives it.
        needs_raw = not any(it["reaches"] and not it["is_raw"] and not it["is_invented"] for it in calls)
        for recording in sorted(self._instructions.recordings, key=lambda it: it["test"] not in fixed):
            origin = TARGET if recording["test"] in fixed else PASSING if recording["test"] in passing else OTHER
            for it in (it for it in recording["calls"] if needs_raw or not it["is_raw"]):
                program = Program(tuple(it["statements"]), it["uses_files"])
                call = Call(program, origin, it["callee"], it["is_public"] and not it["is_raw"], it["is_inner"])
                yield replace(call, origin=OTHER, cost=1) if it["is_invented"] else call, it["reaches"]

    def _explore(self, recorded: list[tuple[Call, bool]]) -> None:
        proposed = [source_of(text).statements() for text in self._instructions.proposed]
        self._add(Call(Program(tuple(statements)), PROPOSED) for statements in proposed if statements)
        reaching = [call for call, reaches in recorded if reaches or call.origin == TARGET]
        own = self._run(_fairly(reaching, MAX_RECORDED, lambda call: (call.origin, call.callee, call.is_inner)))
        # What runs only at import, or is not Python, shows in no trace. Then the target's calls say where it matters.
        untraced = [call for call in own if call.origin == TARGET and call.change() and not _reaches(call)]
        if callees := {call.callee for call in self._trees.run_again(untraced)[0] if call.change()}:
            self._is_traced = False
            own += self._run(islice((call for call, _ in recorded if call.callee in callees), MAX_RECORDED))
        seeds = self._keep(own)
        seeds = [call for call in seeds if not call.before.trouble and not call.after.trouble]
        seeds = [call for call in seeds if call.is_public] + [call for call in seeds if not call.is_public][:6]
        seeds = _fairly(seeds, MAX_SEEDS, lambda call: (call.origin, call.callee, call.before.path, call.after.path))
        if not seeds:
            return

        options = {name: it for each in self._instructions.recordings for name, it in each["options"].items() if it}
        programs = list(dict.fromkeys(call.program for call, _ in recorded))[: 2 * MAX_RECORDED]
        examples = Examples(programs, self._instructions.files, self._test_sources(), self._prelude.imports)
        editor = Editor(examples, options, programs, self._instructions.seed)
        size = statistics.mean(call.before.work + len(call.program.text) for call in seeds)
        budget = max(MIN_NEAR, min(MAX_NEAR, int(WORK / size)))
        near = self._add(self._near(editor, seeds, budget * 2 // 3))
        # A second edit starts from calls that took a new way, and from the likeliest of the others.
        known = {(call.before.path, call.after.path) for call in seeds}
        near = [call for call in near if not call.before.error or call.before.is_deliberate or not call.after.error]
        near.sort(key=lambda call: ((call.before.path, call.after.path) in known, call.cost))
        parents = _fairly(near, MAX_SEEDS, lambda call: (call.before.path, call.after.path, id(call.seed)))
        self._add(self._near(editor, parents, budget // 3))

    def _near(self, editor: Editor, parents: list[Call], count: int) -> Iterator[Call]:
        def of(parent: Call) -> Iterator[Call]:
            for program, edit in editor.near(parent.program):
                if program.text not in self._seen:
                    call = replace(parent, program=program, seed=parent.seed or parent, cost=parent.cost + edit.cost)
                    call.edits, call.places = (*call.edits, edit.kind), (*call.places, edit.slot or edit.kind)
                    yield call

        return islice(filter(None, chain.from_iterable(zip_longest(*map(of, parents)))), count)

    def _add(self, calls: Iterable[Call]) -> list[Call]:
        return self._keep(self._run(calls))

    def _run(self, calls: Iterable[Call]) -> list[Call]:
        """Those that have not been run yet, in batches, between which the time is checked."""
        done: list[Call] = []
        unseen = (call for call in calls if not (call.program.text in self._seen or self._seen.add(call.program.text)))  # type: ignore[func-returns-value]
        while batch := list(islice(unseen, min(50 + 2 * len(done), 400))):
            if self._is_past(SEARCH_SHARE):
                self._troubles[SKIPPED] += len(batch)
                break
            done += self._trees.run(batch)
        return done

    def _keep(self, calls: list[Call]) -> list[Call]:
        self._troubles.update(call.trouble for call in calls if call.trouble)
        self._troubles[UNREPEATABLE] += sum(not call.edits and not call.trouble and not call.is_valid for call in calls)
        kept = list(filter(self._counts, calls))
        self._calls += kept
        return kept

    def _counts(self, call: Call) -> bool:
        """A call that never gets to the changed code says nothing of it."""
        return call.is_valid and (_reaches(call) or call.change() is not None or not self._is_traced)

    def _stable_changes(self) -> list[Change]:
        """Each is run again, in another order. One that then differs may only have been disturbed, and is run alone."""
        differing = [call for call in reversed(self._calls) if call.change()]
        hanging = [call for call in differing if call.before.trouble or call.after.trouble]
        differing = [call for call in differing if not call.before.trouble and not call.after.trouble]
        stable, doubted = self._trees.run_again(differing)
        stable.reverse()
        alone = sorted(doubted, key=lambda call: call.cost)[:MAX_RETRIED_ALONE]
        runs = zip(self._trees.run(alone, isolated=True), self._trees.run(alone, isolated=True))
        settled = [first for first, second in runs if first.is_repeated_by(second) and first.is_valid]
        by_chance = self._changed_by_chance(stable + settled)
        self._troubles["unstable"] += len(doubted) - len(settled) + len(by_chance)
        dropped = set(map(id, doubted)) | by_chance
        self._calls = [call for call in self._calls + settled if id(call) not in dropped and self._counts(call)]
        return [change for call in stable + settled + hanging if id(call) not in dropped and (change := call.change())]

    def _changed_by_chance(self, calls: list[Call]) -> set[int]:
        """Their ids. Many calls draw random numbers to no effect on their outcome, such as to shuffle a search."""
        steady = drawing = [call for call in calls if call.before.drew_random or call.after.drew_random]
        for _ in range(RUNS_WITH_RANDOM):
            steady = [call for call, again in zip(steady, self._trees.run(steady)) if call.is_repeated_by(again)]
        return set(map(id, drawing)) - set(map(id, steady))

    def _rows(self, changes: Iterator[Change], count: int, taken: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Only a change whose script prints the same again, on both trees, is shown."""
        rows: list[dict[str, Any]] = []
        shown, tried = {row["call"] for row in taken}, 0
        candidates = islice(changes, 4 * MAX_TRIED_AS_SCRIPTS)
        while (
            len(rows) < count and tried < MAX_TRIED_AS_SCRIPTS and (wave := list(islice(candidates, count - len(rows))))
        ):
            shrunk = shrink(wave, self._trees, lambda: self._is_past(SHRINK_SHARE))
            drafts = {row["call"]: row for row in map(self._row, shrunk) if row["call"] not in shown}
            shown |= drafts.keys()
            tried += len(drafts)
            for row in drafts.values():
                if self._is_past(SCRIPT_SHARE):
                    self._troubles[SKIPPED] += 1
                elif self._trees.run_scripts([row["script"]]) == [(row["before"], row["after"])]:
                    rows.append(row)
                else:
                    self._troubles["unstable"] += 1
        return rows

    def _row(self, change: Change) -> dict[str, Any]:
        call, (program, before, after) = change.call, change.observed()
        has_address, hangs = "<" in before + after, bool(call.before.trouble or call.after.trouble)
        error = (
            call.before.error if change.kind in ("returns", "other_error") or (call.before.error and hangs) else None
        )
        return {
            "call": program.shown(),
            "before": re.sub(ADDRESS, "", before),
            "after": re.sub(ADDRESS, "", after),
            "script": self._prelude.script(program, [before, after], hangs, has_address),
            "test": None if call.before.trouble else self._prelude.test(program, before, error, has_address),
            "kind": change.kind,
            "is_public": call.is_public,
            "is_deliberate": call.after.is_deliberate,
            "is_of_passing_test": call.origin == PASSING
            and not call.edits
            and not call.is_inner
            and change.expression == RESULT,
            "cost": call.cost,
        }

    def _test_sources(self) -> Iterator[str]:
        for path in list(dict.fromkeys(it["test"].partition("::")[0] for it in self._instructions.recordings))[:3]:
            with suppress(OSError, ValueError):
                yield Path(self._instructions.root, path).read_text(encoding="utf-8")[:100_000]


def _prelude(instructions: Instructions) -> Prelude:
    parts = [recording["prelude"] for recording in instructions.recordings]
    imports = {name: statement for part in parts for name, statement in part["imports"].items()}
    paths = sorted({path for part in parts for path in part["paths"]})
    last = max(reversed(parts), key=lambda part: len(part["setup"]))
    return Prelude(imports, paths or ["."], last["setup"], last["database"], last["uses_pytest"])


def _reaches(call: Call) -> bool:
    return bool(call.before.functions or call.after.functions)


def _fairly(items: list[T], count: int, group: Any) -> list[T]:
    """One of each group in turn."""
    groups: dict[object, list[T]] = defaultdict(list)
    for item in items:
        groups[group(item)].append(item)
    return list(islice((it for it in chain.from_iterable(zip_longest(*groups.values())) if it is not None), count))
