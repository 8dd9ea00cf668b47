"""The pages of `compare` and `migrate`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from uffmig.api.pages.markup import Html, aside, badge, banner, bullets, code, join, page, section, table, tag
from uffmig.api.pages.pictures import figure
from uffmig.api.pages.plots import error_plot, latency_plot, wiring_plot
from uffmig.comparison.results import Agreement, Comparison
from uffmig.comparison.tables import OUTPUT_COLUMNS, SPEED_COLUMNS, output_figures, speed_figures
from uffmig.comparison.verification.images import DRAWN_FROM
from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing, Speed, Trace, Wiring
from uffmig.core.results import Binding, Readings, Report

_MOST_WIRINGS = 24


def comparison_page(comparison: Comparison) -> Html:
    reference = comparison.models[0].label
    rows = (
        (code(m.label), m.runtime, m.precision, _bindings(m.inputs), _bindings(m.outputs)) for m in comparison.models
    )
    return page(
        f"uffmig compare: {', '.join(model.label for model in comparison.models)}",
        banner(comparison.verdict, comparison.summary),
        section(
            "Bindings",
            table(("model", "runtime", "precision", "inputs", "outputs"), rows),
            aside(f"Run on {comparison.compared_on}."),
        ),
        *(_agreement(reference, each) for each in comparison.agreements),
        _speed(comparison.speeds),
        _detections(comparison.drawings),
        _wiring(comparison.wirings),
        _notes(comparison.notes),
    )


def migration_page(report: Report) -> Html:
    conversion = report.conversion
    results = [result for result in (conversion, report.engine, report.uff, report.uff_engine) if result]
    sides = (
        ("input", conversion.inputs_before, conversion.inputs),
        ("output", conversion.outputs_before, conversion.outputs),
    )
    bindings = (  # a repair may add an output
        (kind, *(entry and _binding(entry) for entry in pair))
        for kind, before, after in sides
        for pair in itertools.zip_longest(before, after)
    )
    checks = ((badge(check.status), check.name, check.detail) for check in report.checks)
    return page(
        f"uffmig migrate: {conversion.model.name}",
        banner(report.verdict, report.summary),
        section("Checks", table(("", "check", "detail"), checks)),
        _readings(conversion.readings),
        section("Bindings", table(("", "before", "after"), bindings)),
        *(section(f"Where {trace.subject} goes wrong", _layers(trace)) for trace in report.traces),
        _speed(report.speeds),
        _detections(report.drawings),
        _wiring(report.wirings),
        _notes(dict.fromkeys(note for result in results for note in result.notes)),
        section("Files", bullets(code(result.path.name) for result in results)),
        section("Registering the fixed UFF", tag("pre", "\n".join(report.uff.calls))) if report.uff else None,
        section("Building on the target", *(tag("pre", command) for command in report.commands)),
    )


def _bindings(bindings: Iterable[Binding]) -> Html:
    return join(*(tag("div", _binding(entry)) for entry in bindings))


def _binding(entry: Binding) -> Html:
    shape = "" if entry.shape is None else f"[{', '.join(map(str, entry.shape))}]"
    return join(code(entry.name), " ", tag("span", f"{entry.dtype or ''} {shape}", class_="type"))


def _agreement(reference: str, agreement: Agreement) -> Html | None:
    rows = ((badge(output.verdict), code(output.name), *output_figures(output)) for output in agreement.outputs)
    return section(
        f"{agreement.label} against {reference}",
        table(("", "output", *OUTPUT_COLUMNS), rows),
        aside(f"Tolerance {agreement.tolerance:g} of each output's peak ({agreement.tolerance_from})."),
        bullets(agreement.hints),
        _layers(agreement.trace) if agreement.trace else None,
    )


def _layers(trace: Trace) -> Html:
    finding = tag("p", trace) if trace.first or trace.clues else None
    return join(tag("h3", f"Error by layer, against {trace.reference}"), finding, error_plot(trace))


def _speed(speeds: Sequence[Speed]) -> Html | None:
    if not speeds:
        return None
    runs = "; ".join(dict.fromkeys(f"{speed.latency.runs} runs, {speed.runtime}" for speed in speeds))
    return section(
        "Speed",
        table(("", *SPEED_COLUMNS), ((code(speed.label), *speed_figures(speed)) for speed in speeds)),
        latency_plot(speeds),
        aside(f"Boxes hold the middle half of the runs, and lines reach from the fastest to p99. {runs}."),
    )


def _detections(drawings: Sequence[Drawing]) -> Html | None:
    gallery = tag("div", *map(figure, drawings), class_="gallery")
    return section("Detections", aside(f"The best that score {DRAWN_FROM} or more."), gallery) if drawings else None


def _wiring(wirings: Sequence[Wiring]) -> Html | None:
    """Nodes that were miswired come first."""
    ordered = sorted(wirings, key=lambda wiring: all(wire.before == wire.after for wire in wiring.wires))
    pairs = [
        tag(
            "div",
            tag("figure", tag("figcaption", wiring.before), wiring_plot(wiring, is_after=False)),
            tag("figure", tag("figcaption", wiring.after), wiring_plot(wiring, is_after=True)),
            class_="pair",
        )
        for wiring in ordered[:_MOST_WIRINGS]
    ]
    rest = aside(f"{len(ordered) - len(pairs)} more are not drawn.") if len(ordered) > len(pairs) else None
    return section("Nodes with several outputs", *pairs, rest)


def _readings(readings: Readings | None) -> Html | None:
    if readings is None:
        return None
    apart = "not comparable" if readings.distance is None else f"{readings.distance:.2g} of their peak"
    rows = [
        ("First node", code(readings.node)),
        ("There", readings.difference),
        ("Outputs apart", apart),
        ("Converted", f"the {readings.chosen}'s reading, since {readings.why}"),
        *(("Evidence", sentence) for sentence in readings.evidence),
    ]
    return section("The old engine differs from the graph", table(("", ""), rows))


def _notes(notes: Iterable[Finding]) -> Html | None:
    return section("Notes", bullets(notes))
