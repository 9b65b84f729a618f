"""The protocol with Grappy: its instructions, and the report."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Instructions:
    root: str
    report: str
    key: str
    # The directory of test modules that pytest has rewritten.
    rewritten: str
    # Ids, or their beginnings, to run alone. With none, the whole suite runs.
    only: list[str]
    target_files: list[str]
    # Of the tests that these name, those that usually come before the chosen ones run first, and are not reported.
    after: list[str]
    # For unittest: the files to load tests from, or none for all; and whether the program takes them as dotted labels.
    files: list[str]
    takes_labels: bool
    # Load other conftest files only when their directories are collected, since one of them stops pytest at its start.
    targets_conftests_only: bool
    # Run xfail tests as ordinary ones, and watch each test closely.
    as_targets: bool
    # Ids and files whose tests go first, in this order.
    first: list[str]
    # How many of the chosen tests an earlier process got through.
    already_run: int
    # Tests that have hung on this tree already, and are not waited for again.
    hung: list[str]
    stop_at_failure: bool
    # Trace the functions that hold these lines; with None, all of the project.
    focus: dict[str, list[int]] | None
    trace_imports: bool
    watch_reads: bool
    # The functions and the statement whose values are wanted, in place of any tracing of lines.
    watch: dict[str, Any] | None
    # The changed files, whose calls are wanted in place of any tracing of lines.
    record_calls: dict[str, Any] | None
    test_seconds: float
    run_seconds: float

    @classmethod
    def take(cls, path: str) -> Instructions:
        """Leave nothing on disk, since the key is in there."""
        with open(path, encoding="utf-8") as file:
            fields = json.load(file)
        os.unlink(path)
        return cls(**fields)


class Report:
    """One JSON record a line, written at once so that a crash or a hang loses nothing.

    Each line's seal covers the line before, so code that finds the file cannot add to it or edit it.
    """

    def __init__(self, instructions: Instructions) -> None:
        self._file = os.open(instructions.report, os.O_WRONLY | os.O_APPEND)
        self._seal = instructions.key.encode()
        self._key = self._seal
        self._process = os.getpid()
        # Tests may patch any of these where they live.
        self._write, self._getpid, self._sha256 = os.write, os.getpid, hashlib.sha256
        self._encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

    def add(self, kind: str, value: object) -> None:
        if self._getpid() != self._process:
            return
        record = self._encode({kind: value}).encode("utf-8", "replace")
        self._seal = self._sha256(self._seal + record + self._key).hexdigest().encode()
        line = self._seal + record + b"\n"
        while line:
            line = line[self._write(self._file, line) :]
