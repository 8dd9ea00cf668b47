"""Compare detections as detections. Two close scores can swap rows, so equal tensors are too much to ask."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.graph import Array
from uffmig.runtimes.base import Results
from uffmig.verification.judging import Flaw

_SAME_OBJECT = 0.5  # IoU
# Rounding can tip a near tie in score or overlap, and with it the fate of a box: this share may differ.
_TIPPED_SHARE = 0.01


@dataclass(frozen=True)
class Tally:
    matched: int
    missed: int
    extra: int
    shifted: int
    error: float  # the largest, in a score or a corner, among the pairs
    excused: int = 0

    @property
    def passes(self) -> bool:
        return self.missed + self.extra + self.shifted <= _TIPPED_SHARE * self.matched

    def __str__(self) -> str:
        excused = f" ({self.excused} more differ, as the two suppressions' rules do)" if self.excused else ""
        counts = f"{self.matched} detections agree, {self.missed} missed, {self.extra} extra, {self.shifted} shifted"
        return f"{counts}{excused}, largest error {self.error:.1e}"


@dataclass(frozen=True)
class Detector:
    """A model whose outputs are those of NMS_TRT, or the four of BatchedNMS_TRT.

    A reference that is TensorFlow adds a third array to the former: for each item and class, the score
    up to which one side's thresholds or limit on candidates hide what the other side finds.
    """

    is_batched_nms: bool
    # Set where TensorFlow clips boxes before suppression and the model afterwards: the IoU threshold.
    clipping_differs_at: float | None = None

    def read(self, results: Results) -> list[Array]:
        """Each item's rows of class, score and box."""
        if self.is_batched_nms:
            counts, boxes, scores, classes = results
            rows = np.concatenate([classes[..., None], scores[..., None], boxes], -1)
        else:
            rows, counts = results[0][:, 0, :, 1:], results[1]
        return [item[:count] for item, count in zip(rows, counts.ravel(), strict=True)]

    def flaw_of(self, runs: Sequence[Results], tolerance: float) -> Flaw | None:
        items = [item for results in runs for item in self.read(results)]
        if not any(map(len, items)):
            return Flaw.NO_DETECTIONS
        if not all(np.isfinite(item).all() for item in items):
            return Flaw.NOT_FINITE
        is_flat = all(item.shape == items[0].shape and np.allclose(item, items[0], 0, tolerance) for item in items)
        return Flaw.FLAT if is_flat else None

    def tally(self, got: Sequence[Results], expected: Sequence[Results], tolerance: float) -> Tally:
        counts, errors = Counter[str](), [0.0]
        for run, reference in zip(got, expected, strict=True):
            room = [results[1].shape[1] if self.is_batched_nms else results[0].shape[2] for results in (run, reference)]
            for at, sides in enumerate(zip(self.read(run), self.read(reference), strict=True)):
                equal, *left = _match(sides[0], sides[1], tolerance, np.inf)
                # A full list says nothing of what scores below its last row.
                ends = [rows[:, 1].min() for rows, size in zip(sides, room, strict=True) if len(rows) == size]
                if equal and ends:
                    left = [rows[~(rows[:, 1] <= max(ends) + tolerance)] for rows in left]
                if len(reference) == 3:
                    excused = [[self._is_excused(row, sides, reference[2][at], tolerance) for row in x] for x in left]
                    counts["excused"] += sum(map(sum, excused))
                    left = [rows[~np.array(marks, bool)] for rows, marks in zip(left, excused, strict=True)]
                shifted, extra, missed = _match(left[0], left[1], tolerance, _SAME_OBJECT)
                counts.update(matched=len(equal), missed=len(missed), extra=len(extra), shifted=len(shifted))
                errors += [*equal, *shifted]
        return Tally(**counts, error=max(errors))

    def _is_excused(self, row: Array, sides: Sequence[Array], floors: Array, tolerance: float) -> bool:
        if 0 <= row[0] < len(floors) and row[1] <= floors[int(row[0])] + tolerance:
            return True
        if (row[4:] <= row[2:4]).any():  # it lies outside the image: the plugin keeps such a box, TensorFlow does not
            return True
        if self.clipping_differs_at is None:
            return False
        rivals = np.concatenate(sides)
        rivals = rivals[(rivals[:, 0] == row[0]) & (rivals[:, 1] > row[1] - tolerance)]
        at_the_edge = rivals[((rivals[:, 2:] <= 0) | (rivals[:, 2:] >= 1)).any(1)]
        return bool((_overlaps(row[2:], at_the_edge[:, 2:]) > self.clipping_differs_at).any())


def _match(mine: Array, theirs: Array, tolerance: float, overlap: float) -> tuple[list[float], Array, Array]:
    """Pair rows of one class that are equal or overlap, nearest first. Returns the errors, and each side's rest."""
    scale = np.array([1, *[max(1.0, float(np.abs(theirs[:, 2:]).max(initial=0)))] * 4])
    pairs = []
    for at, row in enumerate(mine):
        gaps = (np.abs(theirs[:, 1:] - row[1:]) / scale).max(1)
        is_near = (gaps <= tolerance) | (_overlaps(row[2:], theirs[:, 2:]) >= overlap)
        pairs += [(float(gaps[other]), at, other) for other in np.flatnonzero(is_near & (theirs[:, 0] == row[0]))]
    errors, free = [], (np.ones(len(mine), bool), np.ones(len(theirs), bool))
    for gap, at, other in sorted(pairs):
        if free[0][at] and free[1][other]:
            free[0][at] = free[1][other] = False
            errors.append(gap)
    return errors, mine[free[0]], theirs[free[1]]


def _overlaps(box: Array, others: Array) -> Array:
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return np.asarray(shared / np.maximum(union, np.finfo(np.float32).tiny))
