"""`uffmig build`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Engine
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def build(
    model: AnyPath,
    destination: AnyPath,
    *,
    max_batch: int = 1,
    precise: bool = False,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Engine:
    """Write a TensorRT engine for any model that `convert` takes.

    On a TensorRT with the UFF parser, a UFF file goes through that parser, and its engine has an implicit batch.

    Args:
        max_batch: A free batch axis takes sizes from 1 to this.
        precise: Split long sums into short ones, which rounds less and runs slower.
        plugin_libs: Shared libraries to load, for the plugin nodes that the model keeps.
        tensorrt: The Python that has the TensorRT to use, or several. By default, the importable one.
        options: See `ModelOptions`. An ONNX model is built as it is, unless `precision` or `target` is given.

    Raises:
        InputError: The model was refused, by uffmig or by TensorRT.
        MissingComponentError: TensorRT is not installed.
    """
    from uffmig.api.steps.destinations import protect_inputs
    from uffmig.api.steps.engine import build_any
    from uffmig.formats.etlt import scratch_in_memory
    from uffmig.formats.model_files import open_model
    from uffmig.runtimes.trt.settings import Settings

    source, path = Path(model), Path(destination)
    settings = Settings.of(plugin_libs, tensorrt, progress, max_batch, precise)
    protect_inputs(path, source, options, *settings.plugin_libs)
    file = open_model(source, options.get("key"))
    with scratch_in_memory(file.encrypted):
        return build_any(file, path, settings, options, progress)
