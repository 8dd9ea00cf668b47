"""Find the models under a folder, each with the frozen graph and the plugin map that lie beside it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.text import read_text

_FROZEN, _UFF, _OTHERS = (".pb",), (".uff",), (".etlt", ".onnx")
# A file that is no map must be neither executed nor refused.
_SIGNS = {".py": r"(?m)^def preprocess\b", ".toml": r"(?m)^[ \t]*(\[\[\s*plugin\s*\]\]|(remove|forward)\s*=)"}


@dataclass(frozen=True)
class Found:
    model: Path
    source: Path | None = None
    maps: tuple[Path, ...] = ()  # more than one is a doubt that the user must settle
    is_frozen: bool = False


def is_saved_model(path: Path) -> bool:
    return (path / "saved_model.pb").is_file()


def find_models(root: Path, out: Path) -> list[Found]:
    """Hidden folders and `out` are left out, and so are the results of earlier migrations."""
    found: list[Found] = []
    unreadable: list[OSError] = []  # listed as models, so that the summary says why
    for place, folders, names in os.walk(root, onerror=unreadable.append):
        here = Path(place)
        if is_saved_model(here):
            found.append(Found(here))
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and (here / name).resolve() != out.resolve()]
        files = sorted(here / name for name in names if name[0] != ".")
        found += _in_one_folder([path for path in files if path.is_file() or not path.exists()])  # no pipes
    found += [Found(Path(error.filename)) for error in unreadable]
    return sorted(found, key=lambda item: item.model)


def _in_one_folder(files: Sequence[Path]) -> Iterator[Found]:
    if any(path.name == "report.json" and _holds(path, '"format": "uffmig.report"') for path in files):
        files = [path for path in files if not path.name.endswith((".onnx", ".fixed.uff"))]
    frozen, uffs, others = ([p for p in files if p.suffix.lower() in kind] for kind in (_FROZEN, _UFF, _OTHERS))
    maps = [path for path in files if (path.name == "config.py" or path.suffix == ".toml") and _is_map(path)]
    by_stem = {path.stem: path for path in frozen}
    stems = {path.stem for path in (*frozen, *uffs)}
    sources = {uff: frozen[0] if len(frozen) == len(uffs) == 1 else by_stem.get(uff.stem) for uff in uffs}

    def maps_for(*models: Path) -> tuple[Path, ...]:
        """The one of the model's name; else TOML, which runs no code; else config.py."""
        own = [path for path in maps if path.stem in {model.stem for model in models}]
        shared = [path for path in maps if path.stem not in stems]
        return tuple(own or [path for path in shared if path.suffix == ".toml"] or shared)

    for uff, source in sources.items():
        yield Found(uff, source, maps_for(uff, source) if source else (), is_frozen=bool(source))
    paired = set(sources.values())
    yield from (Found(path, None, maps_for(path), is_frozen=True) for path in frozen if path not in paired)
    yield from map(Found, others)


def _is_map(path: Path) -> bool:
    return _holds(path, _SIGNS[path.suffix])


def _holds(path: Path, pattern: str) -> bool:
    with contextlib.suppress(InputError):
        return bool(re.search(pattern, read_text(path)))
    return False
