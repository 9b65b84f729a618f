"""Running calls against Django's database, which is SQLite in memory. Each call starts with empty tables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from .django_calls import is_generated, is_model
from .outcomes import MAX_TEXT, text_of

MAX_MODELS = 12


class Database:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._transaction: Any = import_module("django.db.transaction")
        self._models = {name: it for name, it in namespace.items() if is_model(it) and name == it.__name__}
        # A first request imports so much that it would seem to hang, in every fork.
        with suppress(Exception):
            import_module("django.test").Client().handler.load_middleware()
            import_module("django.template").engines.all()
            import_module("django.urls").get_resolver().reverse_dict  # noqa: B018

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        with self._transaction.atomic():
            yield
            self._transaction.set_rollback(True)

    def run_commit_hooks(self) -> None:
        """Nothing is committed here, but a script would run them."""
        while hooks := self._transaction.get_connection().run_on_commit:
            hooks.pop(0)[1]()

    def columns(self) -> dict[str, str]:
        """Of the models that the tests name, as expressions with their texts."""
        found = {}
        for name, model in list(self._models.items())[:MAX_MODELS]:
            with suppress(Exception):
                manager, fields = model._default_manager, filter(_is_steady, model._meta.concrete_fields)
                names = [field.attname for field in fields]
                rows = list(manager.order_by("pk").values_list(*names))
                found[f"{name}.{manager.name}.count()"] = str(len(rows))
                for at, field in enumerate(names):
                    column = f'list({name}.{manager.name}.order_by("pk").values_list("{field}", flat=True))'
                    found[column] = text_of([row[at] for row in rows])[:MAX_TEXT]
        return found


def is_fault_of_sqlite(error: BaseException, tested_on: str | None) -> bool:
    """The tests' own database may have had the table, or taken the query."""
    is_refusal = type(error).__module__ == "django.db.utils" and type(error).__name__ != "IntegrityError"
    return is_refusal and (tested_on != "SQLite" or "no such table" in str(error))


def _is_steady(field: Any) -> bool:
    """Time stamps, random keys and salted hashes would make every call seem changed, and so be run twice."""
    is_stamp = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    return not is_stamp and not is_generated(field) and field.name != "password"
