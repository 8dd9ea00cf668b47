"""Recognise a detector by its outputs, since an engine or a recording does not say that it is one."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from uffmig.comparison.verification.detections import Detector, count_first
from uffmig.comparison.verification.images import DRAWN_FROM, Pictures
from uffmig.core.measurements import Drawing
from uffmig.core.tensors import Results

FLOORS = "score_floors"  # the third array of TensorFlow's detections: see `Detector`
_ROW = 7
_IMAGES_DRAWN, _BOXES_DRAWN = 12, 10


def as_detections(results: Results) -> Results | None:
    """The outputs of NMS_TRT or BatchedNMS_TRT as `Detector` reads them, or None if these are not such."""
    if len(results) == 2:
        rows, counts = sorted(results, key=lambda array: -array.size)
        if rows.ndim < 3 or rows.shape[-1] != _ROW or counts.size * math.prod(rows.shape[-2:]) != rows.size:
            return None
        # Old engines declare the count as float32, and write an int32 into it.
        is_mistyped = counts.dtype == np.float32 and (abs(counts) < np.finfo(np.float32).tiny).all()
        counts, room = counts.view(np.int32) if is_mistyped else counts, rows.shape[-2]
        is_count = ((counts >= 0) & (counts <= room) & (counts == np.floor(counts))).all()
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
        rows = unknown_detector(results).read(results)[0]
        rows = rows[np.isfinite(rows).all(1) & (rows[:, 1] >= DRAWN_FROM)]
        return tuple(map(tuple, rows[np.argsort(-rows[:, 1])][:_BOXES_DRAWN].astype(float).round(4).tolist()))

    return [
        Drawing(image=path, reference=reference, expected=best(theirs), subject=subject, found=best(mine))
        for path, theirs, mine in zip(pictures.paths[:_IMAGES_DRAWN], expected, found, strict=False)
    ]
