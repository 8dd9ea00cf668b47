"""`uffmig build`."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.files import AnyPath
from uffmig.options import ModelOptions, require_onnx_options
from uffmig.progress import Progress, quiet
from uffmig.results import Engine

if TYPE_CHECKING:
    from typing_extensions import Unpack


def build(
    model: AnyPath,
    destination: AnyPath,
    *,
    max_batch: int = 1,
    precise: bool = False,
    plugin_libs: Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Engine:
    """Write a TensorRT engine for an ONNX model, a UFF file or a frozen graph.

    Args:
        max_batch: A free batch axis takes sizes from 1 to this.
        precise: Split long sums into short ones, which rounds less and runs slower.
        plugin_libs: Shared libraries to load, for the plugin nodes that the model keeps.
        options: See `ModelOptions`. For an ONNX model only `shapes` applies, and fixes sizes that it leaves free.

    Raises:
        InputError: The model was refused, by uffmig or by TensorRT.
        MissingComponentError: TensorRT is not installed.
    """
    from uffmig.commands.loading import load, protect_inputs
    from uffmig.commands.pipeline import translate
    from uffmig.engines.building import Settings, build_engine
    from uffmig.engines.library import load_tensorrt
    from uffmig.reading.formats import ONNX, open_model

    source, path = Path(model), Path(destination)
    settings = Settings(max_batch, precise, tuple(map(Path, plugin_libs)))
    protect_inputs(path, source, options, *settings.plugin_libs)
    file = open_model(source)
    step = f"Building the engine with {load_tensorrt().label}"
    if file.format == ONNX:
        require_onnx_options(source, options)
        progress(step)
        return build_engine(source, path, source, settings, options.get("shapes") or {})
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        conversion = translate(load(file, options, progress), progress).write_onnx(Path(scratch, "model.onnx"))
        progress(step)
        engine = build_engine(conversion.path, path, source, settings, {})
    return dataclasses.replace(engine, notes=conversion.notes + engine.notes)
