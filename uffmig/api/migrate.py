"""`uffmig migrate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.files import AnyPath, claimed
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.report import Report
from uffmig.core.targets import parse_target
from uffmig.core.text import write_text
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


@workspace()
def migrate(
    model: AnyPath,
    folder: AnyPath,
    *,
    max_batch: int = 1,
    precise: bool | None = None,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    inputs: AnyPath | None = None,
    reference: AnyPath | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    bind: str | Mapping[str, str] | None = None,
    application: str | None = None,
    loader: bool = False,
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Report:
    """Convert a model to ONNX, build its engine, compare the numbers, and write all three into `folder`.

    With a plugin map, a fixed UFF file is written too. A TensorRT with the UFF parser builds and runs it.
    A check that fails or cannot run raises nothing: read `Report.verdict`. The arguments not listed
    here are those of `convert` and `build`.

    Args:
        precise: As in `build`. None builds a precise engine only if the usual one rounds past the tolerance.
        inputs: A .npy, a .npz or a recording with inputs to compare on, in place of seeded random ones.
        reference: A recording, or a .npz of inputs and outputs by name, to compare with in place of TensorFlow.
        images: Image files, or folders of them, to compare on instead. Detections are drawn on copies of them.
        application: `jetson-inference` also writes the variant of an SSD that its detectNet can load.
        loader: Also write a short Python and a short C++ program that load the engine.

    Raises:
        InputError: The model or an option was refused. Nothing was written.
    """
    from uffmig.api.steps.detectnet import Variant
    from uffmig.api.steps.migration import Migration
    from uffmig.comparison.inputs import InputChoice
    from uffmig.compat.deployment.advice import advised, noted
    from uffmig.compat.deployment.build_command import build_of
    from uffmig.compat.loaders.programs import ENDINGS, require_tensor_api, write_loaders
    from uffmig.runtimes.trt.settings import Settings

    _refuse_conflicts(inputs, reference, images, application)
    source, out, recorded = Path(model), Path(folder), Path(reference) if reference else None
    choice = InputChoice.of(inputs, images, max_batch=max_batch)
    settings = Settings.of(plugin_libs, tensorrt, progress, max_batch, bool(precise))
    migration = Migration(source, out, options, settings, precise is None, progress, choice, recorded)
    if loader:
        require_tensor_api(parse_target(options.get("target")))
        migration.further_endings = ENDINGS
    variant = Variant.prepare(source, out, options, progress) if application else None
    with claimed(out):
        report = migration.run(bind)
        build = build_of(report, max_batch, plugin_libs, options)
        report = noted(replace(report, commands=build.commands()), *build.warnings())
        if loader:
            report = noted(report, write_loaders(report, build.target, max_batch, build.plugin_libs))
        if variant:
            return save_report(variant.add_to(report, choice.pictures))
        return save_report(advised(report, options))


def _refuse_conflicts(inputs: object, reference: object, images: object, application: str | None) -> None:
    if inputs and images:
        raise InputError("--inputs and --images both say what to compare on. Give one of them.")
    if reference and (inputs or images):
        raise InputError("--reference dictates the inputs. Leave out --inputs and --images.")
    if application not in (None, "jetson-inference"):
        raise InputError(f"--for takes jetson-inference, not {application}.")


def save_report(report: Report) -> Report:
    from uffmig.api.pages.reports import migration_page

    write_text(report.conversion.path.with_name("report.html"), migration_page(report))
    write_text(report.conversion.path.with_name("report.json"), report.to_json())
    return report


def exit_status_of(report: Report) -> int:
    if report.verdict == "failed":
        return 1
    return MissingComponentError.exit_status if report.missing else 0
