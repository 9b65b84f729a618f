"""What a call left behind, as expressions that a script can print, each with its text."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType, MethodType, ModuleType
from typing import Any

from .django_calls import is_a, is_model
from .program import ADDRESS, MAX_ITEMS, RESULT, literal
from .values import SCALARS, fields_of

MAX_ENTRIES = 80
MAX_DEPTH = 3
MAX_CHILDREN = 25
MAX_TEXT = 4000

# A text that is longer is also looked at in parts.
SHORT = 120

ITEMS = f"list(islice({RESULT}, {MAX_ITEMS}))"

_ADDRESS = re.compile(ADDRESS)


def text_of(value: object) -> str:
    return _ADDRESS.sub("", repr(value))


def observe(variables: dict[str, object], is_own: Callable[[type], bool], in_call: frozenset[str]) -> dict[str, str]:
    """The outermost come first. Private attributes are left out, since no caller relies on them."""
    found: dict[str, str] = {}
    # A row that the call does not name is looked at in its table.
    named = (it for it in variables.items() if it[0] in (RESULT, *in_call) or not is_model(type(it[1])))
    queue, seen = deque((name, value, 0) for name, value in named), set()
    while queue and len(found) < MAX_ENTRIES:
        expression, value, depth = queue.popleft()
        if isinstance(value, (type, FunctionType, MethodType, ModuleType)) and expression != RESULT:
            continue
        with suppress(Exception):
            if (
                expression == RESULT
                and isinstance(value, Iterator)
                and type(value).__module__ in ("builtins", "itertools")
            ):
                found[RESULT] = text_of(value)
                expression, value = ITEMS, list(islice(value, MAX_ITEMS))
            if type(value) in (set, frozenset) and value:
                found[f"type({expression})"] = text_of(type(value))
                with suppress(TypeError):
                    expression, value = f"sorted({expression})", sorted(value)  # type: ignore[call-overload]
            found[expression] = text = text_of(value)[:MAX_TEXT]
            if type(value) not in SCALARS and depth < MAX_DEPTH and id(value) not in seen:
                seen.add(id(value))
                parts = islice(_parts(expression, value, text, is_own, depth), MAX_CHILDREN)
                queue.extend((path, part, depth + 1) for path, part in parts)
    result = variables.get(RESULT)
    if type(result) in (list, dict, set):
        for name, value in variables.items():
            if name != RESULT and type(value) is type(result):
                found[f"{RESULT} is {name}"] = repr(result is value)
    return found


def _parts(at: str, value: Any, text: str, is_own: Callable[[type], bool], depth: int) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if kind in (list, tuple, dict):
        if len(text) > SHORT or "<" in text:
            keys = [key for key in value if type(key) in SCALARS] if kind is dict else range(len(value))
            yield f"len({at})", len(value)
            yield from ((f"{at}[{literal(key)}]", value[key]) for key in keys)
        return
    if kind.__module__ == "_io" and hasattr(value, "getvalue"):
        yield f"{at}.closed", value.closed
        if not value.closed:
            yield f"{at}.getvalue()", value.getvalue()
    if kind.__module__ == "unittest.mock":
        yield f"{at}.mock_calls", text_of(value.mock_calls) and value.mock_calls
    if is_a(kind, "http.response", "HttpResponse"):
        yield from ((f"{at}.{name}", getattr(value, name)) for name in ("status_code", "content"))
    elif is_a(kind, "db.models.query", "QuerySet"):
        yield f"list({at})", list(value)
    if not is_own(kind):
        return
    if any("__str__" in vars(owner) for owner in kind.__mro__[:-1]):
        with suppress(Exception):
            yield f"str({at})", str(value)
    yield from ((f"{at}.{name}", field) for name, field in fields_of(value).items() if _is_public(name))
    if depth == 0:
        members = {name: member for owner in reversed(kind.__mro__) for name, member in vars(owner).items()}
        for name, member in members.items():
            if isinstance(member, property) and _is_public(name):
                with suppress(Exception):
                    yield f"{at}.{name}", getattr(value, name)


def _is_public(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier() and not name.startswith("_")
