"""The commands that migrate whole models and deployments."""

import functools
import sys
from pathlib import Path
from typing import Any

import click

import uffmig
from uffmig.cli.help import Command
from uffmig.cli.options import (
    BIND,
    BUILDERS,
    EVIDENCE,
    JSON,
    MAX_BATCH,
    MODEL_OPTIONS,
    PATH,
    SPLITS_SUMS,
    argument,
    given_flags,
    option,
    switch,
)

_OUT = option("-o --out folder", "DIR", "The folder to write into.", type=PATH, required=True)


@click.command(cls=Command)
@argument("model", "MODEL|DIR", "A model, or a folder to search for models.")
@_OUT
@MODEL_OPTIONS
@MAX_BATCH
@click.option("--precise/--no-precise", default=None, help=f"{SPLITS_SUMS} By default, only where needed.")
@BUILDERS
@EVIDENCE
@BIND
@option("--for application", "jetson-inference", "Also write the variant that it loads.")
@switch("--loader", "Also write a Python and a C++ program that load the engine.")
@option("--jobs", "N", "For a folder: how many models to work on at once.", type=int)
@JSON
def migrate(model: Path, folder: Path, jobs: int | None, as_json: bool, **arguments: Any) -> None:
    """Convert, build, compare the numbers and report. In a folder, each config.py beside a model is executed."""
    from uffmig.api.folders.search import is_saved_model
    from uffmig.api.migrate import exit_status_of
    from uffmig.cli.views.migrations import show_report, show_summary
    from uffmig.cli.views.terminal import emit, new_console, show_findings, with_progress
    from uffmig.compat.loaders.programs import loaders_of
    from uffmig.core.options import without_effect

    if model.is_dir() and not is_saved_model(model):
        summary = with_progress(uffmig.migrate_folder, model, folder, jobs=jobs, **arguments)
        if not any(outcome.plugin_map for outcome in summary.models):
            idle = without_effect(arguments, ["plugin_map"], "the folder holds no frozen graph")
            show_findings(new_console(stderr=True), "Notes", idle)
        emit(summary, as_json, show_summary)
        sys.exit(summary.exit_status)
    show_findings(new_console(stderr=True), "Notes", without_effect({"jobs": jobs}, ["jobs"], "it is for a folder"))
    report = with_progress(uffmig.migrate, model, folder, **arguments)
    files = []
    if arguments["application"]:
        files.append(report.conversion.path.with_suffix(".detectnet.onnx"))
    if arguments["loader"]:
        files += filter(Path.exists, loaders_of(report))
    emit(report, as_json, functools.partial(show_report, files=files))
    sys.exit(exit_status_of(report))


@click.command(cls=Command)
@argument("config", "[CONFIG]", "An nvinfer config, INI or YAML.", required=False)
@_OUT
@MODEL_OPTIONS
@option("--trtexec", "LINE", "An old trtexec line. It is never executed.")
@option("--model", "FILE", "The model, if it is not where the settings say.", type=PATH)
@option("--max-batch", "N", "The largest batch; default, that of the settings.", type=int)
@BUILDERS
@EVIDENCE
@JSON
def deploy(as_json: bool, **arguments: Any) -> None:
    """Migrate a DeepStream config or a trtexec line with its model. Options win over what these say."""
    from uffmig.api.migrate import exit_status_of
    from uffmig.cli.views.migrations import show_deployment
    from uffmig.cli.views.terminal import emit, with_progress

    if "--precision" not in given_flags():
        del arguments["precision"]
    deployment = with_progress(uffmig.deploy, **arguments)
    emit(deployment, as_json, show_deployment)
    sys.exit(exit_status_of(deployment.report))


COMMANDS = [migrate, deploy]
