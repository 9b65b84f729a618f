"""From a frame that has just begun to the call as one would write it, and what else that function accepts."""

from __future__ import annotations

import enum
import inspect
import sys
import typing
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

from .django_calls import method_name
from .program import literal
from .values import Unwritable, fields_of
from .writer import Writer

OPERATORS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "add": "+", "sub": "-", "mul": "*"}
OPERATORS.update({"truediv": "/", "floordiv": "//", "mod": "%", "and": "&", "or": "|", "xor": "^", "pow": "**"})
SYNTAX = {
    **{f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in OPERATORS.items()},
    **{f"__{name}__": f"{name}({{0}})" for name in ("len", "str", "repr", "bool", "int", "float", "abs", "next")},
    "__iter__": "iter({0})",
    "__neg__": "-{0}",
    "__contains__": "{1} in {0}",
    "__getitem__": "{0}[{1}]",
    "__setitem__": "{0}[{1}] = {2}",
    "__delitem__": "del {0}[{1}]",
    "__getattr__": "getattr({0}, {1})",
    "__setattr__": "setattr({0}, {1}, {2})",
    "__format__": "format({0}, {1})",
}

# Python calls these for its own ends.
IMPLICIT = ("__del__", "__hash__", "__getattribute__", "__get__", "__set_name__", "__init_subclass__", "__post_init__")

EXAMPLES: dict[object, list[str]] = {
    bool: ["True", "False"],
    int: ["3", "0", "1", "-1"],
    float: ["2.5", "0.0", "1.0"],
    str: ['"text"', '""'],
    bytes: ['b"data"', 'b""'],
    type(None): ["None"],
}


@dataclass
class Callee:
    function: FunctionType
    name: str
    # What it is an attribute of: an object, a class or a module. A closure has none.
    owner: object
    # Whether its first parameter is filled by Python.
    is_bound: bool = False
    is_property: bool = False

    @property
    def is_constructor(self) -> bool:
        return self.name in ("__init__", "__new__")

    @property
    def is_public(self) -> bool:
        names = [self.name, getattr(self.owner, "__name__", "") if isinstance(self.owner, type) else ""]
        names += [type(self.owner).__name__] * self.is_bound
        return not any(name.startswith("_") and not name.endswith("__") for name in names)

    @property
    def label(self) -> str:
        """The last name before the parenthesis."""
        return self.owner.__name__ if self.is_constructor and isinstance(self.owner, type) else self.name

    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function, follow_wrapped=False).parameters.values())[self.is_bound :]

    def write(self, frame: FrameType, writer: Writer) -> str:
        if self.owner is None:
            return f"{writer.write(self.function)}({', '.join(self._arguments(frame, writer))})"
        if inspect.ismodule(self.owner):
            return (
                f"{writer.imports.member(self.owner.__name__, self.name)}({', '.join(self._arguments(frame, writer))})"
            )
        if self.name == "__set__":
            target, value = (frame.f_locals[it.name] for it in self.parameters())
            names = (name for kind in type(target).__mro__ for name, it in vars(kind).items() if it is self.owner)
            return f"{writer.write(target)}.{next(names)} = {writer.write(value)}"
        owner, arguments = writer.write(self.owner), self._arguments(frame, writer)
        if self.is_property:
            return " = ".join([f"{owner}.{self.name}", *arguments])
        if self.name in SYNTAX and SYNTAX[self.name].count("{") == 1 + len(arguments):
            return SYNTAX[self.name].format(owner, *arguments)
        is_direct = self.is_constructor or self.name == "__call__"
        return f"{owner}{'' if is_direct else '.' + self.name}({', '.join(arguments)})"

    def options(self, writer: Writer) -> list[dict[str, object]]:
        """For each parameter, the values that its annotation and its default suggest."""
        hints: dict[str, Any] = {}
        with suppress(Exception):
            hints = typing.get_type_hints(self.function)
        options: list[dict[str, object]] = []
        for it in self.parameters():
            if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
                continue
            values, default = examples_of(hints.get(it.name), writer), None
            if it.default is not it.empty:
                with suppress(Unwritable):
                    is_plain = type(it.default) in (*EXAMPLES, tuple) or isinstance(it.default, enum.Enum)
                    default = writer.write(it.default) if is_plain else None
            options.append(
                {"name": it.name, "values": values, "default": default, "optional": it.default is not it.empty}
            )
        return options

    def _arguments(self, frame: FrameType, writer: Writer) -> list[str]:
        scope, parameters = frame.f_locals, self.parameters()
        has_more = any(it.kind == it.VAR_POSITIONAL and scope[it.name] for it in parameters)
        written = []
        for it in parameters:
            value = scope[it.name]
            if it.kind == it.VAR_POSITIONAL:
                written += [writer.argument("value", item) for item in value]
            elif it.kind == it.VAR_KEYWORD:
                for name, item in value.items():
                    text = writer.argument(name, item)
                    written.append(f"{name}={text}" if name.isidentifier() else f"**{{{literal(name)}: {text}}}")
            elif it.kind != it.KEYWORD_ONLY and (it.default is it.empty or has_more or it.kind == it.POSITIONAL_ONLY):
                written.append(writer.argument(it.name, value))
            elif value is not it.default:
                written.append(f"{it.name}={writer.argument(it.name, value)}")
        return written


def callee_of(frame: FrameType, writer: Writer) -> Callee | None:
    """None for a function that has no name outside, such as a decorator's wrapper."""
    code, name = frame.f_code, method_name(frame)
    if name in IMPLICIT or name.startswith("<"):
        return None
    if known := writer.known_function(frame):
        return Callee(known, name, None)
    module = sys.modules.get(frame.f_globals.get("__name__", ""))
    if function := _function_in(frame.f_globals.get(name), code):
        return Callee(function, name, module) if module else None
    first = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
    is_class = issubclass(type(first), type)
    for owner in (*(first.__mro__ if is_class else ()), *type(first).__mro__):  # type: ignore[union-attr]
        member = vars(owner).get(name)
        if (function := _function_in(member, code)) and (name == "__new__" or not isinstance(member, staticmethod)):
            if name == "__init__":
                is_own = _function_in(inspect.getattr_static(type(first), name), code)
                return Callee(function, name, type(first) if is_own else owner, is_bound=True)
            is_property = isinstance(member, property) or "property" in type(member).__name__
            return Callee(function, name, first, is_bound=True, is_property=is_property)
    for owner in list(frame.f_globals.values()):
        if issubclass(type(owner), type) and (function := _function_in(vars(owner).get(name), code)):
            return Callee(function, name, owner) if isinstance(vars(owner)[name], staticmethod) else None
    return None


def examples_of(hint: object, writer: Writer) -> list[str]:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, enum.EnumMeta):
        return [writer.write(member) for member in list(hint)[:8]]  # type: ignore[var-annotated]
    if origin is typing.Literal:
        return [writer.write(value) for value in arguments]
    if origin is typing.Union or type(hint).__name__ == "UnionType":
        return [value for argument in arguments for value in examples_of(argument, writer)]
    inner = [examples_of(argument, writer) for argument in arguments if argument is not ...]
    if getattr(origin, "__name__", "") in ("list", "Sequence", "Iterable", "Collection") and inner and inner[0]:
        return [f"[{', '.join(inner[0][:3])}]", "[]"]
    if getattr(origin, "__name__", "") in ("dict", "Mapping") and len(inner) == 2 and all(inner):
        return [f"{{{inner[0][0]}: {inner[1][0]}}}", "{}"]
    return EXAMPLES.get(hint, []) if isinstance(hint, type) else []


def _function_in(member: object, code: CodeType, depth: int = 0) -> FunctionType | None:
    """Through descriptors and decorators."""
    if type(member) is FunctionType and member.__code__ is code:
        return member
    if member is None or depth > 4:
        return None
    if isinstance(member, property):
        inner = [member.fget, member.fset]
    elif isinstance(member, (classmethod, staticmethod)):
        inner = [member.__func__]
    else:
        inner = [fields_of(member).get(name) for name in ("__wrapped__", "func")]
    return next(filter(None, (_function_in(it, code, depth + 1) for it in inner)), None)
