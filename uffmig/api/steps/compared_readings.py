"""Say which reading of a UFF file the other side of a comparison bears out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from uffmig.api.steps.reading_notes import finding_of, other_reading, with_evidence
from uffmig.comparison.results import Agreement, Comparison
from uffmig.comparison.sides import Side
from uffmig.core.errors import InputError
from uffmig.core.results import Reading
from uffmig.formats.model_files import ONNX, UFF


def with_reading_evidence(
    comparison: Comparison, sides: Sequence[Side], outcomes_in: Callable[[Reading], Sequence[Agreement]]
) -> Comparison:
    """`outcomes_in` compares the same files again. Another conversion is no witness."""
    reference = sides[0]
    pairs = [
        (at, side, witness)
        for at, subject in enumerate(sides[1:])
        for side, witness in ((subject, reference), (reference, subject))
        if witness.format not in (ONNX, UFF)
    ]
    for at, side, witness in pairs:
        if side.readings is None:
            continue
        other = other_reading(side.readings)
        try:
            outcomes = {side.readings.chosen: comparison.agreements[at], other: outcomes_in(other)[at]}
        except InputError:
            break
        matching = [reading for reading, agreement in outcomes.items() if agreement.verdict != "differ"]
        is_tensorflow = witness.runtime_name.startswith("TensorFlow")
        told = finding_of(with_evidence(side.readings, witness.label, matching, is_tensorflow=is_tensorflow))
        untold = finding_of(side.readings)
        return replace(comparison, notes=tuple(told if note == untold else note for note in comparison.notes))
    return comparison
