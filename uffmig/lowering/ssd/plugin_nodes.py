"""Suppression as a node of one of TensorRT's own plugins."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import DYNAMIC_TWINS
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, columns, reshape, sizes_of
from uffmig.lowering.operands import item_size, setting
from uffmig.lowering.ops.plugins import add_plugin
from uffmig.lowering.ssd.selection import Detections, Rules, only
from uffmig.lowering.suppression import count_true, plus
from uffmig.lowering.tensor import Tensor


def nms_node(b: Builder, node: ir.Node, offsets: Tensor, scores: Tensor, priors: Tensor, rules: Rules) -> list[Tensor]:
    """The outputs of NMS_TRT. Its dynamic twin reads each item's own priors, and declares its count as a float."""
    batch = scores.shape[0]
    priors = reshape(b, priors, [priors.shape[0], 2, item_size(priors) // 2, 1])
    if priors.shape[0] != batch:
        with b.allowing_batch_size():
            sizes = b.op("Concat", sizes_of(b, (scores, 0, 1)), b.ints([1, 1, 1]), axis=0)
            priors = b.op("Expand", priors, sizes, shape=[batch, *priors.shape[1:]])
    given = [*(reshape(b, x, [batch, item_size(x), 1, 1]) for x in (offsets, scores)), priors]
    fields = _shared_fields(node, rules) | {
        "confidenceThreshold": float(rules.score_threshold),
        "nmsThreshold": float(rules.iou_threshold),
        "inputOrder": [0, 1, 2],
        "codeType": int(attr(node, "codeType")),
        "confSigmoid": int(setting(node, "confSigmoid")),
        "varianceEncodedInTarget": int(attr(node, "varianceEncodedInTarget", 0)),
    }
    kinds = [(np.float32, [1, rules.kept, 7]), (np.float32, [1, 1, 1])]
    rows, _ = add_plugin(b, DYNAMIC_TWINS[node.op_type], given, fields, kinds)
    is_used = apply(b, "Greater", columns(b, rows, 1, 2), -1)
    return [rows, count_true(b, is_used, 2)]


def batched_nms_node(b: Builder, node: ir.Node, boxes: Tensor, scores: Tensor, rules: Rules) -> list[Tensor]:
    fields = _shared_fields(node, rules) | {
        "scoreThreshold": float(rules.score_threshold),
        "iouThreshold": float(rules.iou_threshold),
        **{name: int(attr(node, name)) for name in ("clipBoxes", "caffeSemantics")},
    }
    kinds = [(np.int32, [1]), (np.float32, [rules.kept, 4]), (np.float32, [rules.kept]), (np.float32, [rules.kept])]
    return add_plugin(b, DYNAMIC_TWINS[node.op_type], [boxes, scores], fields, kinds)


def _shared_fields(node: ir.Node, rules: Rules) -> dict[str, Any]:
    if rules.kept > rules.candidates:
        raise NodeError(f"the plugin detects nothing with keepTopK={rules.kept} above topK. Use --nms exact.")
    names = ("backgroundLabelId", "numClasses", "topK", "keepTopK", "isNormalized", "shareLocation")
    return {name: int(setting(node, name)) for name in names}


def select_efficiently(b: Builder, boxes: Tensor, scores: Tensor, rules: Rules) -> Detections:
    """As `select`, by EfficientNMS_TRT."""
    if rules.area_extra:
        raise NodeError("EfficientNMS_TRT cannot count end pixels, as isNormalized=0 asks. Use --nms exact.")
    if rules.score_threshold < 0:
        raise NodeError(f"EfficientNMS_TRT takes no score threshold of {rules.score_threshold:g}. Use --nms exact.")
    b.note(
        "EfficientNMS_TRT limits candidates and breaks ties in its own way, so weak detections can differ. "
        "It needs a TensorRT that has this plugin, which TensorRT-RTX does not."
    )
    batch, priors, _ = scores.shape
    if boxes.shape[2] == 1:
        boxes = reshape(b, boxes, [batch, priors, 4])
    fields = {
        "background_class": rules.background,
        "score_threshold": float(rules.score_threshold),
        "iou_threshold": float(rules.iou_threshold),
        "max_output_boxes": rules.kept,
        "score_activation": 0,
        "box_coding": 0,
    }
    kinds = [(np.int32, [1]), (np.float32, [rules.kept, 4]), (np.float32, [rules.kept]), (np.int32, [rules.kept])]
    count, boxes, scores, labels = add_plugin(b, "EfficientNMS_TRT", [boxes, scores], fields, kinds)
    found = Detections(plus(b, cast(b, labels, np.float32), 1), scores, boxes)
    return only(b, found, b.op("Less", b.const(np.arange(rules.kept), np.int32), count))
