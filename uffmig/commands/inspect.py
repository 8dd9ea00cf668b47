"""`uffmig inspect`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from uffmig.files import AnyPath
from uffmig.progress import Progress, quiet
from uffmig.results import Inspection


def inspect(
    model: AnyPath,
    *,
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    uff_inputs: Mapping[str, Sequence[int]] | None = None,
    uff_nhwc: bool = False,
    progress: Progress = quiet,
) -> Inspection:
    """Describe a UFF file, its text dump, a frozen graph or an ONNX model. Nothing is written.

    The arguments are those of `convert`, and the result lists what `convert` would refuse with them.

    Raises:
        InputError: The file is not a model, or is too damaged to describe.
    """
    from uffmig.commands.describing import describe_onnx, describe_source
    from uffmig.commands.pipeline import translate
    from uffmig.reading.formats import ONNX, open_model

    file = open_model(Path(model))
    if file.format == ONNX:
        return describe_onnx(file)
    return describe_source(translate(file, outputs, shapes, uff_inputs, uff_nhwc, progress))
