"""Compare detections as detections. Two close scores can swap rows, so equal tensors are too much to ask."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uffmig.comparison.differences import Flaw
from uffmig.comparison.images import Pictures, worth_drawing
from uffmig.core.measurements import Drawing
from uffmig.core.results import Binding
from uffmig.core.tensors import Array, Results
from uffmig.runtimes.engine import as_declared

_SAME_OBJECT = 0.5  # IoU
# Rounding can tip a near tie in score or overlap, and with it the fate of a box. More than this share is no chance.
_TIPPED_SHARE = 0.02
_LEAST_IOU = 0.2  # that a suppression is set to
_OVERLAP_SLACK = 10  # tolerances: the IoU of small boxes magnifies the error in their corners
FLOORS = "score_floors"  # the third array of TensorFlow's detections: see `Detector`
_ROW = 7
_COUNT = Binding(name="count", dtype="int32", shape=None)
_IMAGES_DRAWN, _BOXES_DRAWN = 12, 10


@dataclass(frozen=True)
class Tally:
    matched: int
    missed: int
    extra: int
    shifted: int
    error: float  # the largest, in a score or a corner, among the pairs
    tipped: int = 0
    excused: int = 0
    settings: tuple[str, ...] = ()  # in which the two sides differ

    @property
    def faults(self) -> int:
        return self.missed + self.extra + self.shifted

    @property
    def passes(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        text = f"{self.matched} detections agree, {self.missed} missed, {self.extra} extra, {self.shifted} shifted"
        if self.tipped:
            text += f", {self.tipped} differ at a near tie"
        if self.excused:
            text += f", {self.excused} differ as the two suppressions' rules do"
        if self.settings and (self.excused or self.faults):
            text += f" ({'; '.join(self.settings)})"
        return f"{text}, largest error {self.error:.1e}"


@dataclass(frozen=True)
class Detector:
    """A model whose outputs are those of NMS_TRT, or the four of BatchedNMS_TRT or CombinedNonMaxSuppression.

    A side that is TensorFlow adds a third array to the former: for each item and class, the score
    up to which one side's thresholds or limit on candidates hide what the other side finds.
    """

    is_batched_nms: bool
    score_threshold: float
    iou_threshold: float
    clips_later: bool = False  # than TensorFlow, which in older exports clips boxes before suppression
    settings: tuple[str, ...] = ()  # in which its suppression differs from TensorFlow's
    has_classes_first: bool = False  # before the scores, as in a signature's alphabetical order

    def read(self, results: Results) -> list[Array]:
        """Each item's rows of class, score and box."""
        if self.is_batched_nms:
            counts, boxes, scores, classes = count_first(results)
            if self.has_classes_first:
                scores, classes = classes, scores
            rows = np.concatenate([classes[..., None], scores[..., None], boxes], -1)
        else:
            rows, counts = results[0][:, 0, :, 1:], results[1]
        return [item[:count] for item, count in zip(rows, counts.ravel(), strict=True)]

    def items(self, runs: Sequence[Results]) -> list[Array]:
        return [item for results in runs for item in self.read(results)]

    def flaw_of(self, runs: Sequence[Results], tolerance: float) -> Flaw | None:
        items = self.items(runs)
        if not any(map(len, items)):
            return Flaw.NO_DETECTIONS
        if not all(np.isfinite(item).all() for item in items):
            return Flaw.NOT_FINITE
        is_flat = all(item.shape == items[0].shape and np.allclose(item, items[0], 0, tolerance) for item in items)
        return Flaw.FLAT if is_flat else None

    def tally(self, got: Sequence[Results], expected: Sequence[Results], tolerance: float, *, ties: float = 0) -> Tally:
        """Near ties may explain a small share of the detections, or `ties` of them if that is more."""
        tally = self._tally(got, expected, tolerance, ties=True)
        if not tally.passes and math.isnan(self.iou_threshold):
            tally = self._with_seen_thresholds(got, expected)._tally(got, expected, tolerance, ties=True)
        is_chance = tally.tipped <= max(_TIPPED_SHARE * tally.matched, ties)
        return tally if is_chance else self._tally(got, expected, tolerance, ties=False)

    def why_none_is_common(self, tally: Tally) -> str:
        return (
            f"has no detection that is common to both: the two suppressions' rules exclude each of the "
            f"{tally.excused}. Check the model's score threshold of {self.score_threshold:g}, or try --images"
        )

    def _with_seen_thresholds(self, *sides: Sequence[Results]) -> Detector:
        """Many detections show the thresholds: by the lowest score, and by the largest overlap that both sides keep."""
        items = list(map(self.items, sides))
        lowest = max(min(float(item[:, 1].min(initial=np.inf)) for item in side) for side in items)
        widest = min(max(map(self._widest_overlap, side)) for side in items)
        return replace(self, score_threshold=lowest, iou_threshold=widest if widest >= _LEAST_IOU else math.nan)

    def _widest_overlap(self, rows: Array) -> float:
        """Of boxes of one class. Those at the edge may have been clipped since they were suppressed."""
        rows = rows[~np.isin(rows[:, 2:], (0, 1)).any(1)]
        widest = 0.0
        for at, row in enumerate(rows):
            rivals = rows[:at][rows[:at, 0] == row[0]]
            widest = max(widest, float(_overlaps(row[2:], rivals[:, 2:]).max(initial=0)))
        return widest

    def _tally(self, got: Sequence[Results], expected: Sequence[Results], tolerance: float, *, ties: bool) -> Tally:
        counts, errors = Counter[str](), [0.0]
        room = [self._room(side[0]) for side in (got, expected)]
        has_floors = [len(side[0]) == 3 for side in (got, expected)]
        for run, reference in zip(got, expected, strict=True):
            for at, sides in enumerate(zip(self.read(run), self.read(reference), strict=True)):
                equal, *left = _match(sides[0], sides[1], tolerance, np.inf)
                # A full list says nothing of what scores below its last row. If it has less room, that is a loss,
                # unless it is TensorFlow's: a model may keep more than its graph did.
                for own, other in ((0, 1), (1, 0)):
                    if equal and len(sides[own]) == room[own] and (room[own] >= room[other] or has_floors[own]):
                        left[other] = left[other][~(left[other][:, 1] <= sides[own][:, 1].min() + tolerance)]
                floors = next((side[2][at] for side in (reference, run) if len(side) == 3), None)
                causes = self._causes(left, np.concatenate(sides), floors, tolerance, ties)
                counts.update(filter(None, causes))
                unexplained = np.split(np.array([cause is None for cause in causes], bool), [len(left[0])])
                left = [rows[marks] for rows, marks in zip(left, unexplained, strict=True)]
                shifted, extra, missed = _match(left[0], left[1], tolerance, _SAME_OBJECT)
                counts.update(matched=len(equal), missed=len(missed), extra=len(extra), shifted=len(shifted))
                errors += [*equal, *shifted]
        settings = self.settings
        if room[0] != room[1]:
            settings = (f"it has room for {room[0]} detections, and the reference for {room[1]}", *settings)
        return Tally(**counts, error=max(errors), settings=settings)

    def _room(self, results: Results) -> int:
        if self.is_batched_nms:
            return int(count_first(results)[1].shape[1])
        return int(results[0].shape[2])

    def _causes(
        self, left: Sequence[Array], rivals: Array, floors: Array | None, tolerance: float, ties: bool
    ) -> list[str | None]:
        """For each row that only one side has: "excused", "tipped", or None if it is a fault."""
        rows = np.concatenate(left)
        causes: list[str | None] = [None] * len(rows)
        for at in np.argsort(-rows[:, 1]):
            row = rows[at]
            ahead = rivals[(rivals[:, 0] == row[0]) & (rivals[:, 1] >= row[1] - tolerance)]
            overlaps = _overlaps(row[2:], ahead[:, 2:])
            close = ahead[overlaps > self.iou_threshold]
            # A box that one side lacks also decides on those that it would suppress.
            rules_on = (rows[:, 0] == row[0]) & (_overlaps(row[2:], rows[:, 2:]) > self.iou_threshold)
            if floors is not None and self._differs_by_rule(row, ahead[overlaps > 0], floors, tolerance):
                causes[at] = "excused"
            elif ties and (
                abs(row[1] - self.score_threshold) <= tolerance
                or (abs(overlaps - self.iou_threshold) <= _OVERLAP_SLACK * tolerance).any()
                or (abs(close[:, 1] - row[1]) <= tolerance).sum() > (close == row).all(1).sum()
            ):
                causes[at] = "tipped"
            else:
                causes[at] = next(filter(None, (causes[other] for other in np.flatnonzero(rules_on))), None)
        return causes

    def _differs_by_rule(self, row: Array, touching: Array, floors: Array, tolerance: float) -> bool:
        is_hidden = 0 <= row[0] < len(floors) and row[1] <= floors[int(row[0])] + tolerance
        is_outside = (row[4:] <= row[2:4]).any()  # the plugin keeps such a box, and TensorFlow does not
        # Clipping changes how much two boxes overlap, so it takes a better one of which either is at the edge.
        better = touching[touching[:, 1] > row[1], 2:]
        corners = np.append(better, row[2:])
        is_clipped = self.clips_later and len(better) and ((corners <= 0) | (corners >= 1)).any()
        return bool(is_hidden or is_outside or is_clipped)


def count_first(results: Results) -> Results:
    """The count, the boxes and then the rest, as BatchedNMS_TRT gives them. TensorFlow's op gives the count last."""
    return sorted(results, key=lambda array: (array.dtype.kind != "i", -array.ndim))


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


def as_detections(results: Results) -> Results | None:
    """The outputs of NMS_TRT or BatchedNMS_TRT as `Detector` reads them, or None if these are not such.

    An engine or a recording does not say that it is a detector.
    """
    if len(results) == 2:
        rows, counts = sorted(results, key=lambda array: -array.size)
        if rows.ndim < 3 or rows.shape[-1] != _ROW or counts.size * math.prod(rows.shape[-2:]) != rows.size:
            return None
        if counts.dtype.kind == "f":  # old engines declare it so, and write an int32 into it
            counts = as_declared(counts, _COUNT)
        room = rows.shape[-2]
        is_count = ((counts >= 0) & (counts <= room)).all() and _is_whole(counts)
        has_ids = _is_whole(rows[..., :2])  # of the item and of the class
        return [rows.reshape(counts.size, 1, room, _ROW), counts.astype(np.int32)] if is_count and has_ids else None
    if len(results) == 4 and [array.dtype.kind for array in results] == [*"fffi"]:
        counts, boxes, *columns = count_first(results)
        scores, classes = sorted(columns, key=_is_whole)
        if _is_whole(classes):  # those of CombinedNonMaxSuppression
            results = [counts, boxes, scores, classes]
    if len(results) == 4 and results[0].dtype.kind == "i" and results[0].size:
        counts, boxes, scores, classes = results
        if boxes.shape[-1:] == (4,) and boxes.size == 4 * scores.size == 4 * classes.size and len(boxes) == counts.size:
            return [counts, boxes.reshape(counts.size, -1, 4), *(a.reshape(counts.size, -1) for a in (scores, classes))]
    return None


def _is_whole(array: np.ndarray) -> bool:
    return bool((array == np.floor(array)).all())


def unknown_detector(results: Results) -> Detector:
    """Its thresholds are then read off its detections."""
    return Detector(len(results) == 4, math.nan, math.nan)


def drawings_of(
    pictures: Pictures, reference: str, expected: Sequence[Results], subject: str, found: Sequence[Results]
) -> list[Drawing]:
    """The results are those of NMS_TRT, and their first runs are the images, one by one."""

    def best(results: Results) -> tuple[tuple[float, ...], ...]:
        rows = worth_drawing(unknown_detector(results).read(results)[0])
        return tuple(map(tuple, rows[np.argsort(-rows[:, 1])][:_BOXES_DRAWN].astype(float).round(4).tolist()))

    return [
        Drawing(image=path, reference=reference, expected=best(theirs), subject=subject, found=best(mine))
        for path, theirs, mine in zip(pictures.paths[:_IMAGES_DRAWN], expected, found, strict=False)
    ]
