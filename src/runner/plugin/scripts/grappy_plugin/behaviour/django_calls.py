"""Recording calls into a project that uses Django: its settings, its rows, and the objects that stand for rows."""

from __future__ import annotations

import re
import sys
import uuid
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from .program import literal
from .values import fields_of

# What Django's test runner sets or a script replaces, and what may be a secret.
NOT_COPIED = re.compile(
    "^(?:ALLOWED_HOSTS|CACHES|DATABASES|DEBUG|EMAIL_BACKEND|MIGRATION_MODULES|SETTINGS_MODULE|STORAGES|TEST_RUNNER)$"
    "|KEY|SECRET|PASS|TOKEN"
)

# A script must not reach the data of whoever runs it. Importing the settings may have connected to it already.
ISOLATE = """\
import django.core.cache, django.db, tempfile
in_memory = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
settings.DATABASES = dict.fromkeys(["default", *settings.DATABASES], in_memory)
settings.CACHES = dict.fromkeys(settings.CACHES, {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"})
for handler in (django.db.connections, django.core.cache.caches):
    vars(handler).clear()
    handler.__init__()
settings.MEDIA_ROOT, on_disk = tempfile.mkdtemp(), "django.core.files.storage.FileSystemStorage"
"""
STORAGES = 'settings.STORAGES.update({it: {"BACKEND": on_disk} for it in settings.STORAGES if it != "staticfiles"})'
STORAGE_BEFORE_4_2 = "settings.DEFAULT_FILE_STORAGE = on_disk"

# What these ask of a model is recorded in their place, since it has the values that they drew at random.
FACTORIES = ("factory", "model_bakery")

# Tables come from the models, which is quicker than migrating. Some fields have no column in SQLite.
CREATE_TABLES = [
    'settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]',
    "import contextlib",
    "from django.core.management.sql import emit_post_migrate_signal",
    """\
for model in django.apps.apps.get_models():
    with contextlib.suppress(Exception), django.db.connection.schema_editor() as editor:
        editor.create_model(model)""",
    'with contextlib.suppress(Exception):\n    emit_post_migrate_signal(0, False, "default")',
]


class Settings:
    """As they are before the first test, which may override some."""

    def __init__(self, configured: Any, write: Callable[[object], str | None]) -> None:
        overridden = configured
        while hasattr(fields_of(overridden).get("default_settings"), "SETTINGS_MODULE"):
            overridden = overridden.default_settings
        module = overridden.SETTINGS_MODULE
        given = {**vars(sys.modules["django.conf.global_settings"]), **fields_of(sys.modules.get(module))}
        names = (name for name in dir(configured) if name.isupper() and not NOT_COPIED.search(name))
        changed = {name: it for name in names if (it := getattr(configured, name)) != given.get(name, self)}
        source = f'os.environ["DJANGO_SETTINGS_MODULE"] = {literal(module)}'
        self._statements = [
            "from django.conf import settings",
            source if module else 'settings.configure(SECRET_KEY="test")',
            *(f"settings.{name} = {text}" for name, value in changed.items() if (text := write(value))),
            ISOLATE + (STORAGES if "STORAGES" in given else STORAGE_BEFORE_4_2),
            "django.setup()",
            "import django.test.utils",
            "django.test.utils.setup_test_environment(debug=False)",
        ]
        self.modules = {module, *(app.name for app in sys.modules["django.apps"].apps.get_app_configs())} - {None}
        # The name of the database that the tests use, once one has.
        self.database: str | None = None

    @classmethod
    def in_use(cls, write: Callable[[object], str | None]) -> Settings | None:
        is_ready = "django.apps" in sys.modules and sys.modules["django.apps"].apps.ready
        return cls(sys.modules["django.conf"].settings._wrapped, write) if is_ready else None

    def setup(self) -> list[str]:
        return self._statements + CREATE_TABLES * bool(self.database)

    def note_query(self, frame: FrameType) -> str:
        """Returns its first word, such as `SELECT`."""
        self.database = frame.f_locals["self"].db.display_name
        return str(frame.f_locals["sql"]).split(maxsplit=1)[0].upper()


def runs_a_query(code: CodeType) -> bool:
    return code.co_name == "_execute_with_wrappers" and code.co_filename.endswith("/django/db/backends/utils.py")


def creates_databases(code: CodeType) -> bool:
    return code.co_name == "setup_databases" and code.co_filename.endswith("/django/test/utils.py")


def has_rows_of_a_class() -> bool:
    """Between two tests, what `setUpTestData` wrote is there as long as its transaction is."""
    return "django.db" in sys.modules and bool(sys.modules["django.db"].connection.in_atomic_block)


def method_name(frame: FrameType) -> str:
    """A manager's methods are all one function."""
    name = frame.f_code.co_name
    return str(frame.f_locals.get("name", name)) if name == "manager_method" else name


def is_from_a_factory(frame: FrameType) -> bool:
    return frame.f_back is not None and str(frame.f_back.f_globals.get("__name__")).partition(".")[0] in FACTORIES


def has_rows(value: object) -> bool:
    return is_model(type(value)) or _is_manager(value)


def is_a(kind: type, module: str, name: str) -> bool:
    return any((it.__module__, it.__name__) == (f"django.{module}", name) for it in kind.__mro__)


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and is_a(kind, "db.models.base", "Model")


def is_same_row(one: Any, other: Any) -> bool:
    return is_model(type(one)) and type(one) is type(other) and not one._state.adding and one.pk == other.pk


def manager_text(value: Any, inner: Callable[[object], str]) -> str | None:
    if not _is_manager(value):
        return None
    if (instance := fields_of(value).get("instance")) is None:
        return f"{inner(value.model)}.{value.name}"
    members = ((name, it) for owner in type(instance).__mro__ for name, it in vars(owner).items())
    names = [name for name, it in members if fields_of(it).get("related_manager_cls") is type(value)]
    return f"{inner(instance)}.{names[0] if names else value.prefetch_cache_name}"


def construction(value: Any, inner: Callable[[object], str]) -> str | None:
    """For an object whose making was not seen."""
    kind = type(value)
    if is_a(kind, "test.client", "Client"):
        return f"{inner(kind)}()"
    if is_model(kind) and not value._state.adding:
        return f"{inner(kind)}.{kind._default_manager.name}.get(pk={inner(value.pk)})"
    return None


def is_generated(field: Any) -> bool:
    return bool(field.has_default()) and callable(field.default) and field.default not in (list, dict, str)


def generated_keys(made: Any, database: str | None) -> Iterator[tuple[str, object]]:
    """What a later call may hold as text, in a URL for one. Only SQLite numbers each test's rows from the start."""
    for field in made._meta.concrete_fields if is_model(type(made)) else ():
        value = fields_of(made).get(field.attname)
        is_numbered = field is made._meta.auto_field and value is not None and database != "SQLite"
        if is_numbered or (is_generated(field) and isinstance(value, (uuid.UUID, str))):
            yield field.attname, value


def _is_manager(value: object) -> bool:
    return is_a(type(value), "db.models.manager", "BaseManager")
