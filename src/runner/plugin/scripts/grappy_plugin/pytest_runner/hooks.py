"""The hooks. Their wrappers are of the old style, which every pytest accepts."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest
from _pytest import outcomes
from _pytest.reports import CollectReport

from ..project import file_of_module
from ..protocol import Instructions
from ..session import Session
from . import nodes, planted, rewritten

if TYPE_CHECKING:
    from collections.abc import Generator

    Wrapper = Generator[None, Any, None]

outermost = pytest.hookimpl(hookwrapper=True, tryfirst=True)
innermost = pytest.hookimpl(hookwrapper=True, trylast=True)


def main(instructions: str, arguments: list[str]) -> int:
    session = Session(Instructions.take(instructions))
    plugin = Plugin(session)
    rewritten.cache_in(session.instructions.rewritten, session.project)
    # As `python -m pytest` would have it, but only now that the real pytest is loaded.
    sys.path[0] = os.getcwd()
    sys.argv[:] = [pytest.__file__.replace("__init__.py", "__main__.py"), *arguments]
    return session.run(lambda: int(pytest.main(arguments, plugins=[plugin])), plugin.files_of_plugins)


class Plugin:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._instructions, self._project = session.instructions, session.project
        self._error: BaseException | None = None
        self._getpid, self._process = os.getpid, os.getpid()

    def files_of_plugins(self) -> Iterator[str | None]:
        """pytest's own parts are plugins too, and the project may be pytest."""
        return (file_of_module(it) for it in self._plugins.get_plugins() if not _is_part_of_pytest(it))

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        """The first hook: pytest is whole, and none of the project's code has run."""
        self._plugins = pluginmanager
        nodes.ignore_stray_root_package(self._project.file_at("__init__.py"))
        self._session.framework_is_loaded().plugin_manager = pluginmanager
        self._intercept_xfail_calls()

    @outermost
    def pytest_cmdline_parse(self) -> Wrapper:
        """Plugins and the first conftest files are loaded here."""
        with self._session.loading():
            outcome = yield
        if outcome.excinfo:
            error = outcome.excinfo[1]
            self._session.failed_to_load(self._project.path_of(str(getattr(error, "path", ""))) or "pytest", error)

    @outermost
    def pytest_load_initial_conftests(self, early_config: pytest.Config, args: list[str]) -> Wrapper:
        options = early_config.known_args_namespace
        if self._instructions.targets_conftests_only:
            options.file_or_dir = self._target_files()
        nodes.keep_in_this_process(options, args)
        yield

    @outermost
    def pytest_collection(self, session: pytest.Session) -> Wrapper:
        """The suite holds the targets' files, even where `testpaths` leaves them out."""
        directories = [os.path.abspath(argument) + os.sep for argument in session.config.args]
        outside = (file for file in self._target_files() if not (file + os.sep).startswith(tuple(directories)))
        session.config.args += [] if self._instructions.only and "." not in self._instructions.after else outside
        nodes.collect_files_named_like(self._target_files(), session.config)
        self._intercept_xfail_calls()
        yield

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._session.failed_to_load("pytest", excinfo.value)

    @outermost
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Wrapper:
        session, collector_id = self._session, nodes.id_of(self._project, collector)
        is_file = isinstance(collector, pytest.File)
        with session.loading(collector_id) if is_file else session.traced(self._instructions.trace_imports):
            outcome = yield
        if outcome.excinfo:
            # A file that exits as it is imported must not take the others with it.
            session.failed_to_load(collector_id or "pytest", outcome.excinfo[1])
            outcome.force_result(CollectReport(collector.nodeid, "failed", repr(outcome.excinfo[1]), []))
        elif not (report := outcome.get_result()).passed:
            result = session.new_result(collector_id)
            nodes.add_report(result, report, report.call.excinfo.value)
            session.did_not_load(result)
        if is_file and not self._instructions.as_targets and session.should_stop():
            collector.session.shouldstop = "Grappy's time for this run is up"

    @outermost
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Wrapper:
        before = list(items)
        yield
        kept, as_targets = set(items), self._instructions.as_targets
        ids = {
            item: nodes.id_of(self._project, item) for item in (items + before if self._instructions.only else items)
        }
        items[:] = self._session.choose(ids, lambda item: item in kept and (not as_targets or nodes.may_run(item)))

    @outermost
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        self._session.before_the_tests()
        outcome = yield
        if session.items and not outcome.excinfo:
            self._session.run_planted(lambda: planted.run(session))

    @outermost
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self._item, as_targets = item, self._instructions.as_targets
        with self._session.running(nodes.id_of(self._project, item), hasattr(item, "dtest")):
            if as_targets and nodes.lift_expected_failure(item):
                self._note_xfail("")
            yield
            if as_targets and (reason := nodes.xfail_reason(item)) is not None:
                self._note_xfail(reason)
        if self._session.should_stop():
            item.session.shouldstop = "Grappy needs no more of this run"

    @innermost
    def pytest_runtest_setup(self) -> Wrapper:
        if (result := self._session.result) is not None:
            result.start_again()
        with self._session.traced(result is not None):
            yield

    @innermost
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        with self._session.calling(nodes.body_of(item), item):
            yield

    @outermost
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        self._error = call.excinfo.value if call.excinfo else None
        outcome = yield
        self._error = None
        if self._session.result is None or outcome.excinfo:
            return
        report, error = outcome.get_result(), call.excinfo.value if call.excinfo else None
        nodes.add_report(self._session.result, report, error)
        if error is not None and report.failed:
            self._session.note_failure(error)
        # pytest-forked sends the reports, with whatever is on them, back to this process.
        if call.when == "teardown" and self._getpid() != self._process:
            report.seen_in_fork = json.dumps(self._session.seen_in_fork())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Some plugins log a failure that they made no report of in the usual way, or take one back."""
        if (result := self._session.result) is None:
            return
        if hasattr(report, "seen_in_fork"):
            self._session.add_from_fork(**json.loads(report.seen_in_fork))
        elif str(report.outcome) in ("rerun", "retried"):
            if not result.has_failed:
                result.fail(report.when or "call", self._error, report.longreprtext)
            result.start_again()
        elif str(report.when) == "???":
            # The fork died.
            result.fields["reason"] = report.longreprtext
        elif report.failed or result.has_failed:
            nodes.add_report(result, report, None)

    def _target_files(self) -> list[str]:
        return list(map(self._project.file_at, self._instructions.target_files))

    def _intercept_xfail_calls(self) -> None:
        """Under `--runxfail` such a call does nothing, and so would go unseen.

        `from pytest import xfail` keeps what it finds. So this comes before the first conftest, and again before
        collection, since pytest puts its own in place between the two.
        """
        if not self._instructions.as_targets:
            return

        def xfail(reason: str = "") -> None:
            __tracebackhide__ = True
            # A test of a plugin may write tests of its own, and run them in this process.
            if self._project.path_of(sys._getframe(1).f_code.co_filename) is None:
                outcomes.xfail(reason)
            self._note_xfail(reason)

        vars(xfail)["Exception"] = pytest.xfail.Exception
        vars(pytest)["xfail"] = xfail

    def _note_xfail(self, reason: str) -> None:
        if (result := self._session.result) is not None:
            result.fields["xfail"] = {"reason": reason or None, "indices": nodes.parameter_indices(self._item)}


def _is_part_of_pytest(plugin: object) -> bool:
    return str(getattr(plugin, "__name__", type(plugin).__module__)).startswith("_pytest.")
