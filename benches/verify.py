#!/usr/bin/env python3
"""Time a warm `grappy verify` of a new tree against bare pytest, on cases of the corpus.

Bare pytest runs the target and the suite before and after the fix, with the packages that Grappy resolved and with
its bytecode already written. It runs outside any sandbox. The two sides take turns. Bare pytest has nothing like the
comparison of calls, so the ratio is given without that too.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from measure import Measured, argument_parser, commit_all, git, grappy_env, measure, print_table, progress

CORPUS = Path(__file__).resolve().parents[1] / "fixtures/corpus"

BARE_ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}


@dataclass(frozen=True)
class Bench:
    grappy: Path
    case: dict[str, Any]
    source: Path
    directory: Path

    @property
    def fix(self) -> Path:
        return self.source / "fix.diff"

    def verify(self) -> Measured:
        """On a tree that Grappy has not seen, so that no result can be reused."""
        repo = self.directory / "grappy"
        (repo / "CHANGED.txt").write_text(f"{uuid.uuid4()}\n")
        commit_all(repo)
        extra = [f"--with={requirement}" for requirement in self.case["test_requirements"]]
        command = [str(self.grappy), "verify", self.case["target"], f"--patch={self.fix}", "--json", *extra]
        return measure(command, repo, grappy_env(self.directory.parent / "home"))

    def pytest(self, *args: str, exits: tuple[int, ...]) -> Measured:
        scripts = self.directory / "venv/bin"
        env = BARE_ENV | {"PATH": f"{scripts}{os.pathsep}{BARE_ENV['PATH']}"}
        command = [str(scripts / "python"), "-m", "pytest", "-q", "--continue-on-collection-errors", *args]
        return measure(command, self.directory / "bare", env, exits)

    def bare(self) -> float:
        runs = [self.pytest(self.case["target"], exits=(1,)), self.pytest(exits=(1,))]
        git(self.directory / "bare", "apply", self.fix)
        runs += [self.pytest(self.case["target"], exits=(0,)), self.pytest(exits=(0, 1))]
        git(self.directory / "bare", "apply", "--reverse", self.fix)
        return sum(run.seconds for run in runs)

    def warm_up(self) -> None:
        self.directory.mkdir()
        for side in ("grappy", "bare"):
            git(self.directory, "clone", "--quiet", self.source / "repo", side)
        environment = json.loads(self.verify().stdout)["environment"]
        if not environment["python"].startswith("{}.{}.".format(*sys.version_info)):
            progress(f"  Grappy chose Python {environment['python']}, and bare pytest runs on {sys.version.split()[0]}")
        packages = environment["packages"].items()
        pins = [
            f"{name}=={version}" for name, version in packages if canonical(name) != canonical(self.case["package"])
        ]
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.directory / "venv"], check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(self.directory / "venv"), "install", "--quiet", "--no-deps"]
        measure([*pip, *pins, "--editable", "."], self.directory / "bare")
        self.pytest("--collect-only", exits=(0, 1, 2))

    def compare(self, rounds: int) -> list[float]:
        """The seconds of bare pytest, of Grappy, and of its comparison of calls."""
        self.warm_up()
        pairs = [(self.bare(), self.verify()) for _ in range(rounds)]
        times = [(bare, run.seconds, json.loads(run.stdout)["behaviour"]["millis"] / 1000) for bare, run in pairs]
        return [median(column) for column in zip(*times)]


def canonical(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def main() -> None:
    parser = argument_parser(__doc__, rounds=1)
    parser.add_argument("--corpus", type=Path, help="a directory to build the cases in, or that has them already")
    parser.add_argument("ids", nargs="*", metavar="ID", help="the cases to time (default: each package's last)")
    args = parser.parse_args()
    cases = {case["id"]: case for case in json.loads((CORPUS / "cases.json").read_bytes())}
    ids = args.ids or list({case["package"]: name for name, case in cases.items()}.values())

    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as scratch:
        corpus = (args.corpus or Path(scratch, "corpus")).resolve()
        subprocess.run([sys.executable, CORPUS / "prepare.py", corpus, *ids], check=True)
        for name in ids:
            try:
                bench = Bench(args.grappy, cases[name], corpus / name, Path(scratch, name))
                bare, grappy, calls = bench.compare(args.rounds)
            except subprocess.CalledProcessError as error:
                progress(f"{name}: {error}\n{f'{error.output}{error.stderr}'[-2000:]}")
                rows.append([name, "", "", "", "", "not measured"])
                continue
            ratios.append((grappy / bare, (grappy - calls) / bare))
            rows.append([name, *(f"{it:.1f}" for it in (bare, grappy, calls)), *(f"{it:.2f}x" for it in ratios[-1])])
            progress("  ".join(rows[-1]))

    print(f"Python {sys.version.split()[0]}; {os.cpu_count()} cores\n")
    total = [f"Median of {len(ratios)}", "", "", "", *(f"{median(column):.2f}x" for column in zip(*ratios))]
    header = ["Case", "Bare pytest, s", "Grappy, s", "Comparing calls, s", "Ratio", "Without comparing"]
    print_table(header, [*rows, total] if ratios else rows)
    sys.exit(len(ratios) < len(ids))


if __name__ == "__main__":
    main()
