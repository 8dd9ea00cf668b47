"""Reading inputs and writing outputs without losing anything."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from uffmig.core.errors import InputError, WriteError
from uffmig.core.limits import MAX_READ_BYTES, MAX_TEXT_BYTES

AnyPath = str | os.PathLike[str]


def path_from(text: str, base: Path = Path()) -> Path:
    """A path that a config states. Even asking whether it exists raises, if it is too long."""
    try:
        (base / text).exists()
    except OSError as error:
        raise InputError(f"Cannot use the path {text[:200]}: {error.strerror}.") from error
    return base / text


def read_model_bytes(path: Path) -> bytes:
    with contextlib.suppress(OSError):  # reading reports it
        size = path.stat().st_size
        if size > MAX_READ_BYTES:
            raise InputError(f"{path} has {size} bytes, and the limit is 16 GiB. Check that it is the file you meant.")
    return read_bytes(path)


def read_text_bytes(path: Path) -> bytes:
    """For a config, a log or the like. It may be a pipe, whose size shows only as it is read."""
    content = read_bytes(path, MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is too long: the limit is 256 MiB. Check that it is the file you meant.")
    return content


def read_bytes(path: Path, most: int = -1) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the file itself; a SavedModel must be frozen into one .pb first.")
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def check_destination(path: Path, *inputs: Path | None) -> None:
    """Refuse, before any work is done, an output that would replace an input or a folder."""
    if path.is_dir():
        raise InputError(f"The output {path} is a folder. Give -o a file name.")
    for source in inputs:
        if source and path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"The output {path} would overwrite the input {source}. Choose another with -o.")


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder whose files are read back. If it is new and stays empty, it is removed."""
    with contextlib.ExitStack() as undo:
        made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
        # A place that cannot be written is reported by the first write, and some file systems have no locks.
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            _lock(folder, undo)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                for path in made:
                    path.rmdir()


def _lock(folder: Path, undo: contextlib.ExitStack) -> None:
    if sys.platform != "win32":
        import fcntl

        handle = os.open(folder, os.O_RDONLY)
        undo.callback(os.close, handle)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another uffmig is writing into {folder}. Wait for it, or choose another -o.") from None
        undo.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # closing would not do while a forked worker lives


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends well."""
    scratch = path.parent / f".uffmig-{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        is_ours = path.parent.name.startswith("uffmig-") and path.is_relative_to(tempfile.gettempdir())
        remedy = "Make room for temporary files, or set $TMPDIR" if is_ours else "Choose another place with -o"
        raise WriteError(f"Cannot write {path}: {error.strerror}. {remedy}.") from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
