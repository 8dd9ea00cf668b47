"""Comparisons and recordings."""

from rich.console import Console
from rich.text import Text

from uffmig.cli.views.terminal import plain, section, show_bindings, show_findings, typed
from uffmig.comparison.results import OUTPUT_COLUMNS, SPEED_COLUMNS, Comparison, Recorded, output_figures, speed_figures
from uffmig.core.measurements import Speed

_COLOURS = {"agree": "bold green", "inconclusive": "bold yellow", "differ": "bold red"}


def show_speeds(console: Console, speeds: tuple[Speed, ...]) -> None:
    section(console, "Speed", ((speed.label, *speed_figures(speed)) for speed in speeds), ("", *SPEED_COLUMNS))


def show_comparison(console: Console, comparison: Comparison) -> None:
    rows = (
        (m.label, m.runtime, m.precision, ", ".join(f"{entry.name} {typed(entry)}" for entry in m.inputs))
        for m in comparison.models
    )
    section(console, f"Models, run on {comparison.compared_on}", rows)
    for each in comparison.agreements:
        title = (
            f"{each.label} against {comparison.models[0].label}, tolerance {each.tolerance:g} ({each.tolerance_from})"
        )
        outputs = ((plain(o.verdict, _COLOURS[o.verdict]), o.name, *output_figures(o)) for o in each.outputs)
        section(console, title, outputs, ("", "output", *OUTPUT_COLUMNS))
        found = [*each.hints, *([each.trace] if each.trace and each.verdict == "differ" else [])]
        section(console, f"Where {each.label} goes wrong", (("-", text) for text in found))
    show_speeds(console, comparison.speeds)
    show_findings(console, "Notes", comparison.notes)
    if comparison.html:
        console.print(plain(f"Wrote {comparison.html}"), soft_wrap=True)
    verdict = plain(comparison.verdict.capitalize(), _COLOURS[comparison.verdict])
    console.print(Text.assemble(verdict, ". ", plain(comparison.summary)))


def show_recorded(console: Console, recorded: Recorded) -> None:
    show_bindings(console, recorded.inputs, recorded.outputs)
    show_speeds(console, (recorded.speed,) if recorded.speed else ())
    show_findings(console, "Notes", recorded.notes)
    first = recorded.paths[0]
    if recorded.runtime:
        console.print(plain(f"Wrote {first}: {recorded.runtime}, on {recorded.recorded_on}"), soft_wrap=True)
    else:
        console.print(plain(f"Wrote {first.parent}, with {recorded.recorded_on}."), soft_wrap=True)
        console.print(
            plain(f"Copy it to the old host, and there run: python3 {first.name} ENGINE_OR_UFF"), soft_wrap=True
        )
