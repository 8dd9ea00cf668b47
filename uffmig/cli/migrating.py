"""The commands that migrate whole models and deployments."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

import uffmig
from uffmig.cli.options import PRECISE, Bind, Json, MaxBatch, Model, PluginLibs, bind_choices, takes_model_options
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
from uffmig.options import ModelOptions
from uffmig.results import Report


@takes_model_options
def migrate(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder to write into.")],
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[
        bool | None, typer.Option("--precise/--no-precise", help=f"{PRECISE} By default, only where needed.")
    ] = None,
    plugin_libs: PluginLibs = None,
    inputs: Annotated[
        Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Inputs to compare on, not random ones.")
    ] = None,
    images: Annotated[
        list[Path] | None,
        typer.Option("--images", metavar="DIR|FILE", help="Images to compare on and draw detections on; repeatable."),
    ] = None,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Convert, build, compare the numbers and report."""
    with show_progress() as progress:
        report = uffmig.migrate(
            model,
            out,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            inputs=inputs,
            images=images or (),
            bind=bind_choices(bind),
            progress=progress,
            **options,
        )
    emit(report, as_json, _show_report)
    if report.verdict == "failed":
        raise typer.Exit(1)
    if report.missing:
        raise typer.Exit(uffmig.MissingComponentError.exit_status)


def _show_report(console: Console, report: Report) -> None:
    show_changes(console, report.conversion)
    results = [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]
    notes = dict.fromkeys(note for result in results for note in result.notes)
    show_findings(console, "Notes", list(notes))
    show_checks(console, report.checks)
    written = [*(result.path for result in results), report.conversion.path.with_name("report.json")]
    section(console, "Files", [[path] for path in written])
    verdict = plain(report.verdict.capitalize(), COLOURS[report.verdict])
    console.print(Text.assemble(verdict, ". ", plain(report.summary)))


COMMANDS = [migrate]
