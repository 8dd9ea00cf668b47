"""What a user is told where a UFF file's two readings differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from uffmig.core.findings import Finding
from uffmig.core.results import Reading, Readings

_GIVES = {"engine": "what the old engine computed", "graph": "what TensorFlow meant"}
_OF_8_5 = (
    "The parser's rules are those of TensorRT 8.5. For an older one, `uffmig record` shows what your engine computes."
)
SUSPECTED_BUG = "If --source is the trained model, the old engine has had a bug here, which `uffmig migrate` can show."


def other_reading(readings: Readings) -> Reading:
    return "graph" if readings.chosen == "engine" else "engine"


def with_evidence(readings: Readings, witness: str, matching: Sequence[Reading], *, is_tensorflow: bool) -> Readings:
    """`matching` are the readings that give what the witness gave."""
    said = [sentence for sentence in readings.evidence if sentence != SUSPECTED_BUG]
    if len(matching) != 1:
        said.append(f"{witness} matches {'both readings' if matching else 'neither reading'}.")
        return replace(readings, evidence=tuple(said))
    said.append(f"{witness} matches the {matching[0]}'s reading, and not the other.")
    bug = f"So the old engine has had a bug in production: at {readings.node} it did not compute the trained model."
    is_as_predicted = matching[0] == ("graph" if is_tensorflow else "engine")
    if readings.is_miscomputed and is_as_predicted and bug not in said:
        said.append(bug)
    return replace(readings, evidence=tuple(said))


def finding_of(readings: Readings) -> Finding:
    said = [f"The old engine differs from the graph here: {readings.difference}."]
    if len(readings.later_nodes) == 1:
        said.append("So does 1 later node.")
    elif readings.later_nodes:
        said.append(f"So do {len(readings.later_nodes)} later nodes.")
    if readings.distance is None:
        said.append("The two readings' outputs cannot be compared number by number.")
    else:
        said.append(f"On seeded inputs the outputs differ by up to {readings.distance:.2g} of their peak.")
    other = other_reading(readings)
    choice = f"This is {_GIVES[readings.chosen]}, since {readings.why}; --reading {other} gives {_GIVES[other]}."
    message = " ".join([*said, *readings.evidence, choice, _OF_8_5])
    return Finding(nodes=(readings.node,), message=message, is_task=readings.is_miscomputed, flags=f"--reading {other}")
