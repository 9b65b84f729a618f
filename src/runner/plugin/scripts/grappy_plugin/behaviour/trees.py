"""The two trees, each in its own sandbox. That of the patch takes requests as files in a directory that both see."""

from __future__ import annotations

import json
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from .changes import Call
from .program import RESULT, Program
from .worker import Outcome, Worker

POLL_SECONDS = 0.002


class Trees:
    """Grappy ends both sandboxes when either ends, or at its cap, so nothing here waits for ever."""

    def __init__(self, base: Worker, shared: str) -> None:
        self._base, self._shared, self._requests = base, Path(shared), 0

    def run(self, calls: list[Call], isolated: bool = False) -> list[Call]:
        """Copies of them, with their outcomes."""
        if not (programs := [call.program for call in calls]):
            return []
        self._send({"programs": [vars(program) for program in programs], "isolated": isolated})
        before = self._base.run(programs, isolated)
        return [replace(it, before=old, after=Outcome(**new)) for it, old, new in zip(calls, before, self._reply())]

    def run_again(self, calls: list[Call]) -> tuple[list[Call], list[Call]]:
        """Those that change as they did, and the others."""
        repeated: list[Call] = []
        others: list[Call] = []
        for call, second in zip(calls, self.run(calls)):
            _forget_what_varies(call.before, second.before)
            _forget_what_varies(call.after, second.after)
            (repeated if call.is_repeated_by(second) else others).append(call)
        return repeated, others

    def run_scripts(self, scripts: list[str]) -> list[tuple[str | None, str | None]]:
        self._send({"scripts": scripts})
        before = [self._base.run_script(script) for script in scripts]
        return list(zip(before, self._reply()))

    def _send(self, request: object) -> None:
        self._requests += 1
        _write(self._shared / f"request-{self._requests}", request)

    def _reply(self) -> Any:
        return _take(self._shared / f"reply-{self._requests}")


def serve(patched: Worker, shared: str) -> NoReturn:
    number = 0
    while True:
        number += 1
        request = _take(Path(shared, f"request-{number}"))
        if "scripts" in request:
            reply: object = [patched.run_script(script) for script in request["scripts"]]
        else:
            programs = [Program(tuple(it["statements"]), it["uses_files"]) for it in request["programs"]]
            reply = [vars(outcome) for outcome in patched.run(programs, request["isolated"])]
        _write(Path(shared, f"reply-{number}"), reply)


def _forget_what_varies(first: Outcome, second: Outcome) -> None:
    """Such as a time stamp in an attribute. A result that varies stays, so that the call is known to be unstable."""
    for expression in [it for it, text in first.values.items() if second.values.get(it) != text and it != RESULT]:
        del first.values[expression]
        second.values.pop(expression, None)


def _write(path: Path, value: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(value), encoding="ascii")
    os.replace(draft, path)


def _take(path: Path) -> Any:
    while not path.exists():
        time.sleep(POLL_SECONDS)
    value = json.loads(path.read_bytes())
    path.unlink()
    return value
