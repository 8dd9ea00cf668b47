"""The commands that migrate whole models and deployments."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

import uffmig
from uffmig.cli.comparing import show_speeds
from uffmig.cli.options import PRECISE, Bind, Json, MaxBatch, PluginLibs, bind_choices, takes_model_options
from uffmig.cli.terminal import (
    COLOURS,
    emit,
    plain,
    section,
    show_changes,
    show_checks,
    show_findings,
    show_progress,
)
from uffmig.commands.deploy import Deployment
from uffmig.commands.migrate import exit_status_of
from uffmig.folders.finding import is_saved_model
from uffmig.folders.summary import Summary
from uffmig.options import ModelOptions
from uffmig.results import Finding, Report
from uffmig.text import printable

Out = Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder to write into.")]
Inputs = Annotated[
    Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Inputs to compare on, not random ones.")
]
Images = Annotated[
    list[Path] | None,
    typer.Option("--images", metavar="DIR|FILE", help="Images to compare on and draw detections on; repeatable."),
]
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}


@takes_model_options
def migrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL|DIR", help="A model, or a folder to search for models.")],
    out: Out,
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[
        bool | None, typer.Option("--precise/--no-precise", help=f"{PRECISE} By default, only where needed.")
    ] = None,
    plugin_libs: PluginLibs = None,
    inputs: Inputs = None,
    images: Images = None,
    bind: Bind = None,
    application: Annotated[
        str | None, typer.Option("--for", metavar="jetson-inference", help="Also write the variant that it loads.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", metavar="N", help="For a folder: how many models to work on at once.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Convert, build, compare the numbers and report. In a folder, each config.py beside a model is executed."""
    arguments: dict[str, Any] = {
        **{"max_batch": max_batch, "precise": precise, "plugin_libs": plugin_libs or (), "inputs": inputs},
        **{"images": images or (), "bind": bind_choices(bind), "application": application, **options},
    }
    if model.is_dir() and not is_saved_model(model):
        with show_progress() as progress:
            summary = uffmig.migrate_folder(model, out, jobs=jobs, progress=progress, **arguments)
        emit(summary, as_json, _show_summary)
        raise typer.Exit(summary.exit_status)
    with show_progress() as progress:
        report = uffmig.migrate(model, out, progress=progress, **arguments)
    variants = [report.conversion.path.with_suffix(".detectnet.onnx")] if application else []
    emit(report, as_json, functools.partial(_show_report, files=variants))
    raise typer.Exit(exit_status_of(report))


@takes_model_options
def deploy(
    context: typer.Context,
    out: Out,
    options: ModelOptions,
    config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", help="An nvinfer config, INI or YAML.")] = None,
    trtexec: Annotated[
        str | None, typer.Option("--trtexec", metavar="LINE", help="An old trtexec line. It is never executed.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="FILE", help="The model, if it is not where the settings say.")
    ] = None,
    max_batch: Annotated[
        int | None, typer.Option("--max-batch", metavar="N", help="The largest batch; default, that of the settings.")
    ] = None,
    plugin_libs: PluginLibs = None,
    inputs: Inputs = None,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Migrate a DeepStream config or a trtexec line with its model. Options win over what these say."""
    if (source := context.get_parameter_source("precision")) and source.name == "DEFAULT":
        del options["precision"]
    with show_progress() as progress:
        deployment = uffmig.deploy(
            config,
            out,
            trtexec=trtexec,
            model=model,
            max_batch=max_batch,
            plugin_libs=plugin_libs or (),
            inputs=inputs,
            images=images or (),
            progress=progress,
            **options,
        )
    emit(deployment, as_json, _show_deployment)
    raise typer.Exit(exit_status_of(deployment.report))


def _show_report(console: Console, report: Report, remarks: Sequence[Finding] = (), files: Sequence[Path] = ()) -> None:
    show_changes(console, report.conversion)
    results = [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]
    notes = dict.fromkeys(note for result in results for note in result.notes)
    show_findings(console, "Notes", [*remarks, *notes])
    show_checks(console, report.checks)
    show_speeds(console, report.speeds)
    reports = filter(Path.exists, map(report.conversion.path.with_name, ("report.json", "report.html")))
    written = [*(result.path for result in results), *files, *reports]
    section(console, "Files", [[path] for path in written])
    _show_lines(console, "On the target device", map(plain, report.commands))
    verdict = plain(report.verdict.capitalize(), COLOURS[report.verdict])
    console.print(Text.assemble(verdict, ". ", plain(report.summary)))


def _show_deployment(console: Console, deployment: Deployment) -> None:
    if (config := deployment.config) is None:
        _show_report(console, deployment.report, deployment.notes)
        return
    lines = deployment.diff.splitlines()
    _show_lines(console, "Config", (plain(line.expandtabs(), _DIFF_COLOURS.get(line[:1], "")) for line in lines))
    _show_report(console, deployment.report, deployment.notes, [config, config.with_name(f"{config.name}.diff")])


def _show_lines(console: Console, title: str, lines: Iterable[Text]) -> None:
    """Never wrapped, so that they can be copied."""
    console.print(plain(title, "bold"))
    for line in lines:
        console.print(Text.assemble("  ", line), soft_wrap=True)
    console.print()


def _show_summary(console: Console, summary: Summary) -> None:
    def short(path: Path) -> str:
        return printable(os.path.relpath(path, summary.source))

    rows = [
        (
            plain(outcome.verdict, COLOURS.get(outcome.verdict, COLOURS["failed"])),
            short(outcome.model),
            outcome.companions,
            "unchanged" if outcome.unchanged else "",
        )
        for outcome in summary.models
    ]
    section(console, "Models", rows, ("verdict", "model", "with", ""))
    section(console, "Problems", [(short(o.model), printable(o.detail)) for o in summary.models if o.exit_status])
    section(console, "Files", [[summary.folder / name] for name in ("summary.html", "summary.json")])
    console.print(plain(f"{summary.counts}.", "bold"))


COMMANDS = [migrate, deploy]
