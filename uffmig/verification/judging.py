"""Judge outputs: whether they agree, and whether agreeing would mean anything."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.graph import Array
from uffmig.runtimes.base import Results
from uffmig.verification.tolerances import TOLERANCES

TOLERANCE, HALF_TOLERANCE = TOLERANCES["fp32"], TOLERANCES["fp16"]
# Rounding can tip a near tie in ArgMax, TopK or a comparison. This share of integer elements may differ, per tolerance.
_TIPPED_SHARE = 0.5
# A model that ignores its input passes for one that moves by two tolerances. Ten are asked for, where there is room.
_RESPONSE, _LEAST_RESPONSE, _AMPLE_RESPONSE = 10, 2, 0.1


class Flaw(enum.Enum):
    EMPTY = "is empty"
    NOT_FINITE = "holds NaN or infinity"
    FLAT = "does not depend on the input"
    SATURATED = "is saturated"
    ONE_ANSWER = "gave the same integers every time"
    NO_DETECTIONS = "holds no detections"
    ONE_INPUT = "was recorded on one input, which shows no response"

    @property
    def is_failure(self) -> bool:
        """A sound classifier can be sure of one answer on noise; it does not give the others."""
        return self not in (Flaw.SATURATED, Flaw.ONE_ANSWER, Flaw.NO_DETECTIONS)


@dataclass(frozen=True)
class Difference:
    output: str
    error: float
    allowed: float
    fault: str | None = None

    @property
    def passes(self) -> bool:
        return self.fault is None and self.error <= self.allowed


def flaw_of(runs: Sequence[Array], tolerance: float) -> Flaw | None:
    """What keeps one output's values over several runs from being evidence."""
    if any(run.size == 0 for run in runs):
        return Flaw.EMPTY
    stacked = np.stack([run for run in runs if run.shape == runs[0].shape]).astype(np.float64)
    if not all(np.isfinite(run).all() for run in runs):
        return Flaw.NOT_FINITE
    spread = np.ptp(stacked, axis=0).max()
    if runs[0].dtype.kind != "f":
        return None if spread else Flaw.ONE_ANSWER
    needed = max(min(_RESPONSE * tolerance, _AMPLE_RESPONSE), _LEAST_RESPONSE * tolerance) * np.abs(stacked).max()
    at_limits = (np.minimum(abs(stacked), abs(abs(stacked) - 1)) <= min(tolerance, HALF_TOLERANCE)).all()
    if at_limits and np.abs(stacked).max() > 0.5:
        return Flaw.SATURATED
    return Flaw.FLAT if spread <= needed else None


def worst_difference(
    names: Sequence[str], got: Sequence[Results], expected: Sequence[Results], tolerance: float
) -> Difference:
    differences = [
        difference(name, mine, theirs, tolerance)
        for run, reference in zip(got, expected, strict=True)
        for name, mine, theirs in zip(names, run, reference, strict=True)
    ]
    return max(differences, key=lambda found: (found.fault is not None, found.error / found.allowed))


def difference(name: str, got: Array, expected: Array, tolerance: float) -> Difference:
    if np.squeeze(got).shape != np.squeeze(expected).shape:
        return Difference(name, 0, tolerance, f"has shape {list(got.shape)}, not {list(expected.shape)}")
    got = got.reshape(expected.shape)
    if expected.dtype.kind != "f":
        return Difference(name, float(np.mean(got != expected)) if got.size else 0, _TIPPED_SHARE * tolerance)
    if not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return Difference(name, 0, tolerance, Flaw.NOT_FINITE.value)
    gap, peak = np.abs(got.astype(np.float64) - expected).max(initial=0), float(np.abs(expected).max(initial=0))
    if gap and not peak:
        return Difference(name, 0, tolerance, f"reaches {gap:.1e} where the reference is all zeros")
    return Difference(name, float(gap / peak) if gap else 0, tolerance)
