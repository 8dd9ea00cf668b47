"""`uffmig run --migrate`."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.commands.migrate import migrate, save_report
from uffmig.errors import InputError, WriteError
from uffmig.files import AnyPath
from uffmig.options import ModelOptions, check_options
from uffmig.progress import Progress, quiet
from uffmig.results import Report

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
    from uffmig.commands.run import converter_for
    from uffmig.commands.script_settings import ScriptSettings, remarks_on
    from uffmig.deployment.advice import noted
    from uffmig.deployment.building import build_of
    from uffmig.legacy.scripts import take_down

    check_options(options)
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Give --migrate a folder, and then the script.")
    converter = converter_for(Path(script))
    outcome = take_down(Path(script), [os.fspath(argument) for argument in arguments], converter)
    request = outcome.request
    settings = ScriptSettings.of(request, converter, Path(folder), options)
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
    report = noted(report, *remarks_on(request, unused, bool(options.get("keep_plugins"))), amounts_to)
    return save_report(replace(report, commands=build.commands()))
