"""`uffmig convert`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from uffmig.errors import InputError
from uffmig.files import AnyPath, check_destination
from uffmig.progress import Progress, quiet
from uffmig.results import Conversion


def convert(
    model: AnyPath,
    destination: AnyPath,
    *,
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    uff_inputs: Mapping[str, Sequence[int]] | None = None,
    uff_nhwc: bool = False,
    progress: Progress = quiet,
) -> Conversion:
    """Write a UFF file or a frozen graph as ONNX.

    Args:
        model: A .uff file or a frozen GraphDef, binary or text. The suffix does not matter.
        destination: The ONNX file to write.
        outputs: Tensors as `name` or `name:N`, in order. By default, those that the file marks or ends in.
        shapes: Input shapes in the graph's own layout, batch included. -1 is a free size.
        uff_inputs: The three sizes that the old application passed to `registerInput`, for each input.
        uff_nhwc: Those sizes are H, W, C and not C, H, W.
        progress: Called with a line of text as each long step starts.

    Raises:
        InputError: The model was refused. `blockers` lists every node at fault.
    """
    from uffmig.commands.pipeline import translate
    from uffmig.reading.formats import open_model

    source, path = Path(model), Path(destination)
    check_destination(path, source)
    if path.suffix.lower() in (".uff", ".pb", ".engine", ".plan"):
        raise InputError(f"convert writes ONNX, which does not belong in {path}. Give -o a name that ends in .onnx.")
    return translate(open_model(source), outputs, shapes, uff_inputs, uff_nhwc, progress).write_onnx(path)
