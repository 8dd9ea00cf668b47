"""What a failed report opens with: the cause, the first wrong node, and the remedy."""

from __future__ import annotations

from dataclasses import dataclass

from uffmig.comparison.results import Comparison
from uffmig.core.measurements import Trace
from uffmig.core.results import Report
from uffmig.core.text import shell_line

_OTHER_READING = {"engine": "graph", "graph": "engine"}


@dataclass(frozen=True)
class Failure:
    cause: str
    node: str
    remedy: str
    command: str = ""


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
    return Failure(f"{cause}.", _first_node(agreement.trace), remedy)


def migration_failure(report: Report) -> Failure | None:
    """For the first check that failed. The later ones usually follow from it."""
    check = next((check for check in report.checks if check.status == "failed"), None)
    if check is None:
        return None
    trace = next((trace for trace in report.traces if str(trace) in check.detail), None)
    detail = check.detail.replace(f" {trace}", "") if trace else check.detail
    return Failure(f"The check “{check.name}” failed: {detail}", _first_node(trace), *_remedy(report, check.name))


def _first_node(trace: Trace | None) -> str:
    if trace is None or trace.first is None:
        return "None was found."
    return str(trace).removeprefix("First diverging layer: ")


def _remedy(report: Report, failed: str) -> tuple[str, str]:
    """A sentence, and a command if there is one."""
    conversion = report.conversion
    if failed == "Engine builds":
        command = shell_line(["uffmig", "check", str(conversion.path.absolute())])
        return "List what TensorRT refuses, each with its remedy. Add --target if yours is older than 8.6.", command
    if failed.startswith("Engine matches"):
        return "Migrate again with --precise, and without --precision if you gave it.", ""
    if failed.startswith("Fixed UFF"):
        return f"Use {conversion.path.name}, or migrate again with another --bind.", ""
    if failed == "Outputs depend on the input":
        return "Migrate again with real data, in --inputs or --images, and check --shape and -O.", ""
    if not failed.startswith("ONNX Runtime matches"):
        return "Do not use the file that this check names. The checks that passed hold for the others.", ""
    advice = []
    if conversion.readings:
        advice.append(f"Try --reading {_OTHER_READING[conversion.readings.chosen]}: the two differ in this file.")
    if conversion.model_format.startswith("uff"):
        advice.append("If you have the frozen graph, migrate that in place of the UFF file.")
    advice.append(
        "Check that the reference is of this very model, and that any plugin map, lowering or --plugin-option "
        "says what the model computes. If you gave --precision, migrate again without it."
    )
    return " ".join(advice), ""
