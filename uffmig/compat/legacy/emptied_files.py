"""Files that a script opened for a result that never came.

`with open(path, "wb") as file: file.write(build().serialize())` empties the old engine before it builds the new one.
"""

from __future__ import annotations

import builtins
import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uffmig.core.files import atomic


@contextlib.contextmanager
def emptied_files_restored() -> Iterator[None]:
    """If the block is cut short, each binary file that it left empty gets its old content back, or goes."""
    plain_open = io.open
    copies: dict[Path, Path | None] = {}

    def careful_open(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
        if "w" in mode and "b" in mode and isinstance(file, str | os.PathLike):
            path = Path(os.fsdecode(file)).resolve()
            if not path.exists():
                copies[path] = None
            elif _has_content(path) and path not in copies:
                copies[path] = copy = Path(scratch, str(len(copies)))
                with plain_open(path, "rb") as old, plain_open(copy, "wb") as new:
                    shutil.copyfileobj(old, new)
                shutil.copystat(path, copy)
        return plain_open(file, mode, *arguments, **keywords)

    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        try:
            with contextlib.ExitStack() as undo:
                for module in (builtins, io):
                    undo.callback(setattr, module, "open", module.open)
                    vars(module)["open"] = careful_open
                yield
        except BaseException:
            _restore(copies)
            raise


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _restore(copies: dict[Path, Path | None]) -> None:
    for path, copy in copies.items():
        if not path.is_file() or _has_content(path):
            continue
        if copy is None:
            path.unlink()
        else:
            with atomic(path) as replacement:
                shutil.copy2(copy, replacement)
