"""The names by which recorded calls refer to modules, classes and functions, and the imports that bind them."""

from __future__ import annotations

import builtins
import sys
from types import ModuleType
from typing import Any

from .program import STANDARD_IMPORTS
from .values import Unwritable, fields_of


class Imports:
    def __init__(self) -> None:
        self.by_alias: dict[str, str] = {}
        self.modules: set[str] = set()

    def reference(self, value: Any) -> str:
        """By its shortest public import."""
        if isinstance(value, ModuleType):
            package, _, name = value.__name__.rpartition(".")
            return self._import(package, name)
        module, (top, *rest) = getattr(value, "__module__", None) or "builtins", value.__qualname__.split(".")
        found = getattr(sys.modules.get(module), top, None)
        if "<locals>" in rest or found is None:
            raise Unwritable("a function or class that cannot be imported")
        return ".".join([self.member(module, top), *rest])

    def member(self, module: str, name: str) -> str:
        if module == "builtins":
            return name
        value, parts = getattr(sys.modules[module], name), module.split(".")
        homes = [module.lstrip("_"), *(".".join(parts[:length]) for length in range(1, len(parts) + 1))]
        homes.sort(key=len)
        home = next(it for it in homes if fields_of(sys.modules.get(it)).get(name) is value or it == module)
        if hasattr(builtins, name):
            return f"{self.reference(sys.modules[home])}.{name}"
        return self._import(home, name)

    def _import(self, module: str, name: str) -> str:
        if not all(part.isidentifier() for part in (module or name).split(".")) or module == "__main__":
            raise Unwritable("a function or class that cannot be imported")
        self.modules.add(module or name)
        statement, alias = f"from {module} import {name}" if module else f"import {name}", name
        while True:
            wanted = statement if alias == name else f"{statement} as {alias}"
            if STANDARD_IMPORTS.get(alias, wanted) == wanted and self.by_alias.setdefault(alias, wanted) == wanted:
                return alias
            alias += "_"
