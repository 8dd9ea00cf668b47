"""`uffmig convert`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Conversion
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


def convert(
    model: AnyPath,
    destination: AnyPath,
    *,
    bind: str | Mapping[str, str] | None = None,
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Conversion:
    """Write a model as ONNX, or as UFF if `destination` ends in .uff.

    Args:
        model: A .uff, .etlt or .onnx file, a frozen GraphDef or a SavedModel. Its suffix does not matter.
        bind: For UFF: how to bind multi-output nodes, `concat`, `index` or `slices`, for all or by node.
        progress: Called with a line of text as each long step starts.
        options: See `ModelOptions`.

    Raises:
        InputError: The model was refused. `blockers` lists every node at fault.
    """
    from uffmig.api.steps.destinations import protect_inputs, refuse_suffixes
    from uffmig.api.steps.routes import to_onnx
    from uffmig.compat.deployment.advice import with_detectnet_warning
    from uffmig.formats.etlt import scratch_in_memory
    from uffmig.formats.model_files import open_model
    from uffmig.lowering.source_model import load

    source, path = Path(model), Path(destination)
    protect_inputs(path, source, options)
    if path.suffix.lower() == ".uff":
        from uffmig.lowering.uff.conversion import options_beyond_uff, write_uff

        idle = options_beyond_uff(path, options)
        with workspace():
            loaded = load(open_model(source, options.get("key")), options, progress)
            return write_uff(loaded, bind, progress).save(path, idle)
    refuse_suffixes(path, ".onnx or .uff", ".pb", ".engine", ".plan")
    file = open_model(source, options.get("key"))
    with scratch_in_memory(file.encrypted and options.get("precision") == "fp16"):  # which runs the model
        with workspace():  # which lets go of the decoded file before saving needs the memory
            draft = to_onnx(file, options, progress, path)
        conversion = with_detectnet_warning(draft.write_onnx(path))
    idle = without_effect({"bind": bind}, ["bind"], "it is for writing UFF")
    return replace(conversion, notes=(*conversion.notes, *idle))
