"""What a result means for the user: the cause of a failure, and what to do next. The terminal and the pages show it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from uffmig.comparison.checks import ENGINE, ENGINE_BUILDS, FIXED_UFF, MATCHES, ON_CPU, PASS_SOURCE, RESPONDS
from uffmig.comparison.results import Comparison
from uffmig.core.findings import Finding
from uffmig.core.measurements import Trace
from uffmig.core.report import Report
from uffmig.core.results import Conversion, Engine
from uffmig.core.text import shell_line
from uffmig.frontend.old_parser.reading_notes import other_reading

_REMEDIES = ("pip install", "--tensorrt", "--inputs", "--images")  # that a check names if it did not run


@dataclass(frozen=True)
class Step:
    text: str
    commands: Sequence[str] = ()


@dataclass(frozen=True)
class Failure:
    """`node` is the first wrong one, if that was found."""

    cause: str
    node: str | None
    remedy: Step


def results_of(report: Report) -> list[Conversion | Engine]:
    return [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]


def notes_of(report: Report) -> list[Finding]:
    """The fixed UFF repeats the ONNX model's notes, and may word a choice without its evidence."""
    notes: dict[object, Finding] = {}
    for result in results_of(report):
        for note in result.notes:
            notes.setdefault((note.nodes, note.flags or note.message), note)
    return list(notes.values())


def steps_after(
    report: Report, notes: Sequence[Finding], rerun: Callable[[list[str]], Step], *, builds_itself: bool = False
) -> Iterator[Step]:
    """What comes after any failure's remedy, the most urgent first.

    `rerun` says how to run the job again with further flags. DeepStream `builds_itself` its engine.
    """
    by_flag: dict[str, list[Finding]] = {}  # tasks that the same flag settles share a command
    for note in notes:
        if note.is_task and note.flags:
            by_flag.setdefault(note.flags.split()[0], []).append(note)
    for tasks in by_flag.values():
        again = rerun([note.flags for note in tasks])
        lines = list(map(str, tasks))
        if again.commands:
            lines.append(f"Unless the model is as you want it, {again.text}:")
        yield Step("\n".join(lines), again.commands)
    if report.verdict != "failed":
        yield from _missing_evidence(report)
    if report.verdict != "failed" and not builds_itself:
        yield Step("On the target device, build the engine. One from another machine will not load.", report.commands)
    for note in notes:
        if note.is_task and not note.flags:
            yield Step(str(note))


def _missing_evidence(report: Report) -> Iterator[Step]:
    reasons: dict[str, str] = {}  # and the first check that each stopped
    for check in report.checks:
        if check.status == "not run":
            reasons.setdefault(check.detail, check.name)
    model = report.conversion.path
    if any(PASS_SOURCE in reason for reason in reasons):
        yield Step(
            "Confirm the numbers. If you have the frozen graph, add --source MODEL.pb. If not, record the old engine: "
            "the first command writes a recorder for its host, and the second takes what you bring back.",
            [
                shell_line(["uffmig", "record", os.fspath(model), "--script", os.fspath(model.with_name("kit"))]),
                shell_line(["uffmig", "compare", "recording.npz", os.fspath(model)]),
            ],
        )
    for reason, name in reasons.items():
        if any(remedy in reason for remedy in _REMEDIES):
            yield Step(f'"{name}" was not checked: {reason}')
        elif "no GPU" in reason:
            yield Step("Run this command again on a machine with a GPU: no engine was run here.")


def comparison_failure(comparison: Comparison) -> Failure | None:
    """For the first model that differs."""
    agreement = next((each for each in comparison.agreements if each.verdict == "differ"), None)
    if agreement is None:
        return None
    output = next(output for output in agreement.outputs if output.verdict == "differ")
    cause = f"In {agreement.label}, {output.name} differs"
    if output.error is not None and output.allowed is not None:
        cause += f" by {output.error:.1e}, and {output.allowed:.0e} is allowed"
    if output.detail:
        cause += f": {output.detail}"
    if agreement.hints:
        remedy = " ".join(agreement.hints)
    elif agreement.trace and agreement.trace.first:
        remedy = "Compare that node's op, attributes and weights in the two models, and correct the one that is wrong."
    else:
        remedy = "Check that both models take the same inputs. To find the node, compare files with inner tensors."
    flags = " ".join(dict.fromkeys(note.flags for note in comparison.notes if note.flags))
    if flags:
        remedy = f"Compare again with {flags}, for the reason that the notes give. If they still differ: {remedy}"
    return Failure(f"{cause}.", _first_node(agreement.trace), Step(remedy))


def migration_failure(report: Report) -> Failure | None:
    """For the first check that failed. The later ones usually follow from it."""
    check = next((check for check in report.checks if check.status == "failed"), None)
    if check is None:
        return None
    trace = next((trace for trace in report.traces if str(trace) in check.detail), None)
    detail = check.detail.replace(f" {trace}", "") if trace else check.detail
    return Failure(f'"{check.name}" failed: {detail}', _first_node(trace), _remedy(report, check.name))


def _first_node(trace: Trace | None) -> str | None:
    if trace is None or trace.first is None:
        return None
    return str(trace).removeprefix("First diverging layer: ")


def _remedy(report: Report, failed: str) -> Step:
    conversion = report.conversion
    if failed == ENGINE_BUILDS:
        command = shell_line(["uffmig", "check", str(conversion.path.absolute())])
        text = (
            "If the model is for another TensorRT than this one, migrate again with that as --target. Otherwise list "
            "what TensorRT refuses. Add any --target, --tensorrt and --plugin-lib that you gave."
        )
        return Step(text, [command])
    if failed.startswith(ENGINE + MATCHES):
        return Step("Migrate again with --precise, and without --precision if you gave it.")
    if failed.startswith(FIXED_UFF):
        return Step(f"Use {conversion.path.name}, or migrate again with another --bind.")
    if failed != RESPONDS and not failed.startswith(ON_CPU + MATCHES):
        return Step("Do not use the file that this check names. The checks that passed hold for the others.")
    advice = []
    if conversion.readings:
        advice.append(f"Try --reading {other_reading(conversion.readings)}: the two differ in this file.")
    if failed == RESPONDS:
        advice.append("Check --shape and -O. Give real data in one of --inputs, --images and --reference.")
        return Step(" ".join(advice))
    if conversion.model_format.startswith("uff"):
        advice.append("If you have the frozen graph, migrate that in place of the UFF file.")
    advice.append(
        "Check that the reference is of this very model, and that any plugin map, lowering or --plugin-option "
        "says what the model computes. If you gave --precision, migrate again without it."
    )
    return Step(" ".join(advice))
