"""Runs programs on one tree, in forks, so that one which hangs or crashes costs only itself."""

from __future__ import annotations

import dis
import gc
import io
import json
import os
import random
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import Any, cast

from .django_rows import Database, is_fault_of_sqlite
from .outcomes import MAX_TEXT, observe, text_of
from .program import OUTPUT, RESULT, STANDARD_IMPORTS, Prelude, Program, literal, names_in
from .scope import Scope
from .values import fields_of

# A call has hung if it takes more processor time, or waits this long with next to none. Load moves neither limit.
CALL_SECONDS = 0.4
CALL_WAIT, IDLE_SECONDS = 1.5, 0.02
SCRIPT_WAIT = 8

# After this many in one batch, the calls that are left are skipped.
MAX_HANGS = 6

MAX_MEMORY = 512 << 20
MAX_FILE_BYTES = 8 << 20
MAX_LINE_EVENTS = 3000

HUNG, CRASHED, BLOCKED, SKIPPED, UNREPEATABLE = "hung", "crashed", "blocked", "skipped", "unrepeatable"

# Audit events. A made-up call must not damage the checkout for the next, nor a reader's machine as a script.
REACHES_OUT = ("subprocess.", "os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.kill", "webbrowser.")
REACHES_OUT += ("socket.connect", "socket.bind", "socket.send", "socket.get", "signal.pthread_kill")  # type: ignore[assignment]
WRITES = ("os.remove", "os.rename", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod", "os.chown", "os.link")
WRITES += ("os.symlink", "os.utime", "shutil.rmtree", "shutil.move", "sqlite3.connect")  # type: ignore[assignment]


@dataclass
class Outcome:
    # Why there is nothing to compare, if so.
    trouble: str | None = None
    # The module and the name of the exception's class.
    error: list[str] | None = None
    # It came from a `raise` in the project, and so was meant.
    is_deliberate: bool = False
    # The function was not there, or did not take these arguments.
    is_refused: bool = False
    # It came before the last statement.
    is_early: bool = False
    values: dict[str, str] = field(default_factory=dict)
    # The containers that the last statement altered.
    mutated: list[str] = field(default_factory=list)
    # The changed functions that ran, and a hash of the way that the last statement took through them.
    functions: list[str] = field(default_factory=list)
    path: int = 0
    # Function calls, as a measure of time that is the same in every run.
    work: int = 0
    drew_random: bool = False

    def is_same_as(self, other: Outcome) -> bool:
        return (self.trouble, self.error, self.values) == (other.trouble, other.error, other.values)


class _Stopped(BaseException):
    """Not an `Exception`, so that the project's own handlers let it through."""


class Worker:
    def __init__(self, root: str, prelude: Prelude, scope: Scope, deadline: float) -> None:
        self._root, self._scope, self._deadline = os.path.realpath(root), scope, deadline
        self._scratch = os.path.realpath(tempfile.mkdtemp())
        self._trouble: str | None = None
        self._is_guarding, self._processor_time = False, 0.0
        self._labels: dict[int, tuple[CodeType, str | None]] = {}
        self._namespace: dict[str, object] = {"__name__": "__main__"}
        os.chdir(self._root)
        sys.path[:1] = map(os.path.abspath, prelude.paths)
        warnings.simplefilter("ignore")
        for statement in [*STANDARD_IMPORTS.values(), *prelude.setup, *prelude.imports.values()]:
            # A program that needs what is missing fails by itself.
            with suppress(BaseException):
                exec(statement, self._namespace)
        self._tested_on = prelude.database
        self._database = Database(self._namespace) if prelude.database else None
        files = (fields_of(module).get("__file__") for module in list(sys.modules.values()))
        # The files of the modules in which no code counts as changed.
        self.untouched = {it for it in files if isinstance(it, str) and not scope.may_hold(self._path_of(it))}
        gc.freeze()

    def run(self, programs: list[Program], isolated: bool) -> list[Outcome]:
        """Unless they are isolated, programs share a process until one hangs or ends it."""
        outcomes: list[Outcome] = []
        while len(outcomes) < len(programs):
            hangs = sum(outcome.trouble == HUNG for outcome in outcomes)
            if time.monotonic() > self._deadline or hangs >= MAX_HANGS:
                return outcomes + [Outcome(SKIPPED)] * (len(programs) - len(outcomes))
            outcomes += self._in_a_fork(programs[len(outcomes) :][: 1 if isolated else None])
        return outcomes

    def run_script(self, script: str) -> str | None:
        """As a reader would: in a new interpreter, whose hash seed is another."""
        environment = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONIOENCODING": "utf-8"}
        with tempfile.NamedTemporaryFile("w", -1, "utf-8", suffix=".py") as file, tempfile.TemporaryFile() as output:
            file.write(script)
            file.flush()
            with suppress(subprocess.TimeoutExpired):
                quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdout": output}
                subprocess.run([sys.executable, file.name], env=environment, timeout=SCRIPT_WAIT, check=False, **quiet)
                output.seek(0)
                return output.read(4 * MAX_TEXT).decode(errors="replace")[:-1]
        return None

    def _in_a_fork(self, programs: list[Program]) -> Iterator[Outcome]:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                self._serve(programs, writing)
            finally:
                os._exit(0)
        os.close(writing)
        pending, done, trouble = b"", 0, CRASHED
        while done < len(programs):
            if not select.select([reading], [], [], 4 * CALL_WAIT)[0]:
                trouble = HUNG
                break
            if not (data := os.read(reading, 1 << 16)):
                break
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                outcome = Outcome(**json.loads(line))
                done = len(programs) if outcome.trouble in (HUNG, SKIPPED) else done + 1
                yield outcome
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        if done < len(programs):
            yield Outcome(trouble)

    def _serve(self, programs: list[Program], pipe: int) -> None:
        self._confine()
        now = time.monotonic
        with open(pipe, "w", encoding="ascii", buffering=1) as report:
            for program in programs:
                outcome = Outcome(SKIPPED) if now() > self._deadline else self._guarded(program)
                report.write(json.dumps(vars(outcome)) + "\n")
                if outcome.trouble in (HUNG, SKIPPED):
                    return

    def _confine(self) -> None:
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        with suppress(OSError, ValueError):
            used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + MAX_MEMORY,) * 2)
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES,) * 2)
        tempfile.tempdir, sys.dont_write_bytecode = self._scratch, True
        time.sleep = lambda _seconds: None
        signal.signal(signal.SIGPROF, lambda *_: self._stop(HUNG))
        signal.signal(signal.SIGALRM, lambda *_: self._stop_if_idle())
        sys.addaudithook(self._audit)

    def _stop_if_idle(self) -> None:
        earlier, self._processor_time = self._processor_time, time.process_time()
        if self._processor_time - earlier < IDLE_SECONDS:
            self._stop(HUNG)

    def _stop(self, trouble: str) -> None:
        self._trouble = self._trouble or trouble
        raise _Stopped

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_guarding or event == "object.__getattr__":
            return
        if event == "open":
            paths = arguments[:1] if arguments[2] & (os.O_WRONLY | os.O_RDWR) else ()
        else:
            paths = arguments[:2] if event in WRITES else ()
        paths = tuple(os.fsdecode(path) for path in paths if isinstance(path, (str, bytes, os.PathLike)))
        outside = [it for it in paths if not os.path.realpath(it).startswith(self._scratch + os.sep)]
        if event.startswith(REACHES_OUT) or set(outside) - {os.devnull, ":memory:"}:
            self._stop(BLOCKED)

    def _guarded(self, program: Program) -> Outcome:
        directory = tempfile.mkdtemp(dir=self._scratch) if program.uses_files else self._root
        os.chdir(directory)
        self._trouble, state, outcome = None, random.getstate(), Outcome()
        try:
            try:
                self._is_guarding, self._processor_time = True, time.process_time()
                signal.setitimer(signal.ITIMER_PROF, CALL_SECONDS, CALL_SECONDS)
                signal.setitimer(signal.ITIMER_REAL, CALL_WAIT, CALL_WAIT)
                with self._database.rolled_back() if self._database else nullcontext():
                    self._execute(program, outcome)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
                signal.setitimer(signal.ITIMER_REAL, 0)
                self._is_guarding = False
        except (_Stopped, MemoryError):
            self._trouble = self._trouble or CRASHED
        if program.uses_files:
            shutil.rmtree(directory, ignore_errors=True)
        outcome.drew_random = random.getstate() != state
        return Outcome(self._trouble, functions=outcome.functions) if self._trouble else outcome

    def _execute(self, program: Program, outcome: Outcome) -> None:
        namespace, trace = dict(self._namespace), _Trace(self, outcome)
        *setup, last = program.statements
        before: dict[str, str] = {}
        sys.stdout = output = io.StringIO()
        outcome.is_early = True
        threading.settrace(trace.on_call)
        sys.settrace(trace.on_call)
        try:
            for statement in setup:
                self._evaluate(statement, namespace)
            sys.settrace(None)
            before = {
                name: text_of(it) for name, it in self._variables(namespace).items() if type(it) in (list, dict, set)
            }
            outcome.is_early = False
            trace.begin_last_statement()
            sys.settrace(trace.on_call)
            namespace[RESULT] = self._evaluate(last, namespace)
        except (_Stopped, MemoryError):
            raise
        except BaseException as error:
            sys.settrace(None)
            outcome.error = [type(error).__module__, type(error).__name__]
            innermost = _innermost(error)
            outcome.is_deliberate = self._was_raised_by_project(innermost)
            outcome.is_refused = innermost.tb_frame.f_code.co_filename == "<call>" and not outcome.is_deliberate
            if is_fault_of_sqlite(error, self._tested_on):
                self._stop(UNREPEATABLE)
        finally:
            sys.settrace(None)
        outcome.path = trace.path()
        if outcome.is_early:
            return
        variables = self._variables(namespace)
        printed = output.getvalue()
        outcome.mutated = [name for name, text in before.items() if text_of(variables.get(name)) != text]
        values = observe(variables, self._is_own, names_in(last))
        values.update(self._database.columns() if self._database else {})
        outcome.values = {it: text.replace(self._root, ".") for it, text in values.items()}
        outcome.values[f"{OUTPUT}.getvalue()"] = repr(printed)[:MAX_TEXT]
        for file in sorted(Path().iterdir())[:8] if program.uses_files else ():
            with suppress(OSError, ValueError):
                outcome.values[f"Path({literal(file.name)}).read_text()"] = repr(file.read_text())[:MAX_TEXT]

    def _evaluate(self, statement: str, namespace: dict[str, object]) -> object:
        try:
            return eval(_compiled(statement), namespace)
        finally:
            if self._database:
                self._database.run_commit_hooks()

    def _variables(self, namespace: dict[str, object]) -> dict[str, object]:
        names = [name for name, value in namespace.items() if self._namespace.get(name, self) is not value]
        return {name: namespace[name] for name in sorted(names, key=lambda name: name != RESULT) if name[0] != "_"}

    def _path_of(self, file: object) -> str | None:
        is_inside = isinstance(file, str) and file.startswith(self._root + os.sep) and "/site-packages/" not in file
        return str(file)[len(self._root) + 1 :] if is_inside else None

    def _is_own(self, kind: type) -> bool:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        return kind.__module__ in ("__main__", "types", "argparse") or self._path_of(file) is not None

    def _was_raised_by_project(self, traceback: TracebackType) -> bool:
        code = traceback.tb_frame.f_code
        is_ours = code.co_filename == "<call>" or self._path_of(code.co_filename) is not None
        return is_ours and dis.opname[code.co_code[traceback.tb_lasti]] == "RAISE_VARARGS"

    def label_of(self, code: CodeType) -> str | None:
        """None for code that the patch does not touch."""
        if id(code) not in self._labels:
            path, label = self._path_of(code.co_filename), None
            if path is not None and self._scope.holds(path, code):
                label = f"{path}::{self._scope.function_at(path, code) or ''}"
            self._labels[id(code)] = (code, label)
        return self._labels[id(code)][1]


class _Trace:
    def __init__(self, worker: Worker, outcome: Outcome) -> None:
        self._label_of, self._untouched, self._outcome = worker.label_of, worker.untouched, outcome
        self._steps: set[tuple[int, int]] = set()
        self._earlier: set[tuple[int, int]] = set()
        self._events = self._line = 0

    def begin_last_statement(self) -> None:
        self._earlier, self._steps, self._events, self._line = self._steps, set(), 0, 0

    def path(self) -> int:
        return hash(frozenset(self._steps or self._earlier))

    def on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        self._outcome.work += 1
        # Reading `f_code` raises an audit event, which costs more than most calls do.
        if frame.f_globals.get("__file__") in self._untouched:
            return None
        label = self._label_of(frame.f_code)
        if label is None:
            return None
        if label not in self._outcome.functions:
            self._outcome.functions.append(label)
        return self._on_line if self._events < MAX_LINE_EVENTS else None

    def _on_line(self, frame: FrameType, _event: str, _argument: object) -> Any:
        self._events += 1
        frame.f_trace_lines = self._events < MAX_LINE_EVENTS
        self._steps.add((self._line, frame.f_lineno or 0))
        self._line = frame.f_lineno or 0
        return self._on_line


def _innermost(error: BaseException) -> TracebackType:
    traceback: Any = error.__traceback__
    while traceback.tb_next:
        traceback = traceback.tb_next
    return cast(TracebackType, traceback)


@lru_cache(maxsize=4096)
def _compiled(statement: str) -> CodeType:
    try:
        return compile(statement, "<call>", "eval", dont_inherit=True)
    except SyntaxError:
        return compile(statement, "<call>", "exec", dont_inherit=True)
