"""Plugins that turn the regions' class scores and offsets into final detections."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.lowering import suppression
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, slice_axes, squeeze, unsqueeze
from uffmig.lowering.rcnn.boxes import best_kept, decode_normalised, decode_pixels
from uffmig.lowering.rcnn.operands import apply, columns, flag, positive_int, positives, rows, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.suppression import stable_top_k, take_rows
from uffmig.lowering.tensor import Tensor


@lowers("DetectionLayer_TRT")
def detection_layer(b: Builder, node: ir.Node, offsets: Tensor, scores: Tensor, regions: Tensor) -> Tensor:
    """A region whose best class is the background is dropped."""
    return _detect(b, node, offsets, scores, regions, 0, lambda boxes, own: decode_normalised(b, node, boxes, own))


@lowers("GenerateDetection_TRT")
def generate_detection(b: Builder, node: ir.Node, offsets: Tensor, scores: Tensor, regions: Tensor) -> Tensor:
    """Each region takes its best class other than the background."""
    _, *image = positives(node, "image_size", 3)

    def decode(boxes: Tensor, own: Tensor) -> Tensor:
        return decode_pixels(b, boxes, apply(b, "Div", own, positives(node, "offset_divisors", 4)), image)

    return _detect(b, node, offsets, scores, regions, 1, decode)


def _detect(
    b: Builder,
    node: ir.Node,
    offsets: Tensor,
    scores: Tensor,
    regions: Tensor,
    first_class: int,
    decode: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Rows of (y1, x1, y2, x2, class, score)."""
    regions, classes = rows(b, regions, 4, "boxes"), positive_int(node, "num_classes")
    if classes < 2:
        raise NodeError(f"num_classes counts the background, so 1 detects nothing. Set {flag(node, 'num_classes')}.")
    batch, count, _ = regions.shape
    scores = slice_axes(b, rows(b, scores, classes, "scores", count), {2: (first_class, classes, 1)})
    offsets = reshape(b, rows(b, offsets, 4 * classes, "offsets", count), [batch, count, classes, 4])

    labels = apply(b, "Add", cast(b, b.op("ArgMax", scores, axis=2, keepdims=1), np.float32), first_class)
    boxes = decode(regions, squeeze(b, take_rows(b, offsets, cast(b, labels, np.int32)), [2]))
    best, order = stable_top_k(b, b.op("ReduceMax", scores, axes=[2], keepdims=0), count)
    found = take_rows(b, b.op("Concat", boxes, labels, axis=2), order)
    boxes, labels = columns(b, found, 0, 4), columns(b, found, 4, 5)

    is_confident = b.op(
        "And",
        apply(b, "GreaterOrEqual", best, setting(node, "score_threshold")),
        apply(b, "Greater", best, setting(node, "min_score")),
    )
    valid = b.op("And", is_confident, apply(b, "Greater", squeeze(b, labels, [2]), 0))
    kept = _suppress_per_class(b, boxes, labels, valid, setting(node, "iou_threshold"))
    # Classes travel raised by one, so that a row of zeros ends as the filler, of class -1.
    table = b.op("Concat", boxes, apply(b, "Add", labels, 1), unsqueeze(b, best, [2]), axis=2)
    return apply(b, "Sub", best_kept(b, table, kept, positive_int(node, "keep_topk")), [0, 0, 0, 0, 1, 0])


def _suppress_per_class(b: Builder, boxes: Tensor, labels: Tensor, valid: Tensor, threshold: float) -> Tensor:
    near, far = suppression.corners(b, boxes)
    shared = b.op("Mul", *(b.op("Relu", side) for side in suppression.shared_sides(b, near, far)))
    too_close = suppression.exceeds(b, shared, suppression.areas(b, near, far, 0), threshold)
    same_class = b.op("Equal", labels, reshape(b, labels, [labels.shape[0], 1, -1]))
    return suppression.keep_greedily(b, b.op("And", too_close, same_class), valid)
