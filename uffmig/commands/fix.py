"""`uffmig fix`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.commands.convert import refuse_onnx_options
from uffmig.errors import InputError
from uffmig.files import AnyPath
from uffmig.options import ModelOptions
from uffmig.progress import Progress, quiet
from uffmig.results import Conversion

if TYPE_CHECKING:
    from typing_extensions import Unpack


def fix(
    model: AnyPath,
    destination: AnyPath,
    *,
    bind: str | Mapping[str, str] | None = None,
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Conversion:
    """Write a copy of a UFF file in which the legacy parser gives every reader the right output.

    The ports come from `source`, from `ports`, or from the file's own `node:N` inputs. Training
    switches and dropout are removed. The arguments are those of `convert`.

    Raises:
        InputError: The file is no UFF, or some port is still unknown.
    """
    from uffmig.commands.loading import load, protect_inputs
    from uffmig.commands.uff_writing import write_uff
    from uffmig.reading.formats import UFF, UFF_TEXT, open_model

    source, path = Path(model), Path(destination)
    protect_inputs(path, source, options)
    file = open_model(source)
    if file.format not in (UFF, UFF_TEXT):
        raise InputError(f"fix mends UFF files, and {source} is a {file.format} file. Use `uffmig convert` or `build`.")
    if path.suffix.lower() == ".onnx":
        raise InputError(f"fix writes UFF. For {path}, use `uffmig convert` with the same options.")
    refuse_onnx_options(path, options)
    return write_uff(load(file, options, progress), bind, progress).save(path)
