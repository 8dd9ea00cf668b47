"""Choose detections from decoded boxes and their scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.errors import NodeError
from uffmig.limits import check_table
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, slice_axes, transpose, unsqueeze
from uffmig.lowering.ops.plugins import PLUGIN_DOMAIN
from uffmig.lowering.ssd.decoding import halves
from uffmig.lowering.suppression import (
    LOWEST,
    areas,
    corners,
    exceeds,
    keep_greedily,
    plus,
    shared_sides,
    stable_top_k,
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


def select(b: Builder, boxes: Tensor, scores: Tensor, rules: Rules) -> Tensor:
    """From boxes [N, P, 1 or K, 4] and scores [N, P, K], rows [N, kept, 6] of class + 1, score and box.

    Unused rows are all zero.
    """
    batch, priors, classes = scores.shape
    check_table(priors, classes)
    # Unused places score 0. Where a detection can score as little, all of the plugin's must be there to rank with it.
    fillers_compete = rules.score_threshold < 0
    labels = [label for label in range(classes) if label != rules.background or fillers_compete]
    if not labels:
        raise NodeError("its only class is the background. Set backgroundLabelId=-1 in the plugin map.")
    limits = [[-LOWEST if label == rules.background else max(rules.score_threshold, LOWEST)] for label in labels]
    threshold, zero = b.const(limits, np.float32), b.const(0, np.float32)
    scores = transpose(b, b.op("Gather", scores, b.ints(labels), axis=2), [0, 2, 1])
    passing = b.op("Where", b.op("Greater", scores, threshold), scores, b.const(LOWEST, np.float32))
    best, indices = stable_top_k(b, passing, rules.candidates)
    if boxes.shape[2] == 1:
        in_a_row = reshape(b, indices, [batch, len(labels) * indices.shape[2]])
        boxes = reshape(b, take_rows(b, reshape(b, boxes, [batch, priors, 4]), in_a_row), [*indices.shape, 4])
    else:
        boxes = take_rows(b, transpose(b, b.op("Gather", boxes, b.ints(labels), axis=2), [0, 2, 1, 3]), indices)
    keep = unsqueeze(b, keep_greedily(b, _too_close(b, boxes, rules), b.op("Greater", best, threshold)), [3])

    numbers = b.op("Where", keep, b.const(np.reshape(labels, (-1, 1, 1)) + 1, np.float32), zero)
    rest = b.op("Where", keep, b.op("Concat", unsqueeze(b, best, [3]), boxes, axis=3), zero)
    rows = b.op("Concat", numbers, rest, axis=3)
    if fillers_compete:
        rows = _filled(b, rows, rules.candidates)
    if rules.kept_per_class is not None and rules.kept_per_class < min(rules.kept, rows.shape[2]):
        rows = _best_rows(b, rows, rules.kept_per_class)
    rows = reshape(b, rows, [batch, len(labels) * rows.shape[2], 6])
    if rules.drops_outside:
        rows = b.op("Where", unsqueeze(b, is_in_view(b, columns(b, rows, 2, 6)), [2]), rows, zero)
    return _best_rows(b, _filled(b, rows, rules.kept), rules.kept)


def select_by_plugin(b: Builder, boxes: Tensor, scores: Tensor, rules: Rules) -> Tensor:
    """As `select`, by EfficientNMS_TRT."""
    if rules.area_extra:
        raise NodeError("EfficientNMS_TRT cannot count end pixels, as isNormalized=0 asks. Use --nms exact.")
    b.note(
        "EfficientNMS_TRT limits candidates and breaks ties in its own way, so weak detections can differ. "
        "It needs a TensorRT that has this plugin, which TensorRT-RTX does not."
    )
    batch, priors, _ = scores.shape
    if boxes.shape[2] == 1:
        boxes = reshape(b, boxes, [batch, priors, 4])
    kinds = [(np.int32, [1]), (np.float32, [rules.kept, 4]), (np.float32, [rules.kept]), (np.int32, [rules.kept])]
    results = [b.tensor(dtype, [batch, *shape], f"{b.scope}/EfficientNMS") for dtype, shape in kinds]
    fields: dict[str, int | float | str] = {
        "plugin_version": "1",
        "background_class": rules.background,
        "score_threshold": float(rules.score_threshold),
        "iou_threshold": float(rules.iou_threshold),
        "max_output_boxes": rules.kept,
        "score_activation": 0,
        "box_coding": 0,
    }
    given, made = [boxes.value, scores.value], [x.value for x in results]
    b.nodes.append(ir.node("EfficientNMS_TRT", given, fields, domain=PLUGIN_DOMAIN, outputs=made))
    count, boxes, scores, labels = results
    numbers = plus(b, cast(b, labels, np.float32), 1)
    rows = b.op("Concat", unsqueeze(b, numbers, [2]), unsqueeze(b, scores, [2]), boxes, axis=2)
    is_used = b.op("Less", b.const(np.arange(rules.kept), np.int32), count)
    return b.op("Where", unsqueeze(b, is_used, [2]), rows, b.const(0, np.float32))


def columns(b: Builder, rows: Tensor, start: int, end: int) -> Tensor:
    return slice_axes(b, rows, {rows.rank - 1: (start, end, 1)})


def clipped(b: Builder, x: Tensor) -> Tensor:
    return b.op("Clip", x, b.const(0, np.float32), b.const(1, np.float32))


def is_in_view(b: Builder, boxes: Tensor) -> Tensor:
    """Whether any of a box's area lies inside the image."""
    return b.op("Greater", areas(b, *corners(b, clipped(b, boxes)), 0), b.const(0, np.float32))


def _filled(b: Builder, rows: Tensor, count: int) -> Tensor:
    if (missing := count - rows.shape[-2]) <= 0:
        return rows
    amounts = b.ints([*[0] * (2 * rows.rank - 2), missing, 0])
    return b.op("Pad", rows, amounts, shape=[*rows.shape[:-2], count, rows.shape[-1]], mode="constant")


def _best_rows(b: Builder, rows: Tensor, count: int) -> Tensor:
    return take_rows(b, rows, stable_top_k(b, b.op("Gather", rows, b.ints(1), axis=rows.rank - 1), count)[1])


def _too_close(b: Builder, boxes: Tensor, rules: Rules) -> Tensor:
    ends = halves(b, boxes)
    near, far = corners(b, b.op("Concat", b.op("Min", *ends), b.op("Max", *ends), axis=boxes.rank - 1))
    sides = shared_sides(b, near, far)
    # The plugins take boxes that are apart to meet in a point, which has an area if end pixels count.
    zero = b.const(0, np.float32)
    apart = b.op("Less", b.op("Min", *sides), zero)
    shared = b.op("Mul", *(plus(b, b.op("Where", apart, zero, side), rules.overlap_extra) for side in sides))
    return exceeds(b, shared, areas(b, near, far, rules.area_extra), rules.iou_threshold)
