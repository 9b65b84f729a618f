#!/usr/bin/env python3
"""Measure what the comparison of calls shows.

`cases` verifies the wrong patches of fixtures/behaviour, `upstream` verifies the corpus's own fixes, and `search` runs
the built-in search on the bugs for which it is known to find a patch. Each shown change's script is then run here, with
this Python, the run's packages and no sandbox: without the patch, with it, and with the right patch.
"""

from __future__ import annotations

import importlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from measure import argument_parser, commit_all, git, grappy_env, measure, print_table, progress

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"

# So that the count of edits is the search's limit, and not the speed of the machine.
SEARCH_FLAGS = ("--repair-seconds=3600",)


@dataclass(frozen=True)
class Case:
    name: str
    repo: Path
    target: str
    right: str
    # With none, the search finds the patch.
    patch: str | None
    # It is of the corpus, and may need other packages.
    is_released: bool = False


@dataclass
class Result:
    name: str
    status: str
    calls: int = 0
    shown: int = 0
    # Shown changes that the right patch leaves alone.
    exposing: int = 0
    not_reproduced: int = 0
    warnings: int = 0
    withheld: int = 0
    seconds: float = 0


def fixture_case(path: Path, scratch: Path) -> Case:
    # It came with Python 3.11, and the other benchmarks do without.
    case, repo = importlib.import_module("tomllib").loads(path.read_text(encoding="utf-8")), scratch / path.stem
    for name, text in case["files"].items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text, encoding="utf-8")
    git(repo, "init", "--quiet")
    commit_all(repo)
    return Case(path.stem, repo, case["target"], case["right"], case["wrong"])


def corpus_cases(corpus: Path, is_searched: bool) -> list[Case]:
    found = {it["id"] for it in json.loads((FIXTURES / "corpus/search.json").read_bytes()) if it["passes"]}
    cases = []
    for it in json.loads((corpus / "eval.json").read_bytes()):
        if it["name"] in found or not is_searched:
            fix = (corpus / it["fix"]).read_bytes().decode()
            patch = None if is_searched else fix
            cases.append(Case(it["name"], corpus / it["repository"], it["target"], fix, patch, is_released=True))
    return cases


def installed(case: Case, packages: dict[str, str], cache: Path) -> list[Path]:
    """A directory for each package that the run had, but for the project's own."""
    pins = [f"{name}=={version}" for name, version in packages.items() if not case.name.startswith(f"{name}-")]
    for pin in (it for it in pins if not (cache / it).exists()):
        measure([sys.executable, "-m", "pip", "install", "--no-deps", f"--target={cache / pin}", pin], case.repo)
    return [cache / pin for pin in pins]


def outcomes(case: Case, patch: str | None, scripts: list[str], packages: list[Path]) -> list[str | None]:
    """With `-S`, so that a script finds nothing that this machine happens to have."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages))}
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as unused:
        git(Path(directory), "clone", "--quiet", case.repo, ".")
        if patch:
            subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=directory, check=True)
        project = Path(directory, "pyproject.toml")
        if scripts and project.exists() and "version-file" in project.read_text(encoding="utf-8"):
            # The project cannot be imported until its build has written that file.
            measure([sys.executable, "-m", "pip", "wheel", "--no-deps", f"--wheel-dir={unused}", "."], Path(directory))
        command = [sys.executable, "-S", "-"]
        runs = [
            subprocess.run(command, input=it.encode(), cwd=directory, env=env, capture_output=True) for it in scripts
        ]
    return [None if run.returncode else run.stdout.decode()[:-1] for run in runs]


def result_of(case: Case, run: dict[str, Any], cache: Path) -> Result:
    result = Result(case.name, run["status"], withheld=(run.get("search") or {}).get("withheld", 0))
    # A patch that was withheld has its comparison too.
    if run["patch"] and (behaviour := run.get("behaviour")):
        changes, patch = behaviour["changes"], case.patch or run["patch"]["diff"]
        result.calls, result.shown, result.warnings = behaviour["calls"], len(changes), len(run["warnings"])
        result.seconds = behaviour["millis"] / 1000
        packages = installed(case, run["environment"]["packages"], cache) if case.is_released else []
        scripts = [change["script"] for change in changes]
        printed = [outcomes(case, it, scripts, packages) for it in (None, patch, case.right)]
        for change, before, after, right in zip(changes, *printed):
            result.not_reproduced += (before, after) != (change["before"], change["after"])
            result.exposing += right == change["before"]
    return result


def main() -> None:
    parser = argument_parser(__doc__, rounds=1)
    parser.add_argument("what", choices=["cases", "upstream", "search"])
    parser.add_argument("prefixes", nargs="*", metavar="PREFIX", help="of the cases' names (default: all)")
    parser.add_argument("--corpus", type=Path, default="../corpus", help="as fixtures/corpus/prepare.py built it")
    parser.add_argument("--home", type=Path, help="a Grappy home, to keep its environments")
    parser.add_argument("--out", type=Path, help="a directory for each run's JSON; one that is there is not made again")
    args = parser.parse_args()

    results = []
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        if args.what == "cases":
            cases = [fixture_case(path, scratch) for path in sorted(FIXTURES.glob("behaviour/*.toml"))]
        else:
            cases = corpus_cases(args.corpus.resolve(), is_searched=args.what == "search")
        for case in (it for it in cases if it.name.startswith(tuple(args.prefixes) or "")):
            home, kept = (args.home or scratch / "home").resolve(), (args.out or scratch) / f"{case.name}.json"
            if not kept.exists():
                (scratch / "patch").write_bytes((case.patch or "").encode())
                how = ["verify", f"--patch={scratch / 'patch'}"] if case.patch else ["fix", *SEARCH_FLAGS]
                printed = measure([str(args.grappy), *how, case.target, "--json"], case.repo, grappy_env(home), (0, 1))
                kept.parent.mkdir(parents=True, exist_ok=True)
                kept.write_text(printed.stdout, encoding="utf-8")
            results.append(result_of(case, json.loads(kept.read_bytes()), home.with_name(f"{home.name}-packages")))
            progress(str(results[-1]))

    header = [name.replace("_", " ").capitalize() for name in vars(results[0])]
    print_table(header, [[str(value) for value in vars(it).values()] for it in results])
    print(f"Of {len(results)}: calls were compared for {sum(it.calls > 0 for it in results)},", end=" ")
    print(f"{sum(it.exposing > 0 for it in results)} are exposed, and {sum(it.warnings > 0 for it in results)} warn.")
    print(f"Of {sum(it.shown for it in results)} scripts, {sum(it.not_reproduced for it in results)} do not reproduce.")
    print(f"The comparison took a median of {median(it.seconds for it in results):.1f} s.")


if __name__ == "__main__":
    main()
