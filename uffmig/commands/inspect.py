"""`uffmig inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.files import AnyPath
from uffmig.options import ModelOptions
from uffmig.progress import Progress, quiet
from uffmig.results import Inspection

if TYPE_CHECKING:
    from typing_extensions import Unpack


def inspect(model: AnyPath, *, progress: Progress = quiet, **options: Unpack[ModelOptions]) -> Inspection:
    """Describe a UFF file, its text dump, a frozen graph or an ONNX model. Nothing is written.

    The result lists what `convert` would refuse, given the same options.

    Raises:
        InputError: The file is not a model, or is too damaged to describe.
    """
    from uffmig.commands.describing import describe_onnx, describe_source
    from uffmig.commands.loading import load
    from uffmig.reading.formats import ONNX, open_model

    file = open_model(Path(model))
    return describe_onnx(file) if file.format == ONNX else describe_source(load(file, options, progress), progress)
