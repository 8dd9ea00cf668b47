"""`uffmig build`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.files import AnyPath, check_destination
from uffmig.options import ModelOptions, given_options
from uffmig.progress import Progress, quiet
from uffmig.results import Engine

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from uffmig.reading.formats import ModelFile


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
    """Write a TensorRT engine for any model that `convert` takes.

    Args:
        max_batch: A free batch axis takes sizes from 1 to this.
        precise: Split long sums into short ones, which rounds less and runs slower.
        plugin_libs: Shared libraries to load, for the plugin nodes that the model keeps.
        options: See `ModelOptions`. An ONNX model is built as it is, unless `precision` or `target` is given.

    Raises:
        InputError: The model was refused, by uffmig or by TensorRT.
        MissingComponentError: TensorRT is not installed.
    """
    import tempfile

    from uffmig.commands.loading import protect_inputs
    from uffmig.commands.routes import to_onnx
    from uffmig.engines.building import Settings, build_engine
    from uffmig.engines.library import load_tensorrt
    from uffmig.reading.etlt import scratch_in_memory
    from uffmig.reading.formats import ONNX, open_model

    source, path = Path(model), Path(destination)
    settings = Settings(max_batch, precise, tuple(map(Path, plugin_libs)))
    protect_inputs(path, source, options, *settings.plugin_libs)
    file = open_model(source, options.get("key"))
    with scratch_in_memory(file.encrypted), tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        if file.format == ONNX and given_options(options) <= {"shapes", "key"}:
            _check_onnx(file, path)
            onnx_path, notes, shapes = file.plain_path, file.notes, options.get("shapes") or {}
        else:
            load_tensorrt()  # its absence should show before the long conversion
            conversion = to_onnx(file, options, progress, path).write_onnx(Path(scratch, "model.onnx"))
            onnx_path, notes, shapes = conversion.path, conversion.notes, {}
        progress(f"Building the engine with {load_tensorrt().label}")
        engine = build_engine(onnx_path, path, source, settings, shapes)
    return dataclasses.replace(engine, notes=notes + engine.notes)


def _check_onnx(file: ModelFile, destination: Path) -> None:
    from uffmig.reading.onnx_model import data_files, read_onnx
    from uffmig.repair.shapes import infer_shapes
    from uffmig.repair.sizes import check_sizes

    model = read_onnx(file)
    check_destination(destination, *data_files(model))
    infer_shapes(model)
    check_sizes(model, file.path)
