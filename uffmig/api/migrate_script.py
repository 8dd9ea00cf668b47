"""`uffmig run --migrate`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.api.migrate import migrate, save_report
from uffmig.api.run import converter_for
from uffmig.core.errors import InputError, WriteError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.report import Report
from uffmig.core.workspace import workspace

if TYPE_CHECKING:
    from typing_extensions import Unpack


def migrate_script(
    script: AnyPath,
    folder: AnyPath,
    arguments: Sequence[str] = (),
    *,
    max_batch: int | None = None,
    plugin_libs: Sequence[AnyPath] = (),
    tensorrt: AnyPath | Sequence[AnyPath] = (),
    inputs: AnyPath | None = None,
    reference: AnyPath | None = None,
    images: AnyPath | Sequence[AnyPath] = (),
    progress: Progress = quiet,
    **options: Unpack[ModelOptions],
) -> Report:
    """Run an old script until it builds its engine, then migrate its model into `folder` with its settings.

    The script runs as in `run`. It gets no engine, and what follows its build is not run.
    Any argument given here wins over the script. The arguments not listed are those of `migrate`.

    Args:
        arguments: The script's own command line.

    Raises:
        InputError: The script failed, or its model or settings were refused.
    """
    from uffmig.api.steps.script import Script, migrate_line
    from uffmig.compat.deployment.advice import noted

    check_options(options)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Give --migrate a folder, and then the script.")
    ran = Script.run(Path(script), arguments, converter_for(Path(script)), Path(folder), options)
    with workspace():  # not around the script, which may write files and read them again
        model, settled = ran.settings()
        batch = ran.outcome.request.max_batch if max_batch is None else max_batch
        # Without either, no plugin node reaches a TensorRT, and today's could not load the old libraries.
        if (options.get("keep_plugins") or tensorrt) and not plugin_libs:
            plugin_libs = [path for path in ran.outcome.plugin_libs if path.is_file()]
        amounts_to = f"The settings amount to: {migrate_line(model, settled, Path(folder), batch, plugin_libs)}"
        try:
            report = migrate(
                model,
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
        except InputError as error:
            if not isinstance(error, WriteError):
                error.args = (f"{error}\n{amounts_to}\nOptions given before the script's name win over its settings.",)
            raise
    return save_report(noted(ran.told_in(report, settled, batch, plugin_libs), amounts_to))
