"""`uffmig deploy`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.api.migrate import migrate, save_report
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding, Task
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Report, Result
from uffmig.core.text import printable, write_text

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, kw_only=True)
class Deployment(Result):
    """A migrated deployment. For a trtexec line, `report.commands` holds its successor, and there is no config."""

    report: Report
    config: Path | None = None
    diff: str = ""
    notes: tuple[Finding, ...] = ()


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
    from uffmig.api.steps.loading import protect_external_data, protect_inputs
    from uffmig.api.steps.settling import settled_options
    from uffmig.compat.deployment import deepstream
    from uffmig.compat.deployment.advice import without_advice
    from uffmig.compat.deployment.building import build_of
    from uffmig.compat.deployment.legacy import Legacy
    from uffmig.compat.deployment.trtexec import parse_trtexec
    from uffmig.formats.config_file import read_config

    check_options(options)
    if (config is None) == (trtexec is None):
        raise InputError('deploy takes a DeepStream config, or --trtexec "trtexec --uff=...". Give one of them.')
    moved = Path(model) if model else None

    def run(legacy: Legacy) -> tuple[Report, ModelOptions, int]:
        settled, batch = settled_options(legacy, options), legacy.max_batch if max_batch is None else max_batch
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

    if config is None:
        line = parse_trtexec(trtexec or "")
        legacy = line.legacy(moved)
        report, settled, batch = run(legacy)
        commands, notes = line.successor(build_of(report, batch, plugin_libs, settled), settled)
        report = save_report(replace(report, commands=commands))
        return Deployment(report=report, notes=_findings([*legacy.notes, *notes]))
    old, path = read_config(Path(config)), Path(folder, Path(config).name)
    legacy, diff_path = deepstream.read_legacy(old, moved), path.with_name(f"{path.name}.diff")
    others = [*deepstream.files_of(old), *map(Path, filter(None, (inputs, reference, *plugin_libs)))]
    made = [f"{legacy.model.stem}.onnx", f"{legacy.model.stem}.engine", "report.json", "report.html"]
    if path.name in made:
        raise InputError(f"The new config would replace {path}, which is written too. Rename {old.path}.")
    for written in (path, diff_path, *(Path(folder, name) for name in made)):
        protect_inputs(written, legacy.model, options, *others)
        protect_external_data(written, legacy.model)
    report, settled, batch = run(legacy)
    report = save_report(without_advice(report))
    text, diff = deepstream.rewrite(old, path, report.conversion, settled, batch)
    write_text(path, text)
    write_text(diff_path, diff)
    return Deployment(report=report, config=path, diff=printable(diff), notes=_findings(legacy.notes))


def _findings(notes: Sequence[str]) -> tuple[Finding, ...]:
    return tuple(Finding(message=printable(note), is_task=isinstance(note, Task)) for note in notes)
