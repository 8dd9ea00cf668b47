"""Where the range of the inputs was guessed, look in the other usual ones for a fault that the guess does not reach.

A network that was not made for a range amplifies rounding there, overflows, and ranks by exact ties. So only a gross
difference counts: one of ten tolerances on average, in most runs.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from uffmig.comparison.channels import own_scales
from uffmig.comparison.detections import Detector
from uffmig.comparison.differences import HALF_TOLERANCE, TOLERANCE, Flaw, flaw_of, without_masks
from uffmig.core.tensors import Array, Results
from uffmig.runtimes.samples import Samples

_GROSS = 10  # tolerances
_GROSS_SHARE = 0.25  # of integers, or of detections
_SMALL_INPUTS = 2.5
_OUTLIERS = 0.01  # the share of the largest differences that is left out, as near a pole of a division
_SHUT = 2.0**-20  # behind a saturated gate, one runtime leaves a trace where another gives 0
_DISTINCT_SHARE = 0.9  # of scores. With more ties, their order decides what is detected


def suits_other_ranges(tolerance: float) -> bool:
    """INT8 is calibrated for one range."""
    return tolerance <= HALF_TOLERANCE


def parting(samples: Samples, option: str) -> str:
    return (
        f"It differs on {samples.description}, which many networks get. "
        f"If yours never does, say what it gets with {option}"
    )


def ranges_remark(count: int) -> str:
    ranges = "range" if count == 1 else "ranges"
    return f", and in {count} other {ranges}" if count else ""


def outputs_part(got: Sequence[Results], expected: Sequence[Results], tolerance: float) -> bool:
    outputs = list(zip(zip(*got, strict=True), zip(*expected, strict=True), strict=True))
    floats = [(mine, theirs) for mine, theirs in outputs if theirs[0].dtype.kind == "f"]
    if not floats:  # beside floats, integers are ranks of them, which add nothing but ties
        return any(statistics.median_low(map(_share_unequal, *pair)) > _GROSS_SHARE for pair in outputs)
    flaws = [(flaw_of(mine, tolerance), flaw_of(theirs, tolerance)) for mine, theirs in floats]
    if any(theirs is Flaw.NOT_FINITE or mine is theirs is Flaw.SATURATED for mine, theirs in flaws):
        return False
    if any(mine is Flaw.NOT_FINITE for mine, _ in flaws):
        return tolerance <= TOLERANCE  # FP16 may overflow
    return any(_usual_error(mine, theirs) > _GROSS * tolerance for mine, theirs in floats)


def detections_part(
    detector: Detector, got: Sequence[Results], expected: Sequence[Results], samples: Samples, tolerance: float
) -> bool:
    """Each range shows only a few of a detector's anchors, so small inputs, which amplify nothing, count in full."""
    sides = [detector.items(got), detector.items(expected)]
    if not all(np.isfinite(item).all() for side in sides for item in side) or all(map(_has_ties, sides)):
        return False
    if samples.span[1] <= _SMALL_INPUTS:
        return not detector.tally(got, expected, tolerance, ties=1).passes
    shares = []
    for mine, theirs in zip(got, expected, strict=True):
        tally = detector.tally([mine], [theirs], _GROSS * tolerance, ties=math.inf)
        shares.append(tally.faults / max(tally.faults + tally.matched, 1))
    return statistics.median_low(shares) > _GROSS_SHARE


def _has_ties(items: Sequence[Array]) -> bool:
    return any(len(np.unique(rows[:, 1])) < _DISTINCT_SHARE * len(rows) for rows in items)


def _share_unequal(got: Array, expected: Array) -> float:
    if got.size != expected.size:
        return abs(got.size - expected.size) / max(got.size, expected.size)
    return int(np.count_nonzero(got.ravel() != expected.ravel())) / max(got.size, 1)


def _usual_error(got: Sequence[Array], expected: Sequence[Array]) -> float:
    """The mean difference as a fraction of the mean magnitude, with each channel on its own scale."""
    if any(mine.size != theirs.size or not mine.size for mine, theirs in zip(got, expected, strict=True)):
        return 0  # the data decide on its size, and the rows no longer pair
    got = [mine.reshape(theirs.shape).astype(np.float64) for mine, theirs in zip(got, expected, strict=True)]
    got, expected = without_masks(got, expected)
    if all(np.median(np.abs(run)) < _SHUT for run in expected):
        got, expected = ([np.where(np.abs(run) < _SHUT, 0, run) for run in side] for side in (got, expected))
    scales = own_scales(expected)
    if not scales.all():
        return math.inf if all(run.any() for run in got) else 0
    errors = []
    for mine, theirs in zip(got, expected, strict=True):
        gaps = np.abs(mine - theirs) / scales
        usual = gaps <= np.quantile(gaps, 1 - _OUTLIERS, method="higher")
        size = (np.maximum(np.abs(mine), np.abs(theirs)) / scales)[usual].sum()
        errors.append(float(gaps[usual].sum() / size) if size else 0)
    return statistics.median_low(errors)
