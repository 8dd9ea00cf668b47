"""`uffmig fix`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Conversion
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def fix(
    model: AnyPath,
    destination: AnyPath,
    *,
    bind: str | Mapping[str, str] | None = None,
    inputs: AnyPath | None = None,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Conversion:
    """Write a mended copy of an ONNX model or of a UFF file.

    An ONNX model gets the rewrites that the TensorRT named by `target` needs, and is compared with the original.
    The result is then a `Repair`: read its `blockers` and `checks`.

    In a UFF file the legacy parser then gives every reader the right output. The ports come from `source`, from
    `ports`, or from the file's own `node:N` inputs. Training switches and dropout are removed.

    Args:
        bind: For UFF, as in `convert`.
        inputs: For ONNX: a .npy, a .npz or a recording with inputs to compare on, in place of seeded random ones.
        plugin_libs: For ONNX, as in `check`.
        tensorrt: Likewise.

    Raises:
        InputError: The file is neither ONNX nor UFF, or some port is still unknown.
    """
    from uffmig.api.steps.destinations import protect_inputs, refuse_suffixes
    from uffmig.api.steps.repair import mend_onnx
    from uffmig.formats.model_files import ONNX, UFF, UFF_TEXT, open_model
    from uffmig.lowering.source_model import load
    from uffmig.lowering.uff.conversion import options_beyond_uff, write_uff
    from uffmig.runtimes.trt.settings import Settings

    source, path = Path(model), Path(destination)
    data, settings = Path(inputs) if inputs else None, Settings.of(plugin_libs, tensorrt, progress)
    protect_inputs(path, source, options, data, *settings.plugin_libs)
    file = open_model(source, options.get("key"))
    if file.format == ONNX:
        refuse_suffixes(path, ".onnx", ".uff")
        repair = mend_onnx(file, path, options, data, settings, progress)
        idle = without_effect({"bind": bind}, ["bind"], "it is for writing UFF")
        return replace(repair, notes=(*repair.notes, *idle))
    if file.format not in (UFF, UFF_TEXT):
        raise InputError(f"fix mends UFF and ONNX files, and {source} is a {file.format} file. Use `uffmig convert`.")
    refuse_suffixes(path, ".uff, or use `uffmig convert`", ".onnx")
    idle = options_beyond_uff(path, options)
    building = {"inputs": inputs, "plugin_libs": plugin_libs, "tensorrt": tensorrt}
    idle += without_effect(building, building, "fix neither builds nor runs a UFF file")
    return write_uff(load(file, options, progress), bind, progress).save(path, idle)
