"""`uffmig build`."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from uffmig.errors import InputError
from uffmig.files import AnyPath, check_destination
from uffmig.progress import Progress, quiet
from uffmig.results import Engine


def build(
    model: AnyPath,
    destination: AnyPath,
    *,
    max_batch: int = 1,
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    uff_inputs: Mapping[str, Sequence[int]] | None = None,
    uff_nhwc: bool = False,
    progress: Progress = quiet,
) -> Engine:
    """Write a TensorRT engine for an ONNX model, a UFF file or a frozen graph.

    A free batch axis takes sizes from 1 to `max_batch`. The other arguments are those of `convert`;
    for an ONNX model only `shapes` applies, and fixes sizes that the model leaves free.

    Raises:
        InputError: The model was refused, by uffmig or by TensorRT.
        MissingComponentError: TensorRT is not installed.
    """
    from uffmig.commands.pipeline import translate
    from uffmig.engines.building import build_engine, check_max_batch
    from uffmig.engines.library import load_tensorrt
    from uffmig.reading.formats import ONNX, open_model

    source, path = Path(model), Path(destination)
    check_destination(path, source)
    check_max_batch(max_batch)
    file = open_model(source)
    step = f"Building the engine with {load_tensorrt().label}"
    if file.format == ONNX:
        if outputs or uff_inputs or uff_nhwc:
            raise InputError(f"{source} is an ONNX model, whose bindings are set. Leave out -O and --uff-input.")
        progress(step)
        return build_engine(source, path, source, max_batch, shapes or {})
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        translation = translate(file, outputs, shapes, uff_inputs, uff_nhwc, progress)
        conversion = translation.write_onnx(Path(scratch, "model.onnx"))
        progress(step)
        engine = build_engine(conversion.path, path, source, max_batch, {})
    return dataclasses.replace(engine, notes=conversion.notes + engine.notes)
