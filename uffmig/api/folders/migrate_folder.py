"""`uffmig migrate DIR`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uffmig.api.folders.summary import Summary
from uffmig.core.errors import InputError, UffmigError
from uffmig.core.files import AnyPath, claimed
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress, quiet

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MOST_JOBS_BY_DEFAULT = 4  # each may hold TensorFlow and TensorRT in memory


def migrate_folder(
    root: AnyPath,
    folder: AnyPath,
    *,
    jobs: int | None = None,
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
) -> Summary:
    """Migrate every model under `root`, each into its own folder under `folder`, and write a summary there.

    A `config.py` beside a frozen graph is taken as its plugin map, and so is executed. A model that has not changed
    since an earlier call is skipped. One that is refused raises nothing: read `Summary.models`.
    The other arguments are those of `migrate`, and apply to every model.

    Args:
        jobs: How many models to work on at once. By default one for each core, up to 4.

    Raises:
        InputError: There is no model under `root`, or an option was refused.
    """
    from uffmig.api.folders.jobs import machine_of
    from uffmig.api.folders.migration import FolderMigration
    from uffmig.api.folders.search import find_models
    from uffmig.runtimes.trt.installs import close_workers
    from uffmig.runtimes.trt.settings import Settings

    check_options(options)
    root, out = Path(root), Path(folder)
    if options.get("source") or options.get("ports"):
        raise InputError("--source and --port describe one model. Migrate that model alone.")
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs must be a positive number, not {jobs}.")
    if not root.is_dir():
        raise InputError(f"{root} is not a folder.")
    if out.resolve() == root.resolve() or (out.exists() and not out.is_dir()):
        raise InputError(f"{out} cannot take the results. Give -o a folder of their own.")
    models = find_models(root, out)
    if not models:
        raise InputError(f"{root} holds no .uff, .pb, .etlt or .onnx file. Name the folder of your models.")
    settings = Settings.of(plugin_libs, tensorrt, progress, max_batch)
    try:
        machine = machine_of(settings.tensorrts())
    except UffmigError:  # each model's report will say why
        machine = ()
    close_workers()  # each model's process starts its own
    arguments = {
        "max_batch": max_batch,
        "precise": precise,
        "plugin_libs": plugin_libs,
        "tensorrt": settings.pythons,
        "inputs": inputs,
        "reference": reference,
        "images": images,
        "bind": bind,
        "application": application,
        "loader": loader or None,
        **options,
    }
    count = jobs or min(os.cpu_count() or 1, _MOST_JOBS_BY_DEFAULT)
    with claimed(out):
        return FolderMigration(root, out, models, arguments, progress, machine).run(count)
