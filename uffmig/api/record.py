"""`uffmig record`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.comparison.results import Recorded
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def record(
    model: AnyPath,
    destination: AnyPath | None = None,
    *,
    script: AnyPath | None = None,
    runtime: str | None = None,
    inputs: AnyPath | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    scale: float | Sequence[float] | None = None,
    offset: float | Sequence[float] | None = None,
    bgr: bool = False,
    value_range: Sequence[float] | None = None,
    seed: int | None = None,
    max_batch: int = 1,
    precise: bool = False,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Recorded:
    """Run a model, and save its bindings, inputs, outputs and timings for `compare`.

    The arguments not listed here are those of `compare`.

    Args:
        destination: The .npz file to write.
        script: In place of that, a folder to write the inputs into, with a recorder that runs on the old host.

    Raises:
        InputError: The model or an option was refused, or the model could not be run.
        MissingComponentError: The model needs TensorFlow, TensorRT or a GPU.
    """
    from uffmig.api.steps.candidates import Lineup
    from uffmig.api.steps.recorder import record_for_old_host, record_here
    from uffmig.comparison.inputs import InputChoice
    from uffmig.runtimes.trt.settings import Settings

    settings = Settings.of(plugin_libs, tensorrt, progress, max_batch, precise)
    choice = InputChoice.of(inputs, images, value_range, seed, scale, offset, bgr, max_batch)
    lineup = Lineup([Path(model)], runtime or (), options, settings, progress)
    if destination and not script:
        return record_here(lineup, choice, Path(destination))
    if script and not destination:
        return record_for_old_host(lineup, choice, Path(script))
    raise InputError("Give either -o REC.npz, to record here, or --script DIR, to record on the old host.")
