"""Reports, deployments and summaries of folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from uffmig.api.deploy import Deployment
from uffmig.api.folders.summary import Summary
from uffmig.cli.views.comparing import show_speeds
from uffmig.cli.views.converting import show_calls
from uffmig.cli.views.terminal import COLOURS, plain, section, show_changes, show_checks, show_findings, show_lines
from uffmig.core.findings import Finding
from uffmig.core.results import Report
from uffmig.core.text import printable

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def show_report(console: Console, report: Report, remarks: Sequence[Finding] = (), files: Sequence[Path] = ()) -> None:
    show_changes(console, report.conversion)
    results = [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]
    notes = dict.fromkeys(note for result in results for note in result.notes)
    show_findings(console, "Notes", [*remarks, *notes])
    show_checks(console, report.checks)
    show_speeds(console, report.speeds)
    reports = filter(Path.exists, map(report.conversion.path.with_name, ("report.json", "report.html")))
    written = [*(result.path for result in results), *files, *reports]
    section(console, "Files", [[path] for path in written])
    if report.uff:
        show_calls(console, report.uff)
    show_lines(console, "On the target device", map(plain, report.commands))
    verdict = plain(report.verdict.capitalize(), COLOURS[report.verdict])
    console.print(Text.assemble(verdict, ". ", plain(report.summary)))


def show_deployment(console: Console, deployment: Deployment) -> None:
    if (config := deployment.config) is None:
        show_report(console, deployment.report, deployment.notes)
        return
    lines = deployment.diff.splitlines()
    show_lines(console, "Config", (plain(line.expandtabs(), _DIFF_COLOURS.get(line[:1], "")) for line in lines))
    show_report(console, deployment.report, deployment.notes, [config, config.with_name(f"{config.name}.diff")])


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
    console.print(plain(f"{summary.counts}.", "bold"))
