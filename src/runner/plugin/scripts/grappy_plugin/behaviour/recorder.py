"""Writes down the calls that tests make into the project, and those that lead from there to the changed code."""

from __future__ import annotations

import dis
import inspect
import re
import sys
import unittest
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..project import Project
from ..tracer import Body, Tracer
from . import django_calls
from .callees import Callee, callee_of
from .program import MAX_ITEMS, is_expression
from .scope import BASE, Scope
from .statements import Statement
from .values import Unwritable, fields_of
from .writer import Definition, Writer

# For each test.
MAX_CALLS = 60
MAX_INNER_CALLS = 6
MAX_EVENTS = 200_000
# Calls past `MAX_CALLS` are still followed, in case one leads to the changed code.
MAX_FOLLOWED_CALLS = 1000

# A long test fails at its last call. So a failing one is followed this many times as far, and its last calls are kept.
FAILING_FACTOR = 8

# Public functions between the test's call and the changed code.
MAX_CALLERS = 2

COLLECT = f"""\
async def collect(items):
    found = []
    async for item in items:
        found.append(item)
        if len(found) == {MAX_ITEMS}:
            break
    return found"""

TEST_TOOLS = ("pytest", "_pytest", "pluggy", "py", "hypothesis", "mock", "freezegun", "time_machine")
DATA_TOOLS = ("argparse", "configparser", "copy", "json", "optparse")

RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@dataclass
class _Code:
    # Held so that its id stays its own.
    code: CodeType
    is_test: bool = False
    is_source: bool = False
    # A test may reach the project through it, as through a web framework's client.
    is_library: bool = False
    is_changed: bool = False
    runs_a_query: bool = False
    # Not followed, since it would use up a test's events.
    is_skipped: bool = False


@dataclass
class _OuterCall:
    """A call that a test made itself."""

    frame: FrameType
    callee: Callee | None = None
    statement: Statement | None = None
    # It is a decorator, or a metaclass, at work on this.
    definition: Definition | None = None
    # Why there is no statement.
    obstacle: str | None = None
    # It is a method of the test case, such as Django's `setUpClass`, and may lead back into the test.
    is_on_the_test: bool = False
    reaches: bool = False
    writes: bool = False
    raised_at: int | None = None


class CallRecorder(Tracer):
    """Takes the tracer's place."""

    def __init__(self, project: Project, wanted: dict[str, Any], report: Callable[[str, object], None]) -> None:
        super().__init__(project, {}, watch_bodies=False)
        self._scope, self._test_files = Scope(wanted["files"], BASE), set(wanted["test_files"])
        self._failing, self._add_record = wanted["failing"], report
        self._writer = Writer(self._is_test_file, project.path_of)
        self._codes: dict[int, _Code] = {}
        self._options: dict[str, object] = {}
        self._has_tried_annotations = False
        self._django: django_calls.Settings | None = None
        self.begin_test("")

    def begin_test(self, test_id: str) -> None:
        self._test, self._factor = test_id, FAILING_FACTOR if test_id in self._failing else 1
        self._calls: list[dict[str, object]] = []
        self._obstacles: set[str] = set()
        self._outer: _OuterCall | None = None
        self._events = self._outer_calls = self._inner_calls = 0
        self._look_for_django()
        self._writer.start_test()

    def await_body(self, body: Body | None) -> None:
        self._writer.end_setup()

    def start(self) -> None:
        sys.settrace(self._on_call)

    def take_lines(self) -> dict[str, list[int]]:
        """Asked at the end of each test, which is when its calls are reported."""
        if self._test:
            self._look_for_django()
            earlier, last = self._calls[:-MAX_CALLS], self._calls[-MAX_CALLS:]
            self._calls = last + sorted(earlier, key=lambda call: not call["reaches"])[:MAX_CALLS]
            with suppress(Exception):
                self._add_annotated_calls()
            prelude = {
                "imports": self._writer.imports.by_alias,
                "paths": self._import_paths(),
                "setup": self._django.setup() if self._django else [],
                "database": self._django and self._django.database,
                "uses_pytest": "pytest" in sys.modules,
            }
            found = {"calls": self._calls, "obstacles": sorted(self._obstacles), "options": self._options}
            self._add_record("calls", {"test": self._test, "prelude": prelude, **found})
            self._test, self._options = "", dict.fromkeys(self._options)
        return {}

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        self._events += 1
        if self._events > MAX_EVENTS * self._factor or self._outer_calls > MAX_FOLLOWED_CALLS:
            sys.settrace(None)
            self._finish(None, has_returned=False)
            return None
        code = self._codes.get(id(frame.f_code)) or self._classify(frame)
        if frame.f_trace is not None:
            # A generator or a coroutine goes on.
            self._outer = self._outer or getattr(frame.f_trace, "call", None)
            return frame.f_trace
        if code.is_skipped:
            sys.settrace(lambda *_: None)
            return self._resume_at_return
        if code.runs_a_query:
            with suppress(Exception):
                self._note_query(frame)
        if code.is_test and self._outer and self._outer.is_on_the_test:
            self._outer = None
        may_begin = code.is_source or code.is_test or code.is_library or code.code.co_name == "__init__"
        if not (code.is_changed if self._outer else may_begin):
            return None
        try:
            if self._outer:
                self._note_reached(frame, self._outer)
                return None
            return self._begin(frame, code)
        except Exception:
            # Nothing that goes wrong in here may reach the test.
            return None

    def _look_for_django(self) -> None:
        """A fixture may be the first to set it up."""
        with suppress(Exception):
            self._django = self._django or django_calls.Settings.in_use(self._writer.alone)

    def _note_query(self, frame: FrameType) -> None:
        self._look_for_django()
        verb = self._django and self._django.note_query(frame)
        if self._outer and self._outer.statement:
            self._outer.writes |= verb in ("INSERT", "UPDATE", "DELETE")
        elif verb == "INSERT":
            self._obstacles.add("rows that no recorded call wrote")

    def _resume_at_return(self, _frame: FrameType, event: str, _argument: object) -> Any:
        if event == "return":
            self.start()
        return self._resume_at_return

    def _classify(self, frame: FrameType) -> _Code:
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        found = self._codes[id(code)] = _Code(code)
        found.runs_a_query, found.is_skipped = django_calls.runs_a_query(code), django_calls.creates_databases(code)
        path = self._project.path_of(code.co_filename)
        if path is not None and not self._project.is_installed(code.co_filename):
            found.is_test = path in self._test_files
            found.is_source = not found.is_test
            found.is_changed = found.is_source and self._scope.holds(path, code)
        elif package not in (*TEST_TOOLS, *django_calls.FACTORIES) and not package.startswith("pytest_"):
            found.is_library = package in DATA_TOOLS or self._project.is_installed(code.co_filename)
        return found

    def _is_test_file(self, file: object) -> bool:
        return self._project.path_of(file) in self._test_files

    def _begin(self, frame: FrameType, code: _Code) -> Any:
        is_direct = frame.f_back is not None and self._is_test_file(frame.f_back.f_code.co_filename)
        is_direct = is_direct or (
            django_calls.is_from_a_factory(frame) and django_calls.has_rows(_first_argument(frame))
        )
        if not (code.is_source or (code.is_library and is_direct) or self._is_on_a_collaborator(frame)):
            return None
        call = _OuterCall(frame, is_on_the_test=not code.is_changed and _is_on_the_test(frame))
        if (
            not call.is_on_the_test
            and _is_starting(frame)
            and frame.f_code.co_name != "<module>"
            and not _is_input_random()
        ):
            call.callee = callee_of(frame, self._writer)
            self._writer.caller = self._test_frame(frame)
            with suppress(Unwritable), self._writer.attempt(keep=True):
                call.definition = self._writer.definition_under_way()
            # What a decorator's wrapper calls takes its place.
            is_named = call.callee is not None and (is_direct or call.callee.is_public)
            if not (is_named or call.definition or code.is_changed):
                return None
        self._outer_calls += 1
        if call.callee and not call.definition and self._outer_calls <= MAX_CALLS * self._factor:
            try:
                self._writer.add_assignments()
                with self._writer.attempt(keep=True):
                    call.statement = self._statement(frame, call.callee)
            except Exception as error:
                call.obstacle = _obstacle(error)
        self._outer, call.reaches = call, code.is_changed
        frame.f_trace_lines = False

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "exception" and not issubclass(argument[0], StopIteration):
                call.raised_at = frame.f_lasti
            elif event == "return" and self._outer is call:
                # Python reports a return, a yield and an exception alike; the last instruction tells them apart.
                instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
                is_paused = instruction.startswith(("YIELD", "RESUME", "SEND")) or _is_awaiting(frame)
                if is_paused and call.raised_at != frame.f_lasti:
                    self._outer = None
                    if not frame.f_code.co_flags & inspect.CO_COROUTINE:
                        self._note(call, None)
                else:
                    self._finish(argument, has_returned=instruction.startswith("RETURN"))
            return on_event

        vars(on_event)["call"] = call
        return on_event

    def _is_on_a_collaborator(self, frame: FrameType) -> bool:
        """A constructor that a library generated, or a method of a class that the tests define as a stand-in."""
        code, first = frame.f_code, _first_argument(frame)
        if code.co_name != "__init__":
            return code.co_varnames[:1] == ("self",) and self._writer.knows(first)
        file = getattr(sys.modules.get(type(first).__module__), "__file__", None)
        is_a_test = any(base.__name__.startswith("Test") for base in type(first).__mro__)
        return self._project.path_of(file) is not None and not is_a_test

    def _statement(self, frame: FrameType, callee: Callee) -> Statement:
        text, flags = callee.write(frame, self._writer), frame.f_code.co_flags
        if callee.label not in self._options:
            self._options[callee.label] = callee.options(self._writer)
        if flags & inspect.CO_COROUTINE:
            text = f"asyncio.run({text})"
        elif flags & inspect.CO_ASYNC_GENERATOR:
            text = f"asyncio.run(collect({text}))"
        elif flags & inspect.CO_GENERATOR:
            is_manager = getattr(frame.f_back, "f_code", frame.f_code).co_name == "__enter__"
            text = f"{text}.__enter__()" if is_manager else _consumed(text)
        return self._writer.statement(text)

    def _finish(self, result: object, has_returned: bool) -> None:
        call, self._outer = self._outer, None
        if call is None:
            return
        with suppress(Exception):
            statement = call.statement
            if call.definition:
                self._finish_definition(call.definition, call.reaches, result)
            self._note(call, result)
            if statement and call.callee and has_returned:
                if call.callee.name == "__init__":
                    result = _first_argument(call.frame)
                if call.callee.name in ("__init__", "create"):
                    self._add_generated_keys(statement, result)
                self._writer.remember(statement, result)
            self._writer.note_state()

    def _add_generated_keys(self, statement: Statement, made: object) -> None:
        for name, value in django_calls.generated_keys(made, self._django.database if self._django else None):
            if not re.search(rf"\b{name}=", statement.text):
                with self._writer.attempt(keep=False):
                    comma = "" if statement.text.endswith("()") else ", "
                    statement.text = f"{statement.text[:-1]}{comma}{name}={self._writer.write(value)})"

    def _finish_definition(self, definition: Definition, reaches: bool, result: object) -> None:
        self._writer.remember_definition(definition, result)
        if reaches:
            definition.statement.reaches = True
            self._add_call(
                Statement(definition.name, set(definition.statement.variables)), definition.name, is_public=True
            )

    def _note(self, call: _OuterCall, result: object) -> None:
        if call.obstacle and call.reaches:
            self._obstacles.add(call.obstacle)
        if call.statement and call.callee:
            statement, call.statement = call.statement, None
            statement.reaches, statement.writes = call.reaches, call.writes
            if isinstance(result, Iterator) and not fields_of(result) and is_expression(statement.text):
                statement.text = _consumed(statement.text)
            try:
                self._add_call(statement, call.callee.label, call.callee.is_public)
            except Unwritable as obstacle:
                if call.reaches:
                    self._obstacles.add(str(obstacle))

    def _note_reached(self, frame: FrameType, outer: _OuterCall) -> None:
        is_first, outer.reaches = not outer.reaches, True
        if self._inner_calls >= MAX_INNER_CALLS or not _is_starting(frame) or _is_input_random():
            return
        self._inner_calls += 1
        self._add_inner_call(frame, public_only=False)
        caller, added = frame.f_back, 0
        while is_first and caller and caller is not outer.frame and added < MAX_CALLERS:
            is_source = (self._codes.get(id(caller.f_code)) or self._classify(caller)).is_source
            added += is_source and self._add_inner_call(caller, public_only=True)
            caller = caller.f_back

    def _add_inner_call(self, frame: FrameType, public_only: bool) -> bool:
        callee = callee_of(frame, self._writer)
        if callee is None or (public_only and not callee.is_public):
            return False
        try:
            with self._writer.attempt(keep=False):
                statement = self._statement(frame, callee)
                statement.reaches = True
                self._add_call(statement, callee.label, callee.is_public, is_inner=True)
        except Exception as error:
            # Otherwise the test's own call leads here.
            if self._outer and not self._outer.statement:
                self._obstacles.add(_obstacle(error))
        return True

    def _add_call(
        self, call: Statement, callee: str, is_public: bool, is_inner: bool = False, is_invented: bool = False
    ) -> None:
        statements = [*self._writer.history_of(call), call]
        if any("asyncio.run(collect(" in statement.text for statement in statements):
            statements.insert(0, Statement(COLLECT, set()))
        program = self._writer.program(statements)
        self._calls.append(
            {
                "statements": program.statements,
                "uses_files": program.uses_files,
                "callee": callee,
                "reaches": any(statement.reaches for statement in statements),
                "is_inner": is_inner,
                "is_public": is_public,
                "is_raw": any(statement.is_raw for statement in statements),
                "is_invented": is_invented,
            }
        )

    def _add_annotated_calls(self) -> None:
        """A changed function that no test calls can still be called, if its parameters say with what."""
        if self._has_tried_annotations:
            return
        self._has_tried_annotations = True
        for module in list(sys.modules.values()):
            members = fields_of(module)
            path = self._project.path_of(members.get("__file__"))
            for name in (name for file, name in self._scope.functions if file == path):
                if type(members.get(name)) is not FunctionType:
                    continue
                callee = Callee(inspect.unwrap(members[name]), name, module)
                with suppress(Unwritable), self._writer.attempt(keep=False):
                    options: list[Any] = callee.options(self._writer)
                    self._options[name] = options
                    required = [option["values"] for option in options if not option["optional"]]
                    if all(required) and not callee.function.__code__.co_flags & RESUMABLE:
                        arguments = ", ".join(values[0] for values in required)
                        text = f"{self._writer.imports.member(module.__name__, name)}({arguments})"
                        self._add_call(Statement(text, set(), reaches=True), name, callee.is_public, is_invented=True)

    def _test_frame(self, frame: FrameType) -> FrameType | None:
        caller = frame.f_back
        while caller and not self._is_test_file(caller.f_code.co_filename):
            caller = caller.f_back
        return caller

    def _import_paths(self) -> list[str]:
        """The directories from which the recorded modules were imported."""
        paths = set()
        for name in self._writer.imports.modules.union(self._django.modules if self._django else ()):
            if path := self._project.path_of(getattr(sys.modules.get(name), "__file__", None)):
                depth = name.count(".") + 1 + path.endswith("/__init__.py")
                paths.add("/".join(path.split("/")[:-depth]) or ".")
        return sorted(paths | {"."} if self._django else paths)


def _obstacle(error: Exception) -> str:
    return str(error) if isinstance(error, Unwritable) else "a value that cannot be copied"


def _first_argument(frame: FrameType) -> object:
    return frame.f_locals.get(frame.f_code.co_varnames[0]) if frame.f_code.co_argcount else None


def _is_on_the_test(frame: FrameType) -> bool:
    first = _first_argument(frame)
    return issubclass(first if issubclass(type(first), type) else type(first), unittest.TestCase)  # type: ignore[arg-type]


def _consumed(iterator: str) -> str:
    return f"list(islice({iterator}, {MAX_ITEMS}))"


def _is_starting(frame: FrameType) -> bool:
    return not frame.f_code.co_flags & RESUMABLE or frame.f_lineno == frame.f_code.co_firstlineno


def _is_awaiting(frame: FrameType) -> bool:
    """Before 3.11, a frame that waits stands at the instruction before its `YIELD_FROM`."""
    following = frame.f_code.co_code[frame.f_lasti + 2 : frame.f_lasti + 3]
    return bool(following) and dis.opname[following[0]] == "YIELD_FROM"


def _is_input_random() -> bool:
    """Hypothesis draws other inputs in each run, and few that a user would give."""
    is_drawing = getattr(sys.modules.get("hypothesis"), "currently_in_test_context", None)
    return bool(is_drawing and is_drawing())
