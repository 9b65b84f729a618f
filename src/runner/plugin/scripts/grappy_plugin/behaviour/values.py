"""What a value is made of, read without running its code, and the source text of the plain kinds."""

from __future__ import annotations

import copy
import enum
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from .program import literal

MAX_TEXT = 2000
MAX_REPEATED_TEXT = 100_000
# A repetition that starts later leaves too much to write, so the rest of a long text is not searched.
REPEATED = re.compile(rf".{{0,{MAX_TEXT}}}?(?P<all>(?P<unit>.{{1,20}}?)(?P=unit){{99,}})", re.DOTALL)

SCALARS = (type(None), bool, int, float, complex, str, bytes, range, type(...))
CONTAINERS = (list, tuple, set, frozenset, dict)
WRITTEN_AS_TEXT = ("decimal", "fractions", "uuid", "ipaddress", "zoneinfo")

# Attributes whose items a test may set, with no call that a tracer sees.
SETTINGS = ("config", "settings", "options", "headers", "params")


class Unwritable(Exception):
    """Its text is what could not be written, such as `too much data`."""


def fields_of(value: object) -> dict[str, Any]:
    """Read without running any of the object's code."""
    with suppress(AttributeError, TypeError):
        return dict(object.__getattribute__(value, "__dict__")) if not isinstance(value, type) else {}
    fields = {}
    for owner in type(value).__mro__:
        for name, slot in vars(owner).items():
            if inspect.ismemberdescriptor(slot) and "__slots__" in vars(owner):
                with suppress(AttributeError):
                    fields[name] = slot.__get__(value)
    return fields


def state_of(value: object) -> dict[str, object]:
    """By what follows the object's name, such as `.size` or `.config["DEBUG"]`: what a test may assign to."""
    state: dict[str, object] = {}
    for name, field in fields_of(value).items():
        state[f".{name}"] = field
        if name in SETTINGS and issubclass(type(field), dict):
            state.update({f".{name}[{literal(key)}]": it for key, it in dict.items(field) if type(key) is str})
    return state


def has_identity(value: object) -> bool:
    """Whether its history says more than its value does."""
    kind = type(value)
    if kind is FunctionType or issubclass(kind, type):
        return "<locals>" in getattr(value, "__qualname__", "") or hasattr(value, "__wrapped__")
    is_standard = kind.__module__ in ("builtins", "datetime", "pathlib", "re", "_asyncio", *WRITTEN_AS_TEXT)
    return not is_standard and not issubclass(kind, (enum.Enum, tuple, str))


def container_text(value: Any, inner: Callable[[object], str]) -> str:
    kind = type(value)
    if kind is dict:
        return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
    items = [inner(item) for item in value]
    if kind is list:
        return f"[{', '.join(items)}]"
    if kind is tuple:
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    braces = "{" + ", ".join(sorted(items)) + "}" if items else ""
    return braces if kind is set and items else f"{kind.__name__}({braces})"


def repeated_text(value: str | bytes) -> str:
    """A test's huge input is mostly a short text many times over, as in `"/" + "9" * 5000`."""
    text = value if isinstance(value, str) else value.decode("latin-1")
    found = REPEATED.match(text) if len(text) <= MAX_REPEATED_TEXT else None
    if not found or len(text) - len(found["all"]) > MAX_TEXT:
        raise Unwritable("too much data")
    head, unit, tail = value[: found.start("all")], value[slice(*found.span("unit"))], value[found.end() :]
    middle = f"{literal(unit)} * {len(found['all']) // len(unit)}"
    parts = [literal(head)] * bool(head) + [middle] + [literal(tail)] * bool(tail)
    return f"({' + '.join(parts)})"


def arguments_text(positional: Iterable[object], named: dict[str, Any], inner: Callable[[object], str]) -> str:
    return ", ".join([*map(inner, positional), *(f"{name}={inner(value)}" for name, value in named.items())])


def constructor_arguments(kind: type, fields: dict[str, Any]) -> tuple[list[object], dict[str, object]] | None:
    """For an object that holds its constructor's arguments and nothing else."""
    if issubclass(kind, (*CONTAINERS, *SCALARS)) or kind.__module__ in ("builtins", "collections"):
        return None
    try:
        parameters = inspect.signature(kind).parameters
    except (TypeError, ValueError):
        return None
    given = {name if name in parameters else name.lstrip("_"): value for name, value in fields.items()}
    if given.keys() != parameters.keys() or any(
        it.kind in (it.VAR_KEYWORD, it.VAR_POSITIONAL) for it in parameters.values()
    ):
        return None
    required = [name for name, it in parameters.items() if it.default is it.empty and it.kind != it.KEYWORD_ONLY]
    named = {name: given[name] for name, it in parameters.items() if given[name] is not it.default}
    return [named.pop(name) for name in required], named


def mock_settings(mock: Any, prefix: str) -> dict[str, object]:
    fields = fields_of(mock)
    settings = {prefix + name: it for name, it in fields.items() if not name.startswith("_") and name != "method_calls"}
    if (effect := fields.get("_mock_side_effect")) is not None:
        settings[prefix + "side_effect"] = (
            list(copy.copy(effect.obj if hasattr(effect, "obj") else effect))
            if isinstance(effect, Iterator)
            else effect
        )
    children = {**fields["_mock_children"], "return_value": fields.get("_mock_return_value")}
    for name, child in children.items():
        if "_mock_children" in fields_of(child):
            settings.update(mock_settings(child, f"{prefix}{name}.") if prefix.count(".") < 3 else {})
        elif type(child).__module__ != "unittest.mock" and "_mock_return_value" in fields:
            settings[prefix + name] = child
    return settings
