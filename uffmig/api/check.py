"""`uffmig check`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.diagnoses import Diagnosis
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, check_options, without_effect
from uffmig.core.progress import Progress, quiet
from uffmig.core.targets import parse_target
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def check(
    model: AnyPath | None = None,
    *,
    log: AnyPath | None = None,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Diagnosis:
    """List every reason why the TensorRT that `target` names would refuse a model. Nothing is written.

    Args:
        model: An ONNX model. For a UFF file or a frozen graph, the result has what blocks its migration, and
            what the UFF parser refuses.
        log: A file with TensorRT's errors, to explain with or without the model. It tells the target if none is given.
        plugin_libs: Libraries to load before the installed TensorRT is asked.
        tensorrt: As in `build`. The one that is the target is asked.

    Raises:
        InputError: The file is no sound model. The message says what it is.
    """
    from uffmig.api.steps.diagnosis import diagnose, idle_warnings
    from uffmig.runtimes.trt.settings import Settings
    from uffmig.transforms.repair.logs import explain, read_log, version_in

    check_options(options)
    if model is None and log is None:
        raise InputError("check needs a model, a log with --log, or both.")
    lines = read_log(Path(log)) if log else []
    options["target"] = options.get("target") or version_in(lines)
    if model is None:
        target = parse_target(options["target"]).label
        given = {**options, "plugin_libs": plugin_libs, "tensorrt": tensorrt}
        idle = idle_warnings(without_effect(given, sorted(given.keys() - {"target"}), "there is no model"))
        return Diagnosis(model=None, model_format=None, target=target, warnings=idle, explanations=explain(lines, ()))
    diagnosis, sightings = diagnose(Path(model), options, Settings.of(plugin_libs, tensorrt, progress), progress)
    return replace(diagnosis, explanations=explain(lines, sightings))
