"""What the judge measures of one tensor: how far it is from another, and whether it responds to the input."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.comparison.channels import masks_in, own_scales, unequal_channels
from uffmig.core.tensors import Array
from uffmig.core.tolerances import TOLERANCES

TOLERANCE, HALF_TOLERANCE = TOLERANCES["fp32"], TOLERANCES["fp16"]
# Rounding can tip a near tie in ArgMax, TopK or a comparison. This share of integer elements may differ, per tolerance.
_TIPPED_SHARE = 0.5
# A model that ignores its input passes for one that moves by two tolerances. Ten are asked for, where there is room.
_RESPONSE, _LEAST_RESPONSE, _AMPLE_RESPONSE = 10, 2, 0.1
# A small channel may share the rounding of the large ones: this many times their error, or at least their last bit.
_NOISE_MARGIN, _LAST_BIT = 4, 2.0**-23
# If it shows its scale, that excuses no more than this share of it, or this many tolerances if that is more.
_NOISE_SHARE, _NOISE_TOLERANCES = 0.02, 2
_NEAR_OCTAVES = 2  # what channels only this much larger suffer is excused in full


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

    @property
    def doubt(self) -> str:
        return f"{self.value}, so agreeing proves nothing"


@dataclass(frozen=True)
class Difference:
    """`error` is a fraction of the output's peak, or of the scale of the `channel` that is named."""

    output: str
    error: float
    allowed: float
    fault: str | None = None
    run: int = 0
    channel: str = ""

    @property
    def passes(self) -> bool:
        return self.fault is None and self.error <= self.allowed

    @property
    def badness(self) -> tuple[bool, float]:
        return self.fault is not None, self.error / self.allowed

    @property
    def place(self) -> str:
        return f"{self.output}{self.channel}"


def flaw_of(runs: Sequence[Array], tolerance: float) -> Flaw | None:
    """What keeps one output's values over several runs from being evidence."""
    if any(run.size == 0 for run in runs):
        return Flaw.EMPTY
    if runs[0].dtype.kind == "f":
        runs = _cleared(runs, masks_in(runs))
    if not all(np.isfinite(run).all() for run in runs):
        return Flaw.NOT_FINITE
    stacked = np.stack([run for run in runs if run.shape == runs[0].shape]).astype(np.float64)
    spreads, peak = np.ptp(stacked, axis=0), np.abs(stacked).max()
    if runs[0].dtype.kind != "f":
        return None if spreads.any() else Flaw.ONE_ANSWER
    at_limits = (np.minimum(abs(stacked), abs(abs(stacked) - 1)) <= min(tolerance, HALF_TOLERANCE)).all()
    if at_limits and peak > 0.5:
        return Flaw.SATURATED
    if spreads.max() > max(min(_RESPONSE * tolerance, _AMPLE_RESPONSE), _LEAST_RESPONSE * tolerance) * peak:
        return None
    of_a_channel = max(_AMPLE_RESPONSE, _LEAST_RESPONSE * _noise_share(tolerance))
    return None if (spreads > of_a_channel * own_scales(runs)).any() else Flaw.FLAT


def difference(name: str, got: Array, expected: Array, tolerance: float) -> Difference:
    return difference_over(name, [got], [expected], tolerance)


def difference_over(name: str, got: Sequence[Array], expected: Sequence[Array], tolerance: float) -> Difference:
    """The worst of one output over several runs: first as a whole, and then channel by channel."""
    for run, (mine, theirs) in enumerate(zip(got, expected, strict=True)):
        if np.squeeze(mine).shape != np.squeeze(theirs).shape:
            return Difference(name, 0, tolerance, f"has shape {list(mine.shape)}, not {list(theirs.shape)}", run)
    got = [mine.reshape(theirs.shape) for mine, theirs in zip(got, expected, strict=True)]
    if expected[0].dtype.kind != "f":
        shares = [np.count_nonzero(a != b) / max(b.size, 1) for a, b in zip(got, expected, strict=True)]
        return Difference(name, float(max(shares)), _TIPPED_SHARE * tolerance, run=int(np.argmax(shares)))
    found = []
    for run, (mine, theirs, marks) in enumerate(zip(got, expected, masks_in(expected), strict=True)):
        moved = marks & (mine != theirs)
        if moved.any():
            found.append(_as_a_whole(name, mine[moved], theirs[moved], tolerance, run))
    got, expected = without_masks(got, expected)
    found += [_as_a_whole(name, *pair, tolerance, run) for run, pair in enumerate(zip(got, expected, strict=True))]
    whole = _worst(found)
    if not (whole.passes and whole.error):
        return whole
    return _worst([whole, *_by_channel(name, got, expected, tolerance)])


def distance_between(first: Array, second: Array) -> float:
    """For two of which neither is the reference: a fraction of the higher peak, whatever their shapes."""
    if first.size != second.size:
        return math.inf
    first, second = (np.nan_to_num(array.ravel().astype(np.float32)).astype(float) for array in (first, second))
    peak = max(np.abs(first).max(initial=0), np.abs(second).max(initial=0))
    return float(np.abs(first - second).max() / peak) if peak else 0.0


def without_masks(got: Sequence[Array], expected: Sequence[Array]) -> tuple[Sequence[Array], Sequence[Array]]:
    """Both with zeros where the reference has a mask."""
    masks = masks_in(expected)
    return _cleared(got, masks), _cleared(expected, masks)


def _cleared(runs: Sequence[Array], masks: Sequence[Array]) -> list[Array]:
    return [np.where(marks, 0, run) if marks.any() else run for run, marks in zip(runs, masks, strict=True)]


def _as_a_whole(name: str, got: Array, expected: Array, tolerance: float, run: int) -> Difference:
    if not (np.isfinite(got).all() and np.isfinite(expected).all()):
        return Difference(name, 0, tolerance, Flaw.NOT_FINITE.value, run)
    gap, peak = np.abs(got.astype(np.float64) - expected).max(initial=0), float(np.abs(expected).max(initial=0))
    if gap and not peak:
        return Difference(name, 0, tolerance, f"reaches {gap:.1e} where the reference is all zeros", run)
    return Difference(name, float(gap / peak) if gap else 0, tolerance, run=run)


def _by_channel(name: str, got: Sequence[Array], expected: Sequence[Array], tolerance: float) -> Iterator[Difference]:
    """For each axis, the channel that is furthest past what it is allowed, if one is."""
    gaps = [mine.astype(np.float64) - theirs for mine, theirs in zip(got, expected, strict=True)]
    for channels in unequal_channels(expected):
        by_run = channels.largest(gaps)
        errors = by_run.max(0)
        noise = _NOISE_MARGIN * np.maximum(channels.largest_above(errors), _LAST_BIT * channels.peaks.max())
        noise = np.where(channels.shows_scale, np.minimum(noise, _noise_share(tolerance) * channels.scales), noise)
        nearby = _NOISE_MARGIN * channels.largest_above(errors, _NEAR_OCTAVES)
        allowed = np.max([tolerance * channels.scales, noise, nearby], 0)
        at = int((errors / allowed).argmax())
        if errors[at] > allowed[at]:
            run, scale = int(by_run[:, at].argmax()), max(channels.scales[at], errors[at])
            index = [":"] * expected[run].ndim
            index[channels.axis] = str(at)
            channel = f"[{', '.join(index)}]"
            yield Difference(name, float(errors[at] / scale), float(allowed[at] / scale), None, run, channel)


def _noise_share(tolerance: float) -> float:
    return max(_NOISE_SHARE, _NOISE_TOLERANCES * tolerance)


def _worst(differences: Sequence[Difference]) -> Difference:
    return max(differences, key=lambda found: found.badness)
