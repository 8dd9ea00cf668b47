"""`uffmig deploy`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uffmig.api.migrate import migrate, save_report
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding, Task
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Report, Result
from uffmig.core.text import printable, write_text
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from uffmig.compat.deployment.legacy import Legacy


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
    check_options(options)
    if (config is None) == (trtexec is None):
        raise InputError('deploy takes a DeepStream config, or --trtexec "trtexec --uff=...". Give one of them.')
    moved = Path(model) if model else None
    passed = {"tensorrt": tensorrt, "inputs": inputs, "reference": reference, "images": images, "progress": progress}
    job = _Job(Path(folder), moved, max_batch, plugin_libs, passed, options)
    if config is None:
        return job.from_trtexec(trtexec or "")
    return job.from_deepstream(Path(config))


@dataclass(frozen=True)
class _Job:
    folder: Path
    model: Path | None
    max_batch: int | None
    plugin_libs: Sequence[AnyPath]
    passed: dict[str, Any]  # to `migrate`, as they are
    options: ModelOptions

    def from_trtexec(self, text: str) -> Deployment:
        from uffmig.compat.deployment.build_command import build_of
        from uffmig.compat.deployment.trtexec import parse_trtexec

        line = parse_trtexec(text)
        legacy = line.legacy(self.model)
        report, settled, batch = self._migrate(legacy)
        commands, notes = line.successor(build_of(report, batch, self.plugin_libs, settled), settled)
        report = save_report(replace(report, commands=commands))
        return Deployment(report=report, notes=_findings([*legacy.notes, *notes]))

    def from_deepstream(self, config: Path) -> Deployment:
        from uffmig.compat.deployment import deepstream
        from uffmig.compat.deployment.advice import without_advice
        from uffmig.formats.config_file import read_config

        old = read_config(config)
        legacy = deepstream.read_legacy(old, self.model)
        path, diff_path = self._config_paths(config, legacy.model, deepstream.files_of(old))
        report, settled, batch = self._migrate(legacy)
        report = save_report(without_advice(report))
        text, diff = deepstream.rewrite(old, path, report.conversion, settled, batch)
        write_text(path, text)
        write_text(diff_path, diff)
        return Deployment(report=report, config=path, diff=printable(diff), notes=_findings(legacy.notes))

    def _config_paths(self, config: Path, model: Path, named: Sequence[Path]) -> tuple[Path, Path]:
        """Of the new config and its diff. Nothing that is written may replace a file that the old one names."""
        from uffmig.api.steps.destinations import protect_with_data

        path, diff_path = self.folder / config.name, self.folder / f"{config.name}.diff"
        others = [
            *named,
            *map(Path, filter(None, (self.passed["inputs"], self.passed["reference"], *self.plugin_libs))),
        ]
        made = [f"{model.stem}.onnx", f"{model.stem}.engine", "report.json", "report.html"]
        if path.name in made:
            raise InputError(f"The new config would replace {path}, which is written too. Rename {config}.")
        for written in (path, diff_path, *(self.folder / name for name in made)):
            protect_with_data(written, model, self.options, *others)
        return path, diff_path

    def _migrate(self, legacy: Legacy) -> tuple[Report, ModelOptions, int]:
        """With the options and the batch that it ran under."""
        from uffmig.api.steps.deployed_options import settled_options

        settled = settled_options(legacy, self.options)
        batch = legacy.max_batch if self.max_batch is None else self.max_batch
        report = migrate(
            legacy.model, self.folder, max_batch=batch, plugin_libs=self.plugin_libs, **self.passed, **settled
        )
        return report, settled, batch


def _findings(notes: Sequence[str]) -> tuple[Finding, ...]:
    return tuple(Finding(message=printable(note), is_task=isinstance(note, Task)) for note in notes)
