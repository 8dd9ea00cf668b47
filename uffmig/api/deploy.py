"""`uffmig deploy`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.api.migrate import migrate, save_report
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding, Task
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.report import Report
from uffmig.core.results import Result
from uffmig.core.text import printable, write_text
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from uffmig.compat.deployment.legacy import Legacy

# Migrates the model that some settings name, and also tells the options and the batch that it ran under.
_Migrating = Callable[["Legacy"], tuple[Report, ModelOptions, int]]


@dataclass(frozen=True, kw_only=True)
class Deployment(Result):
    """A migrated deployment. For a trtexec line, `report.commands` holds its successor, and there is no config."""

    report: Report
    config: Path | None = None
    diff: str = ""
    notes: tuple[Finding, ...] = ()


@workspace()
def deploy(
    config: AnyPath | None,
    folder: AnyPath,
    *,
    trtexec: str | None = None,
    model: AnyPath | None = None,
    max_batch: int | None = None,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    inputs: AnyPath | None = None,
    reference: AnyPath | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Deployment:
    """Migrate the model of a DeepStream nvinfer config or of a trtexec line, and those settings with it.

    The settings give the input's sizes and order, the outputs, the batch, the precision and the key.
    Any argument given here wins over them. The arguments not listed are those of `migrate`.

    Args:
        config: An INI or YAML file. Its successor and a diff are written into `folder`. None with `trtexec`.
        trtexec: The old command line, which is parsed and never executed.
        model: The model file, if it no longer lies where the settings say.

    Raises:
        InputError: The settings, the model or an option was refused. Nothing was written.
    """
    from uffmig.api.steps.deployed_options import settled_options

    def migrating(legacy: Legacy) -> tuple[Report, ModelOptions, int]:
        settled = settled_options(legacy, options)
        batch = legacy.max_batch if max_batch is None else max_batch
        report = migrate(
            legacy.model,
            folder,
            max_batch=batch,
            plugin_libs=plugin_libs,
            tensorrt=tensorrt,
            inputs=inputs,
            reference=reference,
            images=images,
            progress=progress,
            **settled,
        )
        return report, settled, batch

    check_options(options)
    if (config is None) == (trtexec is None):
        raise InputError('deploy takes a DeepStream config, or --trtexec "trtexec --uff=...". Give one of them.')
    moved = Path(model) if model else None
    if config is None:
        return _from_trtexec(trtexec or "", moved, plugin_libs, migrating)
    given = [Path(path) for path in (inputs, reference, *plugin_libs) if path]
    return _from_deepstream(Path(config), moved, Path(folder), options, given, migrating)


def _from_trtexec(text: str, model: Path | None, plugin_libs: Sequence[AnyPath], migrating: _Migrating) -> Deployment:
    from uffmig.compat.deployment.build_command import build_of
    from uffmig.compat.deployment.trtexec import parse_trtexec

    line = parse_trtexec(text)
    legacy = line.legacy(model)
    report, settled, batch = migrating(legacy)
    commands, notes = line.successor(build_of(report, batch, plugin_libs, settled), settled)
    report = save_report(replace(report, commands=commands))
    return Deployment(report=report, notes=_findings([*legacy.notes, *notes]))


def _from_deepstream(
    config: Path, model: Path | None, folder: Path, options: ModelOptions, given: Sequence[Path], migrating: _Migrating
) -> Deployment:
    """Nothing that is written may replace a file that the old config names, or one of those `given`."""
    from uffmig.api.steps.destinations import protect_with_data
    from uffmig.compat.deployment import deepstream
    from uffmig.compat.deployment.advice import without_advice
    from uffmig.formats.config_file import read_config

    old = read_config(config)
    legacy = deepstream.read_legacy(old, model)
    path, diff_path = folder / config.name, folder / f"{config.name}.diff"
    made = [f"{legacy.model.stem}.onnx", f"{legacy.model.stem}.engine", "report.json", "report.html"]
    if path.name in made:
        raise InputError(f"The new config would replace {path}, which is written too. Rename {config}.")
    for written in (path, diff_path, *(folder / name for name in made)):
        protect_with_data(written, legacy.model, options, *deepstream.files_of(old), *given)
    report, settled, batch = migrating(legacy)
    report = save_report(without_advice(report))
    text, diff = deepstream.rewrite(old, path, report.conversion, settled, batch)
    write_text(path, text)
    write_text(diff_path, diff)
    return Deployment(report=report, config=path, diff=printable(diff), notes=_findings(legacy.notes))


def _findings(notes: Sequence[str]) -> tuple[Finding, ...]:
    return tuple(Finding(message=printable(note), is_task=isinstance(note, Task)) for note in notes)
