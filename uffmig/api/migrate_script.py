"""`uffmig run --migrate`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.api.migrate import migrate, save_report
from uffmig.core.errors import InputError, WriteError
from uffmig.core.files import AnyPath
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Report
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
    from uffmig.api.run import converter_for
    from uffmig.api.steps.script_files import ScriptFiles
    from uffmig.api.steps.script_settings import ScriptSettings, remarks_on, way_around_uff
    from uffmig.compat.deployment.advice import advised, noted, without_advice
    from uffmig.compat.deployment.building import build_of
    from uffmig.compat.legacy.scripts import take_down
    from uffmig.frontend.maps.originals import remembering

    check_options(options)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Give --migrate a folder, and then the script.")
    converter, files = converter_for(Path(script)), ScriptFiles(Path(folder), Path(script), options)
    with remembering() as originals:
        try:
            outcome = take_down(Path(script), [os.fspath(argument) for argument in arguments], converter)
        except InputError as error:
            if error.blockers and converter.conversions and converter.conversions[-1].content is None:
                error.args = (f"{error}\n{way_around_uff(converter.conversions[-1], originals, files)}",)
            raise
    request = outcome.request
    with workspace():  # not around the script, which may write files and read them again
        settings = ScriptSettings.of(request, converter, originals, files)
        batch = request.max_batch if max_batch is None else max_batch
        # Without either, no plugin node reaches a TensorRT, and today's could not load the old libraries.
        if (options.get("keep_plugins") or tensorrt) and not plugin_libs:
            plugin_libs = [path for path in outcome.plugin_libs if path.is_file()]
        amounts_to = f"The settings amount to: {settings.command(Path(folder), batch, plugin_libs)}"
        try:
            report = migrate(
                settings.model,
                folder,
                max_batch=batch,
                plugin_libs=plugin_libs,
                tensorrt=tensorrt,
                inputs=inputs,
                reference=reference,
                images=images,
                progress=progress,
                **settings.options,
            )
        except WriteError:
            raise
        except InputError as error:
            error.args = (f"{error}\n{amounts_to}\nOptions given before the script's name win over its settings.",)
            raise
    build = build_of(report, batch, plugin_libs, settings.options)
    if request.workspace:
        build = replace(build, flags=[*build.flags, f"--workspace={math.ceil(request.workspace / 2**20)}"])
    unused = [path for path in outcome.plugin_libs if path not in plugin_libs]
    # The application used the old calls whatever is migrated, as it did with any plugin map.
    report = advised(without_advice(report), {"plugin_map": script})
    report = noted(report, *remarks_on(request, unused, bool(options.get("keep_plugins"))), amounts_to)
    return save_report(replace(report, commands=build.commands()))
