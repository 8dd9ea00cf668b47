"""Find an application's sources, and read each in its language."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from uffmig.compat.porting.code import ParseError, Source
from uffmig.compat.porting.results import Unparsed
from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.files import read_text_bytes
from uffmig.core.targets import Version

_PYTHON = (".py", ".pyw")
SUFFIXES = (*_PYTHON, ".cpp", ".cc", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl")
_TENSORRTS_OWN = ("NvInfer", "NvUffParser.", "NvOnnx", "NvCaffeParser.", "NvUtils.")
_PARTLY = "The parser stumbles here, often over a macro. The rest of the file was read."


def require_parsers() -> None:
    if not all(map(importlib.util.find_spec, ("libcst", "tree_sitter", "tree_sitter_cpp"))):
        raise MissingComponentError('`port` needs LibCST and tree-sitter: pip install ".[port]" in the uffmig folder.')


def find_sources(paths: Sequence[Path]) -> list[Path]:
    """Each file once. In a folder, hidden names, virtual environments and TensorRT's own headers are left out."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name your application's sources, or their folder.")
        if not path.is_dir() and path.suffix.lower() not in SUFFIXES:
            raise InputError(f"{path} is no Python or C++ source: its name ends in none of {', '.join(SUFFIXES)}.")
        for file in _sources_under(path) if path.is_dir() else [path]:
            found.setdefault(file.resolve(), file)
    if not found:
        raise InputError(f"There is no Python or C++ source in {', '.join(map(str, paths)) or 'an empty list'}.")
    return list(found.values())


def _sources_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error

    for place, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if name[0] != "." and not Path(place, name, "pyvenv.cfg").exists())
        files = (Path(place, name) for name in sorted(names) if not name.startswith((".", *_TENSORRTS_OWN)))
        yield from (file for file in files if file.suffix.lower() in SUFFIXES and file.is_file())


def read_source(path: Path, version: Version | None) -> tuple[Source | None, Unparsed | None]:
    """Both, for a C++ file of which only a part was understood."""
    from uffmig.compat.porting.cpp_reader import read_cpp
    from uffmig.compat.porting.python_reader import read_python

    try:
        if path.suffix.lower() in _PYTHON:
            source = read_python(path, read_text_bytes(path))
        else:
            source = read_cpp(path, read_text_bytes(path), version)
    except ParseError as error:
        return None, Unparsed(file=path, line=error.line, reason=str(error))
    except InputError as error:
        return None, Unparsed(file=path, line=1, reason=str(error))
    except RecursionError:
        return None, Unparsed(file=path, line=1, reason="Its code is nested too deeply.")
    for code in source.codes:
        if code.form == "broken":
            return source, Unparsed(file=path, line=code.line, reason=_PARTLY)
    return source, None
