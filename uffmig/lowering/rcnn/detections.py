"""Plugins that turn the regions' class scores and offsets into final detections."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, slice_axes, squeeze, unsqueeze
from uffmig.lowering.rcnn.boxes import best_kept, decode_normalised, decode_pixels
from uffmig.lowering.rcnn.kept import is_kept, kept_plugin
from uffmig.lowering.rcnn.operands import apply, flag, positive_int, positives, rows, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.suppression import is_unrolled, keep_greedily, overlap_too_much, stable_top_k, take_rows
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
    scores, offsets = rows(b, scores, classes, "scores", count), rows(b, offsets, 4 * classes, "offsets", count)
    if is_kept(b, node, regions):
        return kept_plugin(b, node, [unsqueeze(b, offsets, [3, 4]), unsqueeze(b, scores, [3, 4]), regions], 6)

    scores = slice_axes(b, scores, {2: (first_class, classes, 1)})
    labels = b.op("Add", cast(b, b.op("ArgMax", scores, axis=2, keepdims=1), np.int32), b.const(first_class, np.int32))
    boxes = decode(regions, squeeze(b, take_rows(b, reshape(b, offsets, [batch, count, classes, 4]), labels), [2]))
    best, order = stable_top_k(b, b.op("ReduceMax", scores, axes=[2], keepdims=0), count)
    boxes, labels = take_rows(b, boxes, order), cast(b, take_rows(b, labels, order), np.float32)

    is_confident = b.op(
        "And",
        apply(b, "GreaterOrEqual", best, setting(node, "score_threshold")),
        apply(b, "Greater", best, setting(node, "min_score")),
    )
    valid = b.op("And", is_confident, apply(b, "Greater", squeeze(b, labels, [2]), 0))
    same_class = b.op("Equal", labels, reshape(b, labels, [batch, 1, count]))
    too_close = b.op("And", overlap_too_much(b, boxes, setting(node, "iou_threshold")), same_class)
    kept = keep_greedily(b, too_close, valid, unrolled=is_unrolled(b, node))
    # Classes travel raised by one, so that a row of zeros ends as the filler, of class -1.
    table = b.op("Concat", boxes, apply(b, "Add", labels, 1), unsqueeze(b, best, [2]), axis=2)
    return apply(b, "Sub", best_kept(b, table, kept, positive_int(node, "keep_topk")), [0, 0, 0, 0, 1, 0])
