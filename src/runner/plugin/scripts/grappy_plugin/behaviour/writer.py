"""Writes values as Python source. An object is written as the calls that made it, where those were seen."""

from __future__ import annotations

import ast
import collections
import datetime
import enum
import functools
import inspect
import io
import linecache
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from . import django_calls
from .definitions import MAX_DEFINITION_LINES, closure_of, definition_at, definition_text, find_definition, free_names
from .imports import Imports
from .program import Program, literal, names_in, source_of
from .scope import lines_of
from .statements import FILES, VARIABLE, Statement, history_of, numbered_variable, program_of
from .values import (
    CONTAINERS,
    MAX_TEXT,
    SCALARS,
    WRITTEN_AS_TEXT,
    Unwritable,
    arguments_text,
    constructor_arguments,
    container_text,
    fields_of,
    has_identity,
    mock_settings,
    repeated_text,
    state_of,
)

MAX_VALUES = 400
MAX_DEPTH = 12
MAX_FILES = 8

# Objects whose attributes are watched.
MAX_WATCHED = 30


@dataclass
class Definition:
    statement: Statement
    name: str


@dataclass
class _Known:
    value: object
    text: str
    variable: str
    state: dict[str, object]


class Writer:
    def __init__(self, is_test: Callable[[object], bool], path_in_project: Callable[[str], str | None]) -> None:
        self.imports = Imports()
        # The test's frame from which the call was made.
        self.caller: FrameType | None = None
        self._is_test, self._path_in_project = is_test, path_in_project
        self._log: list[Statement] = []
        self._known: dict[int, _Known] = {}
        self._classes: set[str] = set()
        # What the tests' own definitions call a variable.
        self._names: dict[str, str] = {}
        # By name, each temporary file and what the statements so far leave in it.
        self._files: dict[str, tuple[Path, bytes | None]] = {}
        self._used: set[str] = set()
        self._definition_key: object = None
        self._under_way: Definition | None = None
        self._count = self._values_left = self._setup_length = 0
        self._temporary = re.compile(re.escape(tempfile.gettempdir()) + r"/(?:pytest-of-[^/]+/[^/]+/)?([^/]+)/?(.*)")

    def start_test(self) -> None:
        """Objects stay known, since a fixture may outlive its test."""
        if any(statement.writes for statement in self._log):
            del self._log[self._setup_length if django_calls.has_rows_of_a_class() else 0 :]
        self._log = [it for it in self._log if (it.binds or it.writes) and FILES not in it.variables]
        bound = {statement.binds for statement in self._log}
        self._known = {key: it for key, it in self._known.items() if it.variable in bound and not callable(it.value)}
        self._files = {}

    def end_setup(self) -> None:
        self._setup_length = len(self._log)

    def alone(self, value: object) -> str | None:
        """As an expression that needs no other statement, and no import but `os` and `Path`."""
        with suppress(Unwritable), self.attempt(keep=False):
            text = self.write(value)
            return text if not self._used and names_in(text) <= {"os", "Path"} else None
        return None

    @contextmanager
    def attempt(self, keep: bool) -> Iterator[None]:
        """What is written in here is forgotten if it fails, or is not to be kept."""
        saved = len(self._log), dict(self._known), dict(self._files)
        self._used, self._values_left = set(), MAX_VALUES
        try:
            yield
        except BaseException:
            keep = False
            raise
        finally:
            if not keep:
                del self._log[saved[0] :]
                self._known, self._files = saved[1:]

    def statement(self, text: str) -> Statement:
        """Of the values that were written in this attempt."""
        return Statement(text, set(self._used))

    def remember(self, statement: Statement, result: object) -> None:
        """Adds a call that has returned to the history of the objects that it was given, and of the one it gave."""
        parts = [("", result)]
        if type(result) in (list, tuple):
            parts = [(f"[{at}]", item) for at, item in enumerate(result[:8])]  # type: ignore[index]
        parts = [(path, part) for path, part in parts if id(part) not in self._known and has_identity(part)]
        if parts and source_of(statement.text).tree.body[0].__class__ is ast.Expr:
            statement.binds = variable = self._variable(type(result).__name__)
            statement.text = f"{variable} = {statement.text}"
            statement.variables.add(variable)
            self._known.update({id(part): _Known(part, variable + path, variable, {}) for path, part in parts})
        statement.is_query = result is not None and not statement.binds and not statement.writes
        if statement.variables or statement.writes:
            self._log.append(statement)

    def note_state(self) -> None:
        """After a call, so that whatever changes before the next is known to be the test's doing."""
        for known in self._latest():
            known.state = state_of(known.value)
        self._files = {
            name: (file, file.read_bytes() if file.is_file() else None) for name, (file, _) in self._files.items()
        }

    def add_assignments(self) -> None:
        """Also to objects that the next call is not given, such as a clock that one of its arguments holds."""
        for known in self._latest():
            if any(known.state.get(place, known) is not it for place, it in state_of(known.value).items()):
                with self.attempt(keep=True):
                    self._recall(known)

    def _latest(self) -> list[_Known]:
        return list(self._known.values())[-MAX_WATCHED:]

    def definition_under_way(self) -> Definition | None:
        """The class that the test is defining, or the function that it is decorating. It is copied as a whole."""
        frame = self.caller
        if frame is None:
            return None
        node = definition_at(frame.f_code.co_filename, frame.f_lineno)
        if node is None or node.name == frame.f_code.co_name or len(lines_of(node)) > MAX_DEFINITION_LINES:
            return None
        if self._definition_key != (frame, node):
            text = definition_text(node, linecache.getlines(frame.f_code.co_filename))
            variable = self._variable("definition")
            if isinstance(node, ast.ClassDef):
                self._classes.add(variable)
            self._write_free_names(text, node.name, variable, {**frame.f_globals, **frame.f_locals})
            self._log.append(Statement(text, set(self._used), variable))
            self._definition_key, self._under_way = (frame, node), Definition(self._log[-1], node.name)
        return self._under_way

    def remember_definition(self, definition: Definition, result: object) -> None:
        if has_identity(result) and definition.statement.binds:
            self._known[id(result)] = _Known(result, definition.name, definition.statement.binds, {})

    def history_of(self, call: Statement) -> list[Statement]:
        return history_of(call, self._log, self._classes)

    def program(self, statements: list[Statement]) -> Program:
        return program_of(statements, self._names)

    def argument(self, name: str, value: object) -> str:
        """One that the call could alter gets a variable, so that it can be looked at afterwards."""
        text = self.write(value)
        if type(value) in (list, dict, set, bytearray, collections.deque, io.StringIO, io.BytesIO):
            return self._bind(name, text)
        return text

    def known_function(self, frame: FrameType) -> FunctionType | None:
        """The closure that is running, if an earlier call returned it."""
        for known in reversed(list(self._known.values())):
            if type(known.value) is FunctionType and known.value.__code__ is frame.f_code:
                cells = closure_of(known.value)
                if all(frame.f_locals.get(name) is value for name, value in cells.items()):
                    return known.value
        return None

    def knows(self, value: object) -> bool:
        return id(value) in self._known

    def write(self, value: Any, depth: int = 0) -> str:
        kind = type(value)
        self._values_left -= 1
        if self._values_left < 0 or depth > MAX_DEPTH:
            raise Unwritable("too much data")
        if kind in (str, bytes) and len(value) > MAX_TEXT:
            return repeated_text(value)
        if kind is str and value.startswith("/") and (inside := self._path_in_project(value)):
            return f"os.path.abspath({literal(inside)})"
        if kind in SCALARS:
            return literal(self._path(value) if kind is str else value)
        if id(value) in self._known:
            return self._recall(self._known[id(value)])

        def inner(item: object) -> str:
            return self.write(item, depth + 1)

        if kind in CONTAINERS:
            return container_text(value, inner)
        if issubclass(kind, (type, FunctionType, ModuleType)) or kind is BuiltinFunctionType:
            return self._definition(value)
        text = self._standard(value, inner) or self._of_django(value, inner)
        return text or self._by_name(value) or self._by_state(value, inner)

    def _variable(self, name: str) -> str:
        self._count += 1
        return numbered_variable(name, self._count)

    def _bind(self, name: str, text: str, value: object = None, is_raw: bool = False) -> str:
        variable = self._variable(name)
        self._used.add(variable)
        self._log.append(Statement(f"{variable} = {text}", set(self._used), variable, is_raw=is_raw))
        if value is not None:
            self._known[id(value)] = _Known(value, variable, variable, {} if is_raw else state_of(value))
        return variable

    def _recall(self, known: _Known) -> str:
        """With any attribute that the test has set since."""
        self._used.add(known.variable)
        before, known.state = known.state, state_of(known.value) if known.state else {}
        for place, value in known.state.items():
            if not place.startswith("._") and before.get(place, known) is not value:
                with suppress(Unwritable):
                    self._log.append(self.statement(f"{known.text}{place} = {self.write(value)}"))
        return known.text

    def _standard(self, value: Any, inner: Callable[[object], str]) -> str | None:
        kind = type(value)
        if issubclass(kind, enum.Enum):
            return f"{inner(kind)}.{value.name}" if str(value.name).isidentifier() else f"{inner(kind)}({value.value})"
        for base in (datetime.datetime, datetime.date, datetime.time, datetime.timedelta):
            if issubclass(kind, base) and (kind is base or "freez" in kind.__module__):
                zone = getattr(value, "tzinfo", None)
                numbers = repr(value.replace(tzinfo=None) if zone else value).partition("(")[2][:-1]
                name = self.imports.member("datetime", base.__name__)
                return f"{name}({numbers}{f', tzinfo={inner(zone)}' if zone else ''})"
        if value is sys.stderr:
            return "sys.stderr"
        if value is datetime.timezone.utc:
            return f"{inner(kind)}.utc"
        if kind.__module__ in WRITTEN_AS_TEXT and not kind.__name__.endswith(("Error", "Context")):
            return f"{inner(kind)}({literal(str(value))})"
        if issubclass(kind, PurePath):
            return f"{'Path' if issubclass(kind, Path) else inner(kind)}({inner(str(value))})"
        if kind is re.Pattern:
            flags = value.flags & ~re.UNICODE
            return f"re.compile({literal(value.pattern)}{f', {int(flags)}' if flags else ''})"
        if kind in (io.StringIO, io.BytesIO):
            return f"io.{kind.__name__}({inner(value.getvalue()) if value.getvalue() else ''})"
        if kind is io.TextIOWrapper and isinstance(getattr(value, "name", None), str) and value.mode == "r":
            return f"open({inner(value.name)})"
        if kind is bytearray:
            return f"bytearray({inner(bytes(value))})"
        if kind is ast.Module and hasattr(ast, "unparse"):
            return f"{inner(ast)}.parse({inner(ast.unparse(value))})"
        if kind is functools.partial:
            return f"{inner(kind)}({arguments_text([value.func, *value.args], value.keywords, inner)})"
        if kind is MethodType:
            return f"{inner(value.__self__)}.{value.__name__}"
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return f"{inner(kind)}({arguments_text(value, {}, inner)})"
        if issubclass(kind, BaseException) and not fields_of(value):
            return f"{inner(kind)}({arguments_text(value.args, {}, inner)})"
        if kind.__module__ == "unittest.mock" and hasattr(value, "_mock_children"):
            settings = mock_settings(value, "")
            spread = (
                f"**{inner(settings)}" if any("." in key for key in settings) else arguments_text([], settings, inner)
            )
            return self._bind("mock", f"{self.imports.member('unittest.mock', kind.__name__)}({spread})", value)
        return None

    def _of_django(self, value: object, inner: Callable[[object], str]) -> str | None:
        # Each test gets copies of the objects that its class has made.
        for known in self._known.values():
            if django_calls.is_same_row(known.value, value):
                return self._recall(known)
        if text := django_calls.construction(value, inner):
            return self._bind(type(value).__name__, text, value)
        return django_calls.manager_text(value, inner)

    def _by_name(self, value: object) -> str | None:
        """As an attribute of an object that is known, or of a module."""
        for known in reversed(self._latest()):
            for place, field in known.state.items():
                if field is value and not place.startswith("._"):
                    return self._recall(known) + place
        module = str(type(value).__module__)
        homes = [module.partition(".")[0], module, getattr(value, "__module__", None) if callable(value) else None]
        for home in [*homes, self.caller and self.caller.f_globals.get("__name__")]:
            for name, field in fields_of(sys.modules.get(home or "")).items():
                if field is value and home:
                    return self.imports.member(home, name)
        return None

    def _by_state(self, value: Any, inner: Callable[[object], str]) -> str:
        kind, fields = type(value), fields_of(value)
        if (given := constructor_arguments(kind, fields)) is not None:
            return self._bind(kind.__name__, f"{inner(kind)}({arguments_text(*given, inner)})", value)
        try:
            make, arguments, state, items, pairs = (*value.__reduce_ex__(2), None, None, None)[:5]
        except Exception:
            raise Unwritable(f"a value of type `{kind.__name__}`") from None
        is_bare = getattr(make, "__name__", "") == "__newobj__"
        maker = f"{inner(kind)}.__new__" if is_bare else inner(make)
        name = self._bind(kind.__name__, f"{maker}({arguments_text(arguments, {}, inner)})", value, is_raw=is_bare)
        if state and hasattr(kind, "__setstate__"):
            self._add_raw(f"{name}.__setstate__({inner(state)})")
        elif state:
            own, slots = state if isinstance(state, tuple) else (state, {})
            if own:
                self._add_raw(f"vars({name}).update({inner(dict(own))})")
            for slot, field in slots.items():
                self._add_raw(f"object.__setattr__({name}, {literal(slot)}, {inner(field)})")
        for method, content in (("extend", list(items or ())), ("update", dict(pairs or ()))):
            if content:
                self._log.append(self.statement(f"{name}.{method}({inner(content)})"))
        return name

    def _add_raw(self, text: str) -> None:
        self._log.append(Statement(text, set(self._used), is_raw=True))

    def _definition(self, value: Any) -> str:
        """What a test defines is copied, so that it can be varied and a script needs no test."""
        if isinstance(getattr(value, "__self__", None), CONTAINERS):
            return f"{self._bind('items', self.write(value.__self__))}.{value.__name__}"
        is_class = isinstance(value, type)
        if is_class:
            file = getattr(sys.modules.get(value.__module__), "__file__", "")
        else:
            file = getattr(getattr(inspect.unwrap(value), "__code__", None), "co_filename", "")
        # A copy of a model would have no table.
        has_table = django_calls.is_model(value) and "<locals>" not in value.__qualname__
        here = self.caller.f_lineno if self.caller else 0
        if self._is_test(file) and not has_table and (found := find_definition(value, file, here)):
            values_left = self._values_left
            try:
                used = self._used
                with self.attempt(keep=True):
                    self._values_left = values_left
                    text = self._copy_definition(value, *found)
                    used |= self._used
                return text
            except Unwritable:
                self._values_left = values_left
            finally:
                self._used = used
        return self.imports.reference(value)

    def _copy_definition(self, value: Any, text: str, name: str | None) -> str:
        variable = self._variable("definition")
        if name:
            self._known[id(value)] = _Known(value, name, variable, {})
            self._used.add(variable)
        if isinstance(value, type):
            self._classes.add(variable)
            is_local = "<locals>" in value.__qualname__ and self.caller
            scope = {**vars(sys.modules[value.__module__]), **(self.caller.f_locals if is_local else {})}  # type: ignore[union-attr]
            functions = [it for it in vars(value).values() if type(it) is FunctionType]
        else:
            functions = [inspect.unwrap(value)]
            scope = {**functions[0].__globals__, **(self.caller.f_locals if self.caller else {})}
        for function in functions:
            scope.update(closure_of(function))
        self._write_free_names(text, name, variable, scope)
        if name:
            self._log.append(Statement(text, set(self._used), variable))
        return name or text

    def _write_free_names(self, text: str, name: str | None, variable: str, scope: dict[str, Any]) -> None:
        for free in sorted(free_names(text) & scope.keys() - {name}):
            if (written := self.write(scope[free], 1)) != free:
                if VARIABLE.fullmatch(written):
                    self._names.setdefault(written, free)
                self._log.append(Statement(f"{free} = {written}", {*self._used, variable}, variable))
        self._used.add(variable)

    def _path(self, text: str) -> str:
        """A temporary file gets a name in the working directory, and statements that write it."""
        match = self._temporary.fullmatch(text)
        if not match:
            return text
        path = Path(text)
        name = match[2] or ("." if path.is_dir() else "file" + path.suffix)
        self._used.add(FILES)
        self._files.setdefault(name, (path, None))
        # A file may refer to those around it.
        top = Path(text[: match.end(1)])
        for file in [path, *sorted(filter(Path.is_file, top.rglob("*")))[:MAX_FILES]] if top.is_dir() else [path]:
            own_name = os.path.relpath(file, top) if top.is_dir() else name
            if file.is_file() and file.stat().st_size <= MAX_TEXT:
                content = file.read_bytes()
                is_text = content.isascii() and b"\r" not in content
                write = f"write_text({literal(content.decode())})" if is_text else f"write_bytes({literal(content)})"
                if self._files.get(own_name) != (file, content):
                    self._files[own_name] = file, content
                    if parent := os.path.dirname(own_name):
                        self._log.append(Statement(f"os.makedirs({literal(parent)}, exist_ok=True)", {FILES}, FILES))
                    self._log.append(Statement(f"Path({literal(own_name)}).{write}", {FILES}, FILES))
        return name
