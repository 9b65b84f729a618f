"""The functions and classes that a test file defines: where they are, and which names they use."""

from __future__ import annotations

import ast
import collections
import functools
import inspect
import linecache
import textwrap
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from .program import Source, names_in, source_of
from .scope import FUNCTIONS, lines_of
from .values import Unwritable

MAX_DEFINITION_LINES = 40


def definition_text(node: Any, lines: list[str]) -> str:
    return textwrap.dedent("".join(lines[lines_of(node).start - 1 : node.end_lineno])).rstrip()


def closure_of(function: FunctionType) -> dict[str, object]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):
            cells[name] = cell.cell_contents
    return cells


def free_names(text: str) -> set[str]:
    def loaded(code: CodeType) -> set[str]:
        return set(code.co_names).union(*(loaded(it) for it in code.co_consts if isinstance(it, CodeType)))

    try:
        return loaded(compile(text, "<definition>", "exec", dont_inherit=True)) & names_in(text)
    except SyntaxError:
        raise Unwritable("a function or class that cannot be imported") from None


@functools.lru_cache(maxsize=32)
def definitions_in(source: Source) -> dict[str, list[Any]]:
    """Classes by their qualified names, and functions by their own."""
    found: dict[str, list[Any]] = collections.defaultdict(list)

    def visit(node: ast.AST, prefix: str) -> None:
        if isinstance(node, ast.ClassDef):
            found[prefix + node.name].append(node)
            prefix += f"{node.name}."
        elif isinstance(node, FUNCTIONS):
            found[node.name].append(node)
            prefix += f"{node.name}.<locals>."
        elif isinstance(node, ast.Lambda):
            found["<lambda>"].append(node)
        for child in ast.iter_child_nodes(node):
            visit(child, prefix)

    visit(source.tree, "")
    return found


@functools.lru_cache(maxsize=256)
def definition_at(file: str, line: int) -> Any:
    """The class, or the decorated function, whose header holds this line."""
    nodes = (it for named in definitions_in(source_of("".join(linecache.getlines(file)))).values() for it in named)
    nodes = (it for it in nodes if isinstance(it, ast.ClassDef) or getattr(it, "decorator_list", None))
    return next((it for it in nodes if lines_of(it).start <= line <= it.lineno), None)


def find_definition(value: Any, file: str, here: int) -> tuple[str, str | None] | None:
    """Its text, and its name unless it is a lambda. Of several with one name, the last before the line `here`."""
    lines = linecache.getlines(file)
    source = source_of("".join(lines))
    code = None if isinstance(value, type) else inspect.unwrap(value).__code__
    if code and code.co_name == "<lambda>":
        found = [it for it in definitions_in(source).get("<lambda>", []) if it.lineno == code.co_firstlineno]
        found = [it for it in found if len(it.args.args) == code.co_argcount]
        return (f"({source.text_of(found[0])})", None) if len(found) == 1 else None
    name = code.co_name if code else value.__name__
    nodes = definitions_in(source).get(name if code else value.__qualname__, [])
    nodes = [it for it in nodes if code is None or lines_of(it).start == code.co_firstlineno]
    node = next((it for it in reversed(nodes) if lines_of(it).start <= here), nodes[0] if nodes else None)
    if node is None or len(lines_of(node)) > MAX_DEFINITION_LINES:
        return None
    return definition_text(node, lines), name
