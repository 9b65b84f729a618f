"""pytest's rewritten test modules, shared between checkouts. Rewriting often takes longer than running the tests."""

from __future__ import annotations

import hashlib
import marshal
import os
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

from _pytest.assertion import rewrite

from ..project import Project


def cache_in(directory: str, project: Project) -> None:
    """Only runs of the base can write there, so a patch cannot replace the tests of a later run."""
    private: dict[str, Any] = vars(rewrite)
    rewrite_test: Any = private.get("_rewrite_test")
    write_pyc: Any = private.get("_write_pyc")
    is_known = rewrite_test and write_pyc and rewrite_test.__code__.co_varnames[:2] == ("fn", "config")
    # If the project is pytest, a patch may change the rewriting itself.
    if not is_known or project.path_of(rewrite.__file__):
        return

    def rewrite_once(file: Any, config: Any) -> Any:
        entry = None
        with suppress(OSError, EOFError, ValueError):
            if project.path_of(str(file)):
                key = os.fsencode(file) + bytes([config.getini("enable_assertion_pass_hook")]) + Path(file).read_bytes()
                entry = Path(directory, hashlib.sha256(key).hexdigest())
                return None, marshal.loads(entry.read_bytes())
        header, code = rewrite_test(file, config)
        with suppress(OSError):
            if entry:
                draft = entry.with_suffix(f".{os.urandom(8).hex()}")
                draft.write_bytes(marshal.dumps(code))
                draft.replace(entry)
        return header, code

    def write_pyc_if_rewritten(state: object, code: CodeType, header: object, pyc: object) -> object:
        """Only rewriting gives the header of pytest's own bytecode."""
        return header is not None and write_pyc(state, code, header, pyc)

    private.update(_rewrite_test=rewrite_once, _write_pyc=write_pyc_if_rewritten)
