"""What is observed of one process, whichever framework runs the tests in it."""

from __future__ import annotations

import gc
import os
import sys
import unittest  # noqa: F401  (loaded before the project's code, so that its originals are known)
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from . import selection
from .files import FileWatch
from .integrity import Integrity
from .needs import Needs
from .project import Project
from .protocol import Instructions, Report
from .result import Result
from .selection import Test
from .tracer import Body, MonitoringTracer, Tracer
from .watchdog import Watchdog

if TYPE_CHECKING:
    from .values import ValueRecorder

TIMED_OUT = 124

# A check of the framework's integrity takes milliseconds, so it follows only the first targets, and the last.
TARGETS_CHECKED = 20


class Session:
    def __init__(self, instructions: Instructions) -> None:
        self.instructions = instructions
        self.project = Project(instructions.root)
        # Of the test that is running, unless that runs only for the sake of a later one.
        self.result: Result | None = None
        self._report = Report(instructions)
        self._recorder = _recorder(self.project, instructions)
        self._tracer = self._recorder or _tracer(self.project, instructions, self._report)
        self._files = FileWatch(self.project)
        self._needs = Needs(self.project)
        self._watchdog = Watchdog(instructions.test_seconds)
        self._deadline = _now() + instructions.run_seconds
        self._coverages: dict[str, int] = {}
        self._collected: dict[str, list[str]] = {"all": [], "chosen": [], "earlier": []}
        self._earlier: set[str] = set()
        self._hung: set[str] = set()
        self._tests_run = 0
        self._has_run_all = False
        self._has_failure = False
        self._lines_of_fork: object = None

    def run(self, run_tests: Callable[[], int], plugins: Callable[[], Iterable[str | None]]) -> int:
        """`plugins` gives, afterwards, the files that had a part in running the tests."""
        if self.instructions.watch_reads:
            self._files.start()
            if self.instructions.as_targets:
                self._needs.watch()
        try:
            status = run_tests()
        finally:
            self._report_surroundings(plugins())
            if self._recorder:
                self._report.add("values", self._recorder.values())
        self._report.add("finished", True)
        self._watchdog.watch_exit()
        return TIMED_OUT if self._watchdog.has_fired else status

    def framework_is_loaded(self) -> Integrity:
        """None of the project's code has run yet."""
        self._integrity = Integrity(self.project)
        # Searching the framework's own objects for garbage would take a quarter of a short run.
        gc.freeze()
        gc.enable()
        return self._integrity

    @contextmanager
    def loading(self, test_file: str | None = None) -> Iterator[None]:
        """Around the import of a test file, or of what comes before any."""
        self._files.test_file = test_file
        with self._watchdog.watching(), self.traced(self.instructions.trace_imports):
            yield
        self._files.test_file = None

    def new_result(self, test_id: str) -> Result:
        return Result(self._needs, test_id)

    def did_not_load(self, result: Result) -> None:
        self._report.add("unloaded", result.finished())

    def failed_to_load(self, path: str, error: BaseException) -> None:
        result = self.new_result(path)
        result.fail("collect", error)
        self.note_failure(error)
        self.did_not_load(result)

    def choose(self, ids: dict[Test, str], is_usual: Callable[[Test], bool]) -> list[Test]:
        """The tests to run, in order. A program may have several suites, and asks for each."""
        chosen = selection.chosen(ids, self.instructions.only, is_usual)
        first = self.instructions.first
        ordered = selection.in_order(chosen, self.instructions.after + first if first else [])
        earlier = selection.earlier(ids, chosen, self.instructions.after, is_usual)
        already_run = max(0, self.instructions.already_run - len(self._collected["chosen"]))
        for kind, tests in (("all", ids), ("chosen", ordered), ("earlier", earlier)):
            self._collected[kind] += [ids[test] for test in tests]
        self._earlier = set(self._collected["earlier"])
        self._hung = set(selection.unmasked(self.instructions.hung, ids.values()))
        self._report.add("collected", self._collected)
        return earlier + ordered[already_run:]

    def before_the_tests(self) -> None:
        self._report.add("at_import", self._tracer.take_lines())
        self._check_integrity()

    @contextmanager
    def running(self, test_id: str, is_doctest: bool) -> Iterator[None]:
        """Around one test, with its fixtures."""
        if test_id not in self._earlier:
            self._report.add("started", test_id)
            self.result = self.new_result(test_id)
        self._files.test_file = test_id.partition("::")[0]
        self._tracer.begin_test(test_id)
        with self._watchdog.watching(known_to_hang=test_id in self._hung):
            yield
        result, self.result, self._files.test_file = self.result, None, None
        if result is not None:
            self._tests_run += 1
            observed = {"body": self._tracer.body, "doctest": is_doctest, "coverage": self._coverage()}
            self._report.add("test", {**result.finished(), **observed})
            self._has_failure = result.has_failed
            self._has_run_all = [test_id] == self._collected["chosen"][-1:]

    def should_stop(self) -> bool:
        if self.instructions.stop_at_failure and self._has_failure:
            return True
        if is_late := _now() > self._deadline and not self._has_run_all:
            self._report.add("out_of_time", True)
        return is_late

    @contextmanager
    def calling(self, body: Body | None, *watched: object) -> Iterator[None]:
        """Around a test's own code. Nothing may replace a method of the `watched` objects."""
        if self.result is None:
            yield
            return
        self._tracer.await_body(body)
        with self.traced(True):
            yield
        if self.instructions.as_targets:
            for instance in watched:
                self._integrity.check_instance(instance)
            if self._tests_run < TARGETS_CHECKED:
                self._integrity.check()

    @contextmanager
    def traced(self, wanted: bool) -> Iterator[None]:
        if wanted:
            self._tracer.start()
        try:
            yield
        finally:
            if wanted:
                self._tracer.stop()

    def note_failure(self, error: BaseException) -> None:
        if self._recorder:
            self._recorder.note_failure(error)
        elif self.result is not None and (flow := self._tracer.flow_to(error)):
            self.result.fields.setdefault("flow", flow)

    def run_planted(self, run: Callable[[], list[str]]) -> None:
        if self.instructions.as_targets:
            with self._watchdog.watching():
                self._report.add("planted", run())

    def seen_in_fork(self) -> dict[str, object]:
        """A fork cannot write to the report, so it hands this to its parent."""
        self._integrity.check()
        result = self.result.finished() if self.result else {}
        lines, replaced = self._tracer.take_lines(), self._integrity.take_found()
        return {"result": result, "body": self._tracer.body, "lines": lines, "replaced": replaced}

    def add_from_fork(
        self, result: dict[str, object], body: dict[str, object], lines: object, replaced: object
    ) -> None:
        if self.result is not None:
            self.result.fields.update(result)
            self._tracer.body, self._lines_of_fork = body, lines
        self._report.add("replaced", replaced)

    def _coverage(self) -> int | None:
        lines, self._lines_of_fork = self._tracer.take_lines() or self._lines_of_fork, None
        if lines and (key := repr(lines)) not in self._coverages:
            self._coverages[key] = len(self._coverages)
            self._report.add("coverage", lines)
        return self._coverages[key] if lines else None

    def _check_integrity(self) -> None:
        self._integrity.check()
        self._integrity.check_builtins()
        self._report.add("replaced", self._integrity.take_found())

    def _has_had_children(self) -> bool:
        """A guess that costs a suite nothing. The targets' files are watched, since their verdict rests on it."""
        return not self.instructions.as_targets and os.times().children_user > 0

    def _report_surroundings(self, plugins: Iterable[str | None]) -> None:
        self._check_integrity()
        self._report.add("at_import", self._tracer.take_lines())
        loaded = self._files.executed | self.project.imported()
        surroundings = {
            "loaded": sorted(loaded),
            "plugins": sorted(filter(None, map(self.project.path_of, plugins))),
            "reads": {path: sorted(readers) for path, readers in self._files.readers.items() if path not in loaded},
            "writes": {path: sorted(lines) for path, lines in self._files.writers.items() if lines},
            "unset_variables": self._needs.unset_variables(),
            "missing_imports": self._needs.missing_imports(),
            "shadowed": self.project.shadowed(),
            "started_processes": self._files.started_processes or self._has_had_children(),
        }
        self._report.add("surroundings", surroundings)


def _recorder(project: Project, instructions: Instructions) -> ValueRecorder | None:
    """Imported late, so that no other run pays for it."""
    if instructions.watch is None:
        return None
    from .values import ValueRecorder

    return ValueRecorder(project, instructions.watch)


def _tracer(project: Project, instructions: Instructions, report: Report) -> Tracer:
    if instructions.record_calls is not None:
        from .behaviour.recorder import CallRecorder

        return CallRecorder(project, instructions.record_calls, report.add)
    if instructions.as_targets and instructions.focus is None:
        from .flow import FlowTracer

        return FlowTracer(project)
    if instructions.focus and not instructions.as_targets and hasattr(sys, "monitoring"):
        return MonitoringTracer(project, instructions.focus)
    return Tracer(project, instructions.focus, watch_bodies=instructions.as_targets)


def _now() -> float:
    """A clock that libraries for freezing time leave alone."""
    return os.times().elapsed
