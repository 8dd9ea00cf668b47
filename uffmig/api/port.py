"""`uffmig port`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.compat.porting.results import Porting
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath, atomic, check_destination
from uffmig.core.progress import Progress, quiet
from uffmig.core.targets import parse_target

if TYPE_CHECKING:
    from uffmig.compat.porting.sites import File


def port(
    paths: AnyPath | Sequence[AnyPath],
    patch: AnyPath = "port.patch",
    *,
    target: str | None = None,
    progress: Progress = quiet,
) -> Porting:
    """List what a TensorRT has removed of the API that an application uses, and write a patch for the mechanical part.

    No source is changed or executed. A file that does not parse raises nothing: read `Porting.unparsed`.

    Args:
        paths: Python and C++ sources, or folders to search for them.
        patch: The file to write, if there is anything to patch.
        target: The TensorRT to port to, such as `10.3`, `rtx` or `jetpack-6.1`. By default, 11.

    Raises:
        InputError: A path or the target was refused.
        MissingComponentError: The extra `port` is not installed.
    """
    from uffmig.compat.porting.facts import NEWEST
    from uffmig.compat.porting.outcomes import notes_on, port_file
    from uffmig.compat.porting.settings import implied_by
    from uffmig.compat.porting.sites import File
    from uffmig.compat.porting.sources import SUFFIXES, find_sources, read_source, require_parsers
    from uffmig.compat.porting.uses import Application

    require_parsers()
    chosen, destination = parse_target(target or str(NEWEST[0])), Path(patch)
    is_rtx = chosen.version is None
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    found = find_sources(list(map(Path, paths)))
    check_destination(destination, *found)
    if destination.suffix.lower() in SUFFIXES:
        raise InputError(f"{destination} is named like a source. Give -o the name of a patch, such as port.patch.")

    progress("Reading 1 source file" if len(found) == 1 else f"Reading {len(found)} source files")
    readings = [read_source(path, chosen.version) for path in found]
    sources = [source for source, _ in readings if source]
    application = Application(sources, is_rtx)
    files = [File(source, application, chosen.version or NEWEST) for source in sources]
    uses = [use for file in files for use in port_file(file, "tensorrt_rtx" if is_rtx else "tensorrt")]
    changed = [file for file in files if file.edits]
    root = _root_of(changed)
    if changed:
        with atomic(destination) as scratch:
            scratch.write_bytes(b"".join(f.edits.diff(f.source.path.resolve().relative_to(root)) for f in changed))
    return Porting(
        target=chosen.label,
        files=tuple(found),
        uses=tuple(sorted(uses, key=lambda use: (use.file, use.line))),
        unparsed=tuple(unparsed for _, unparsed in readings if unparsed),
        commands=tuple(implied for source in sources for implied in implied_by(source, application, target)),
        notes=tuple(notes_on(files, is_rtx)),
        patch=destination if changed else None,
        root=root,
    )


def _root_of(files: list[File]) -> Path:
    """The working directory if it holds them all, since a patch cannot reach above its root."""
    folders = [file.source.path.resolve().parent for file in files]
    here = Path.cwd().resolve()
    if all(folder.is_relative_to(here) for folder in folders):
        return here
    return Path(os.path.commonpath(folders))
