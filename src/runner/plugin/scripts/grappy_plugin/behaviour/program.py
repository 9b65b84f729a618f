"""A call as a few statements, and the forms in which a person gets it: a line, a script and a test."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from textwrap import indent
from typing import Any

from .scope import FUNCTIONS, parse

# What the last statement gave, and what all of them printed.
RESULT, OUTPUT = "result", "output"
# As `object` prints it, and as a mock does.
ADDRESS = " at 0x[0-9a-fA-F]+| id='[0-9]{9,}'"
MAX_ITEMS = 50

# Any program may use these names.
STANDARD_IMPORTS = {
    **{name: f"import {name}" for name in ("asyncio", "contextlib", "io", "os", "re", "signal", "sys", "tempfile")},
    "Path": "from pathlib import Path",
    "islice": "from itertools import islice",
}

TIMER = """\
def time_out(*_):
    raise TimeoutError

signal.signal(signal.SIGALRM, time_out)
signal.alarm(1)"""


@dataclass(frozen=True)
class Program:
    """The last statement is the call. Those before it make what it needs."""

    statements: tuple[str, ...]
    # It runs in an empty directory of its own.
    uses_files: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.statements)

    def with_statements(self, statements: Iterable[str]) -> Program:
        return replace(self, statements=tuple(statements))

    def observing(self, expression: str, despite_error: bool, prints: bool) -> Program:
        """The same, ending in an expression about its result or its variables, with needless variables gone."""
        *before, last = self.statements
        if despite_error:
            last = f"with contextlib.suppress(Exception):\n{indent(last, '    ')}"
        elif RESULT in names_in(expression) and is_expression(last):
            last = f"{RESULT} = {last}"
        if expression == RESULT and not last.startswith(f"{RESULT} = "):
            expression = "None"
        if not prints:
            return self.with_statements(_inlined([*before, last, expression]))
        body = indent("\n".join(_inlined([*before, last], keep=names_in(expression))), "    ")
        return self.with_statements(
            [f"with contextlib.redirect_stdout(io.StringIO()) as {OUTPUT}:\n{body}", expression]
        )

    def shown(self) -> str:
        statements = [it for it in self.statements if not it.startswith(("import ", "from "))]
        return ("\n" if any("\n" in it for it in statements) else "; ").join(statements)


@dataclass
class Prelude:
    """What has to come before any program of one recording."""

    # By the name that each binds.
    imports: dict[str, str]
    # From the repository's root.
    paths: list[str]
    # Run before the imports, as Django needs.
    setup: list[str]
    # The database that the tests use through Django, such as PostgreSQL.
    database: str | None
    uses_pytest: bool

    def imports_for(self, text: str) -> list[str]:
        known = {**STANDARD_IMPORTS, **self.imports}
        statements = {known[name] for name in names_in(text) if name in known}
        return sorted(statements, key=lambda it: (it.startswith("from"), it))

    def script(self, program: Program, outcomes: list[str], hangs: bool, has_address: bool) -> str:
        *before, last = program.statements
        start = [TIMER] * hangs + ["os.chdir(tempfile.mkdtemp())"] * program.uses_files
        body = indent("\n".join([*before, f"print({_described(last, has_address)})"]), "    ")
        caught = "BaseException" if "SystemExit" in outcomes else "Exception"
        main = "\n".join([*start, "try:", body, f"except {caught} as error:", "    print(type(error).__name__)"])
        paths = ", ".join(map(literal, self.paths))
        head = ["import os", "import sys", *[STANDARD_IMPORTS["Path"]] * any("Path(" in it for it in self.setup)]
        head += ["", f"sys.path[:0] = map(os.path.abspath, [{paths}])", *self.setup]
        imports = [it for it in self.imports_for(main) if it not in head]
        return "\n".join([*head, *imports, "", main, ""])

    def test(self, program: Program, outcome: str, error: list[str] | None, has_address: bool) -> str:
        """A module whose one test holds the program to this outcome. `error` is a class's module and name."""
        *before, last = program.statements
        uses_pytest = self.uses_pytest and not self.database
        # Django makes a test database only for its `TestCase`, and guards the real one only from its own classes.
        module, case = "django.test" if self.setup else "unittest", "Simple" * bool(self.setup and not self.database)
        imports = ["import pytest" if uses_pytest else f"import {module}"]
        if error:
            imports += [f"from {error[0]} import {error[1]}"] * (error[0] != "builtins")
            raises = "pytest.raises" if uses_pytest else "self.assertRaises"
            lines = [f"with {raises}({error[1]}):", indent(program.text, "    ")]
        else:
            found, wanted = last, outcome
            if not is_literal(outcome):
                found, wanted = _described(last, has_address), literal(outcome)
            elif not _is_atom(last):
                found = f"({last})"
            operator = "is" if wanted in ("None", "True", "False") else "=="
            lines = [*before, f"assert {found} {operator} {wanted}"]
            imports = [] if uses_pytest else imports
        if uses_pytest:
            fixtures = "tmp_path, monkeypatch" * program.uses_files
            lines = ["monkeypatch.chdir(tmp_path)"] * program.uses_files + lines
            test = f"def test_old_behaviour({fixtures}):\n" + indent("\n".join(lines), "    ")
        else:
            moves = ["self.addCleanup(os.chdir, os.getcwd())", "os.chdir(tempfile.mkdtemp())"] * program.uses_files
            test = f"class OldBehaviour({module}.{case}TestCase):\n    def test_old_behaviour(self):\n"
            test += indent("\n".join(moves + lines), " " * 8)
        imports = sorted({*imports, *self.imports_for(test)}, key=lambda it: (it.startswith("from"), it))
        return "\n".join([*imports, "", "", test, ""]).lstrip()


class Source:
    """Text with its syntax tree, for edits that leave the rest as it was written."""

    def __init__(self, text: str) -> None:
        self.tree = parse(text)
        self._bytes = text.encode()
        self._starts = [0, 0]
        for line in self._bytes.splitlines(keepends=True):
            self._starts.append(self._starts[-1] + len(line))

    def span(self, node: Any) -> tuple[int, int]:
        return self._starts[node.lineno] + node.col_offset, self._starts[node.end_lineno] + node.end_col_offset

    def text_of(self, node: ast.AST) -> str:
        start, end = self.span(node)
        return self._bytes[start:end].decode()

    def replacing(self, nodes: Iterable[ast.AST], text: str) -> str:
        edited = self._bytes
        for start, end in sorted(map(self.span, nodes), reverse=True):
            edited = edited[:start] + text.encode() + edited[end:]
        return edited.decode()

    def statements(self) -> list[str]:
        def whole(node: ast.stmt) -> str:
            decorators = getattr(node, "decorator_list", None)
            start = self._starts[decorators[0].lineno] if decorators else self.span(node)[0]
            return self._bytes[start : self.span(node)[1]].decode()

        return [whole(node) for node in self.tree.body]


@lru_cache(maxsize=4096)
def source_of(text: str) -> Source:
    return Source(text)


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    return frozenset(node.id for node in ast.walk(source_of(text).tree) if isinstance(node, ast.Name))


def is_expression(statement: str) -> bool:
    return [type(node) for node in source_of(statement).tree.body] == [ast.Expr]


def variable_of(statement: str) -> str | None:
    for node in source_of(statement).tree.body:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            return node.targets[0].id
    return None


def literal(value: object) -> str:
    text = repr(value)
    if isinstance(value, range):
        return re.sub(r"\(0, (\d+)\)", r"(\1)", text)
    if isinstance(value, (str, bytes)) and text.endswith("'") and '"' not in text:
        return text.replace("'", '"')
    return f'float("{text}")' if isinstance(value, float) and not re.search(r"\d", text) else text


def is_literal(text: str) -> bool:
    try:
        return repr(ast.literal_eval(text)) == text
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return False


def _described(expression: str, has_address: bool) -> str:
    return f're.sub("{ADDRESS}", "", repr({expression}))' if has_address else f"repr({expression})"


def _is_atom(expression: str) -> bool:
    node = getattr(source_of(expression).tree.body[0], "value", None)
    return not isinstance(node, (ast.Compare, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.IfExp, ast.Lambda))


def _inlined(statements: list[str], keep: frozenset[str] = frozenset()) -> list[str]:
    """A variable that is used once gives way to its value, unless that would move it past another call."""
    for at in reversed(range(len(statements) - 1)):
        name = variable_of(statements[at])
        if name is None or name in keep:
            continue
        source = source_of(statements[at])
        value = source.text_of(source.tree.body[0].value)  # type: ignore[attr-defined]
        users = [later for later in range(len(statements)) if later != at and name in names_in(statements[later])]
        if not users:
            statements[at] = value
        elif len(users) == 1 and users[0] > at:
            user = source_of(statements[users[0]])
            uses = [node for node in ast.walk(user.tree) if isinstance(node, ast.Name) and node.id == name]
            is_next = all(map(variable_of, statements[at + 1 : users[0]])) or value.startswith(("[", "{"))
            is_simple = not isinstance(user.tree.body[0], (*FUNCTIONS, ast.ClassDef, ast.For, ast.While))
            if len(uses) == 1 and is_next and is_simple and not re.search(r"\b(?:lambda|for)\b", statements[users[0]]):
                is_bare = _is_atom(value) or statements[users[0]] == name
                statements[users[0]] = user.replacing(uses, value if is_bare else f"({value})")
                del statements[at]
    return statements
