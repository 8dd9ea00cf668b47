"""Modules that only the user's own files get.

Libraries import `ctypes`, `tensorflow` and `keras` too, and need the real ones. So these stand-ins cannot
sit in `sys.modules`: the import statement hands them out.
"""

from __future__ import annotations

import builtins
import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from uffmig.frontend.maps.user_code import is_library

# Called with a module's full name, and the file that imports it.
Finder = Callable[[str, Path], Any]


@contextlib.contextmanager
def handed_to_users(packages: Collection[str], find: Finder) -> Iterator[None]:
    plain_import = builtins.__import__

    def users_import(
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        package, namespace = name.partition(".")[0], globals or {}
        if level or package not in packages or not _is_users(namespace):
            return plain_import(name, globals, locals, fromlist or (), level)
        file = Path(namespace["__file__"])
        module = find(name, file)
        return module if fromlist else find(package, file)

    builtins.__import__ = users_import
    try:
        yield
    finally:
        builtins.__import__ = plain_import


def _is_users(namespace: Mapping[str, Any]) -> bool:
    file = namespace.get("__file__")
    return file is not None and (namespace.get("__name__") == "__main__" or not is_library(Path(file)))
