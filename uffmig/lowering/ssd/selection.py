"""Choose detections from decoded boxes and their scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.lowering.boxes import clipped, corners, ordered
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, floats, pad_to, pick, reshape, transpose, unsqueeze
from uffmig.lowering.suppression import (
    LOWEST,
    exceeds,
    keep_greedily,
    own_sides,
    plus,
    shared_sides,
    stable_top_k,
    take,
    take_rows,
)
from uffmig.lowering.tensor import Tensor


@dataclass(frozen=True, kw_only=True)
class Rules:
    background: int
    score_threshold: float
    iou_threshold: float
    candidates: int  # of each class, that enter suppression
    kept: int
    area_extra: float = 0  # added to the sides of a box
    overlap_extra: float = 0  # added to the sides of an intersection
    # Only TensorFlow has these two.
    kept_per_class: int | None = None
    drops_outside: bool = False


class Detections(NamedTuple):
    """Class + 1 and score as [..., D], and boxes as [..., D, 4]. All are zero in unused places.

    They are joined last, since TensorRT 8.5 can write only the column of scores if joined rows are ranked by it.
    """

    numbers: Tensor
    scores: Tensor
    boxes: Tensor


def select(b: Builder, boxes: Tensor, scores: Tensor, rules: Rules, *, unrolled: bool) -> Detections:
    """From boxes [N, P, 1 or K, 4] and scores [N, P, K], `rules.kept` detections for each item, the best first."""
    batch, priors, classes = scores.shape
    check_table(priors, classes)
    # Unused places score 0. Where a detection can score as little, all of the plugin's must be there to rank with it.
    fillers_compete = rules.score_threshold < 0
    labels = [label for label in range(classes) if label != rules.background or fillers_compete]
    if not labels:
        raise NodeError("its only class is the background. Set backgroundLabelId=-1 in the plugin map.")
    limits = [[-LOWEST if label == rules.background else max(rules.score_threshold, LOWEST)] for label in labels]
    threshold = floats(b, limits)
    scores = transpose(b, pick(b, scores, labels), [0, 2, 1])
    passing = apply(b, "Where", b.op("Greater", scores, threshold), scores, LOWEST)
    best, indices = stable_top_k(b, passing, rules.candidates)
    if boxes.shape[2] == 1:
        in_a_row = reshape(b, indices, [batch, len(labels) * indices.shape[2]])
        boxes = reshape(b, take_rows(b, reshape(b, boxes, [batch, priors, 4]), in_a_row), [*indices.shape, 4])
    else:
        boxes = take_rows(b, transpose(b, b.op("Gather", boxes, b.ints(labels), axis=2), [0, 2, 1, 3]), indices)
    keep = keep_greedily(b, _too_close(b, boxes, rules), b.op("Greater", best, threshold), unrolled=unrolled)

    found = only(b, Detections(floats(b, np.reshape(labels, (-1, 1)) + 1), best, boxes), keep)
    if fillers_compete:
        found = _filled(b, found, rules.candidates)
    if rules.kept_per_class is not None and rules.kept_per_class < min(rules.kept, found.scores.shape[2]):
        found = _best(b, found, rules.kept_per_class)
    shape = [batch, len(labels) * found.scores.shape[2]]
    found = Detections(*(reshape(b, x, [*shape, *x.shape[3:]]) for x in found))
    if rules.drops_outside:
        found = only(b, found, is_in_view(b, found.boxes))
    return _best(b, _filled(b, found, rules.kept), rules.kept)


def is_in_view(b: Builder, boxes: Tensor) -> Tensor:
    """Whether any of a box's area lies inside the image."""
    return apply(b, "Greater", b.op("Mul", *own_sides(b, *corners(b, clipped(b, boxes)))), 0)


def only(b: Builder, found: Detections, is_used: Tensor) -> Detections:
    zero = floats(b, 0)
    return Detections(
        b.op("Where", is_used, found.numbers, zero),
        b.op("Where", is_used, found.scores, zero),
        b.op("Where", unsqueeze(b, is_used, [is_used.rank]), found.boxes, zero),
    )


def _filled(b: Builder, found: Detections, count: int) -> Detections:
    return Detections(*(pad_to(b, x, found.scores.rank - 1, count) for x in found))


def _best(b: Builder, found: Detections, count: int) -> Detections:
    scores, order = stable_top_k(b, found.scores, count)
    return Detections(take(b, found.numbers, order, order.rank - 1), scores, take_rows(b, found.boxes, order))


def _too_close(b: Builder, boxes: Tensor, rules: Rules) -> Tensor:
    near, far = corners(b, ordered(b, boxes))
    sides = shared_sides(b, near, far)
    # The plugins take boxes that are apart to meet in a point, which has an area if end pixels count.
    zero = floats(b, 0)
    apart = b.op("Less", b.op("Min", *sides), zero)
    shared = [plus(b, b.op("Where", apart, zero, side), rules.overlap_extra) for side in sides]
    return exceeds(b, shared, own_sides(b, near, far, rules.area_extra), rules.iou_threshold)
