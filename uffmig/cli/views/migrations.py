"""Reports, deployments and summaries of folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from uffmig.api.deploy import Deployment
from uffmig.api.folders.summary import Summary
from uffmig.api.remedies import Step, migration_failure, notes_of, results_of, steps_after
from uffmig.cli.remedies import rerun
from uffmig.cli.views.comparisons import show_speeds
from uffmig.cli.views.conversions import show_calls
from uffmig.cli.views.terminal import (
    COLOURS,
    plain,
    section,
    show_changes,
    show_checks,
    show_commands,
    show_findings,
    show_lines,
)
from uffmig.core.findings import Finding
from uffmig.core.report import Report
from uffmig.core.text import printable

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def show_report(console: Console, report: Report, files: Sequence[Path] = ()) -> None:
    notes = notes_of(report)
    steps = _steps(report, notes)
    _show_verdict(console, report, steps)
    _show_details(console, report, notes, files)
    _show_ending(console, report, steps)


def show_deployment(console: Console, deployment: Deployment) -> None:
    report, config = deployment.report, deployment.config
    notes = [*deployment.notes, *notes_of(report)]
    steps = _steps(report, notes, builds_itself=config is not None)
    files = []
    if config:
        files = [config, config.with_name(f"{config.name}.diff")]
        if report.verdict != "failed":
            steps.append(Step(f"Read the diff below, and point your pipeline at {config}. nvinfer builds the engine."))
    _show_verdict(console, report, steps)
    if config:
        lines = deployment.diff.splitlines()
        show_lines(console, "Config", (plain(line.expandtabs(), _DIFF_COLOURS.get(line[:1], "")) for line in lines))
    _show_details(console, report, notes, files)
    _show_ending(console, report, steps)


def _steps(report: Report, notes: Sequence[Finding], *, builds_itself: bool = False) -> list[Step]:
    steps = list(steps_after(report, notes, lambda flags: Step("run", rerun(flags)), builds_itself=builds_itself))
    failure = migration_failure(report)
    if failure is None:
        return steps
    lines = [f"Find the cause. {failure.cause}"]
    if failure.node:
        lines.append(f"First wrong node: {failure.node}")
    lines.append(f"Remedy: {failure.remedy.text}")
    return [Step("\n".join(lines), failure.remedy.commands), *steps]


def _verdict(report: Report) -> Text:
    return plain(f"{report.verdict.capitalize()}.", COLOURS[report.verdict])


def _show_verdict(console: Console, report: Report, steps: Sequence[Step]) -> None:
    console.print(Text.assemble(_verdict(report), " ", plain(report.summary), "\n"))
    console.print(plain("What you must do", "bold"))
    for number, step in enumerate(steps, 1):
        label = f"{number:3}. "
        for line in plain(step.text).wrap(console, console.width - len(label)):
            line.rstrip()
            console.print(Text.assemble(label, line), soft_wrap=True)
            label = " " * len(label)
        show_commands(console, step.commands, len(label) + 2)
    console.print()


def _show_details(console: Console, report: Report, notes: Sequence[Finding], files: Sequence[Path]) -> None:
    show_checks(console, report.checks)
    show_speeds(console, report.speeds)
    show_changes(console, report.conversion)
    if report.uff:
        show_calls(console, report.uff)
    show_findings(console, "Notes", [note for note in notes if not note.is_task])
    reports = filter(Path.exists, map(report.conversion.path.with_name, ("report.json", "report.html")))
    written = [*(result.path for result in results_of(report)), *files, *reports]
    section(console, "Files", [[path] for path in written])


def _show_ending(console: Console, report: Report, steps: Sequence[Step]) -> None:
    if not any(step.commands == report.commands for step in steps):
        show_lines(console, "To build the engine yourself, on the target device", map(plain, report.commands))
    # On a short terminal the verdict has scrolled away by now.
    console.print(Text.assemble(_verdict(report), ' See "What you must do" above.'))


def show_summary(console: Console, summary: Summary) -> None:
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
    reports = " Each model's report.html says what you must do." if any(o.folder for o in summary.models) else ""
    console.print(Text.assemble(plain(f"{summary.counts}.", "bold"), reports))
