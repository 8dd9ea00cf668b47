"""`uffmig compare`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.comparison.results import Comparison
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.text import write_text
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def compare(
    models: Sequence[AnyPath],
    *,
    runtime: str | Sequence[str] = (),
    inputs: AnyPath | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    scale: float | Sequence[float] | None = None,
    offset: float | Sequence[float] | None = None,
    bgr: bool = False,
    value_range: Sequence[float] | None = None,
    seed: int | None = None,
    tolerance: float | None = None,
    max_batch: int = 1,
    precise: bool = False,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    speed: bool = True,
    html: AnyPath | None = None,
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Comparison:
    """Run models on the same inputs, and judge each against the first.

    A difference raises nothing: read `Comparison.verdict`. The arguments not listed here are those of `build`.

    Args:
        models: Frozen graphs, UFF files, ONNX files, engines or recordings. A recording dictates the inputs.
        runtime: `onnxruntime` or `tensorrt`, for all ONNX and UFF files, or one for each in order.
            By default the first, unless `tensorrt` is given.
        inputs: A .npy, a .npz, Polygraphy's JSON or a recording, in place of seeded random inputs.
        images: Image files, or folders of them, instead. A pixel of 0 to 255 becomes `pixel * scale + offset`.
        bgr: The model takes images as blue, green, red.
        value_range: The low and high end of random inputs. By default, the first usual one that tells something.
        tolerance: The error allowed, as a fraction of an output's peak. By default it follows the precision.
        speed: Time the models that run on the GPU.
        html: A report to write.
        options: See `ModelOptions`. Each goes to the models that it can apply to. `precision`, which may also be
            `tf32`, says what an engine was built with.

    Raises:
        InputError: A model or an option was refused, or a model could not be run.
        MissingComponentError: A model needs TensorFlow, TensorRT or a GPU.
    """
    from uffmig.api.pages.reports import comparison_page
    from uffmig.api.steps.candidates import Lineup
    from uffmig.api.steps.witnesses import with_reading_evidence
    from uffmig.comparison.inputs import InputChoice
    from uffmig.comparison.side_by_side import SideBySide
    from uffmig.runtimes.trt.settings import Settings

    _check_arguments(models, tolerance)
    settings = Settings.of(plugin_libs, tensorrt, progress, max_batch, precise)
    choice = InputChoice.of(inputs, images, value_range, seed, scale, offset, bgr, max_batch)
    lineup = Lineup(list(map(Path, models)), runtime, options, settings, progress)
    if html:
        lineup.protect_from(Path(html), choice)
    with lineup.opened() as sides:
        progress("Choosing the inputs")
        samples = choice.samples(sides)
        steps = SideBySide(sides, tolerance, progress, surveys=bool(html), pictures=choice.pictures)
        comparison = steps.run(samples, timed_batch=max_batch if speed else None)
    comparison = with_reading_evidence(comparison, sides, lineup, samples, tolerance)
    if not html:
        return comparison
    write_text(Path(html), comparison_page(comparison))
    return replace(comparison, html=Path(html))


def _check_arguments(models: Sequence[AnyPath], tolerance: float | None) -> None:
    if isinstance(models, str | PathLike) or len(models) < 2:
        raise InputError("compare takes two models or more. The first is the reference.")
    if tolerance is not None and not 0 < tolerance < math.inf:
        raise InputError(f"--tolerance must be a positive fraction of an output's peak, such as 1e-3, not {tolerance}.")
