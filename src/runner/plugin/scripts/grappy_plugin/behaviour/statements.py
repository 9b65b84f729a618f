"""The statements that are recorded during a test, and how some of them become a program."""

from __future__ import annotations

import builtins
import keyword
import re
from dataclasses import dataclass

from .program import OUTPUT, RESULT, STANDARD_IMPORTS, Program, names_in
from .values import Unwritable

MAX_PROGRAM = 5000

# Of the earlier calls on an object that returned something, and so probably only read it, the latest.
MAX_QUERIES = 6

# A variable has a number until its program is put together.
VARIABLE = re.compile(r"\b([a-z_][a-z0-9_]*?)__v\d+\b")
FILES = "files"


@dataclass
class Statement:
    text: str
    # The variables that it uses or binds. Statements that share one belong to one program.
    variables: set[str]
    binds: str | None = None
    # It ran the changed code.
    reaches: bool = False
    # It sets an object's fields directly, as no user would.
    is_raw: bool = False
    is_query: bool = False
    # It changed rows of a database, which any later call may read.
    writes: bool = False


def numbered_variable(name: str, number: int) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower().strip("_")
    words = words if re.fullmatch(r"[a-z][a-z0-9_]*", words) else "value"
    return f"{'the_' * (_is_reserved(words) or words == RESULT)}{words}__v{number}"


def history_of(call: Statement, log: list[Statement], classes: set[str]) -> list[Statement]:
    """What has to run before a call. Of the variables in `classes`, that is only their definitions."""
    wanted = set(call.variables)
    found: set[int] = set()
    while True:
        objects = wanted - classes
        more = {at for at, it in enumerate(log) if it.writes or it.binds in wanted or it.variables & objects}
        more -= found
        if not more:
            break
        found |= more
        wanted.update(*(log[at].variables for at in more))
    queries = sorted(at for at in found if log[at].is_query)
    return [log[at] for at in sorted(found - set(queries[:-MAX_QUERIES]))]


def program_of(statements: list[Statement], own_names: dict[str, str]) -> Program:
    """Each variable gets its name from `own_names`, or else loses its number."""
    texts = [statement.text for statement in statements]
    if sum(map(len, texts)) > MAX_PROGRAM:
        raise Unwritable("too much data")
    taken = {RESULT, OUTPUT, "error", *STANDARD_IMPORTS, *(name for text in texts for name in names_in(text))}
    names = {it: name for it, name in own_names.items() if f"{name} = {it}" in texts}
    names = {it: name for it, name in names.items() if list(names.values()).count(name) == 1}
    texts = [text for text in texts if text not in (f"{name} = {it}" for it, name in names.items())]

    def rename(match: re.Match[str]) -> str:
        if match[0] not in names:
            options = (match[1] + (str(number) if number > 1 else "") for number in range(1, 999))
            names[match[0]] = next(it for it in options if it not in taken and not _is_reserved(it))
            taken.add(names[match[0]])
        return names[match[0]]

    uses_files = any(FILES in statement.variables for statement in statements)
    return Program(tuple(VARIABLE.sub(rename, text) for text in texts), uses_files)


def _is_reserved(name: str) -> bool:
    return keyword.iskeyword(name) or hasattr(builtins, name)
