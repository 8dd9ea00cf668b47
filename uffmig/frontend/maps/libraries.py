"""The native libraries that old code opens with ctypes.

A plugin library is opened only so that it registers its plugins, and needs the TensorRT that it was linked with.
So a library is loaded when one of its functions is first asked for, and the others count as plugin libraries.
"""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from uffmig.frontend.maps.user_imports import handed_to_users


@contextlib.contextmanager
def plugin_libraries() -> Iterator[list[Path]]:
    """Yield the list of those opened so far."""
    unused: list[Path] = []

    class Library(ctypes.CDLL):
        def __init__(self, name: Any, *arguments: Any, **keywords: Any) -> None:
            self._name, self._how = name, (arguments, keywords)
            # None is the program itself.
            self._paths = [] if name is None else [_path_of(os.fsdecode(name))]
            unused.extend(self._paths)

        def __getattr__(self, name: str) -> Any:
            if "_handle" not in vars(self) and not name.startswith("__"):
                super().__init__(self._name, *self._how[0], **self._how[1])
                for path in self._paths:
                    unused.remove(path)
            if name in vars(self):
                return vars(self)[name]
            return super().__getattr__(name)

    stand_in = ModuleType("ctypes")
    vars(stand_in).update(vars(ctypes), CDLL=Library, cdll=ctypes.LibraryLoader(Library))
    vars(stand_in)["__getattr__"] = lambda name: getattr(ctypes, name)  # for submodules imported later
    with handed_to_users(["ctypes"], lambda name, _: stand_in if name == "ctypes" else importlib.import_module(name)):
        yield unused


def _path_of(name: str) -> Path:
    """A bare name is for the system's loader to find."""
    return Path(name) if Path(name).name == name else Path(name).absolute()
