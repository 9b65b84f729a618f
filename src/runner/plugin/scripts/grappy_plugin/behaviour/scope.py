"""The code that a patch touches, on one of the two trees."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType

BASE, PATCHED = 0, 1
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Scope:
    def __init__(self, files: dict[str, list[str]], side: int) -> None:
        """`files` holds the text of each changed Python file, before and after."""
        # By path and dotted name, the lines of each function that changed.
        self.functions: dict[tuple[str, str], list[range]] = {}
        # Those whose own text changed.
        self.edited: list[str] = []
        # Constants and classes, which count through the code that uses them.
        self.names: set[str] = set()
        for path, texts in files.items():
            self._add(path, [_parts_of(text) for text in texts], side)

    def function_at(self, path: str, code: CodeType) -> str | None:
        for (file, name), spans in self.functions.items():
            if file == path and code.co_name != "<module>" and any(code.co_firstlineno in span for span in spans):
                return name
        return None

    def may_hold(self, path: str | None) -> bool:
        return path is not None and (bool(self.names) or any(file == path for file, _ in self.functions))

    def holds(self, path: str, code: CodeType) -> bool:
        uses_a_name = code.co_name != "<module>" and not self.names.isdisjoint(code.co_names)
        return uses_a_name or self.function_at(path, code) is not None

    def _add(self, path: str, sides: list[dict[str, list[ast.AST]]], side: int) -> None:
        old, new = sides
        changed = {name for name in {*old, *new} if _dump(old.get(name, [])) != _dump(new.get(name, []))}
        edited = [name for name in sorted(changed) if name in old and name in new]
        self.edited += [f"{path}::{name}" for name in edited if isinstance(old[name][0], FUNCTIONS)]
        # A member that comes or goes can change what the class inherits, and so any of its methods.
        classes = {name.rpartition(".")[0] for name in changed if (name in old) != (name in new)} - {""}
        classes |= {name for name in changed if any(isinstance(it, ast.ClassDef) for it in old.get(name, []))}
        changed |= classes | {name for name in sides[side] if name.rpartition(".")[0] in classes}
        while True:
            data = {name for name in changed if name in old and not isinstance(old[name][0], FUNCTIONS)}
            self.names |= {name.rpartition(".")[2] for name in data}
            users = {name for name, nodes in sides[side].items() if self.names & _read_at_import(nodes)}
            if users <= changed:
                break
            changed |= users
        for name in sorted(changed):
            if spans := [lines_of(node) for node in sides[side].get(name, []) if isinstance(node, FUNCTIONS)]:
                self.functions[path, name] = spans


def lines_of(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> range:
    first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
    return range(first, (node.end_lineno or node.lineno) + 1)


def parse(text: str) -> ast.Module:
    """What does not parse counts as empty."""
    with suppress(SyntaxError, ValueError, RecursionError):
        return ast.parse(text)
    return ast.Module([], [])


def _parts_of(text: str) -> dict[str, list[ast.AST]]:
    parts: dict[str, list[ast.AST]] = defaultdict(list)
    for name, node in _named(parse(text).body, ""):
        parts[name].append(node)
    return dict(parts)


def _named(body: Iterable[ast.AST], prefix: str) -> Iterator[tuple[str, ast.AST]]:
    """Each statement, under every name that it defines or may alter."""
    for node in body:
        if isinstance(node, FUNCTIONS):
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
            yield prefix + node.name, node
        elif isinstance(node, ast.ClassDef):
            yield from _named(node.body, f"{prefix}{node.name}.")
            node.body = []
            yield prefix + node.name, node
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                origin = f"{getattr(node, 'module', '')}.{alias.name}"
                yield prefix + (alias.asname or alias.name).partition(".")[0], ast.Constant(origin)
        elif isinstance(node, (ast.If, ast.Try, ast.ExceptHandler, ast.With)):
            blocks = ("body", "handlers", "orelse", "finalbody")
            yield from _named((inner for block in blocks for inner in getattr(node, block, [])), prefix)
        else:
            names = [it for it in ast.walk(node) if isinstance(it, ast.Name)]
            stored = [it for it in names if isinstance(it.ctx, ast.Store)]
            yield from ((prefix + it.id, node) for it in stored or names[:1])


def _dump(nodes: list[ast.AST]) -> list[str]:
    return [ast.dump(node) for node in nodes]


def _read_at_import(nodes: list[ast.AST]) -> set[str]:
    parts: list[ast.AST] = []
    for node in nodes:
        if isinstance(node, FUNCTIONS):
            parts += [*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)]
        else:
            parts.append(node)
    return {it.id for part in parts for it in ast.walk(part) if isinstance(it, ast.Name)}
