"""The plugins that end a detector, with their outputs packed as old applications read them."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import BATCHED_NMS, NMS
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr
from uffmig.lowering.boxes import TF_CENTER, clipped, decode, swap_x_and_y
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, floats, pick, reshape, shape_of, slice_axes, unsqueeze
from uffmig.lowering.operands import FIX_THE_MAP, item_size, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.ssd.plugin_nodes import batched_nms_node, nms_node, select_efficiently
from uffmig.lowering.ssd.roles import sort_inputs
from uffmig.lowering.ssd.selection import Detections, Rules, is_in_view, select
from uffmig.lowering.suppression import count_true, is_unrolled, plus
from uffmig.lowering.tensor import Tensor, show

_MOST_KEPT = 4096  # the plugins' own limit


@lowers(*NMS)
def detection_output(b: Builder, node: ir.Node, one: Tensor, two: Tensor, three: Tensor, *more: Tensor) -> list[Tensor]:
    offsets, scores, priors = (cast(b, x, np.float32) for x in sort_inputs(b, node, [one, two, three, *more]))
    batch, count = scores.shape[0], item_size(priors) // 8
    if attr(node, "isBatchAgnostic") and priors.shape[0] != 1 and _depends_on_data(priors.value):
        priors = slice_axes(b, priors, {0: (0, 1, 1)})
    if attr(node, "nms") == "plugin":
        return nms_node(b, node, offsets, scores, priors, _rules(b, node))
    priors = reshape(b, priors, [priors.shape[0], 2, count, 1, 4])
    corners, variances = (b.op("Gather", priors, b.ints(at), axis=1) for at in (0, 1))
    code_type = attr(node, "codeType")
    has_variances = code_type == TF_CENTER or not setting(node, "varianceEncodedInTarget")
    offsets = reshape(b, offsets, [batch, count, item_size(offsets) // (4 * count), 4])
    boxes = decode(b, offsets, corners, variances if has_variances else None, code_type)
    scores = reshape(b, scores, [batch, count, setting(node, "numClasses")])
    if setting(node, "confSigmoid"):
        scores = b.op("Sigmoid", scores)
    if attr(node, "nms") == "none":
        return [boxes, scores]
    return _rows_of_seven(b, _selected(b, node, boxes, scores, _rules(b, node)), 0)


@lowers(*BATCHED_NMS)
def batched_nms(b: Builder, node: ir.Node, boxes: Tensor, scores: Tensor) -> list[Tensor]:
    boxes.require_rank(3, 4)
    batch, count, classes = boxes.shape[0], boxes.shape[1], setting(node, "numClasses")
    places = 1 if setting(node, "shareLocation") else classes
    if item_size(boxes) != count * places * 4 or item_size(scores) != count * classes:
        fitting = f"numClasses={item_size(scores) // count} with shareLocation={int(item_size(boxes) == count * 4)}"
        advice = "no numClasses" if item_size(scores) % count else fitting
        raise NodeError(
            f"its boxes are {show(boxes.shape)} and its scores {show(scores.shape)}: {advice} fits. {FIX_THE_MAP}"
        )
    boxes = reshape(b, cast(b, boxes, np.float32), [batch, count, places, 4])
    scores = reshape(b, cast(b, scores, np.float32), [batch, count, classes])
    if attr(node, "nms") == "none":
        return [boxes, scores]
    rules = _rules(b, node)
    count_shape = [batch, 1] if "Dynamic" in node.op_type else [batch]
    if attr(node, "nms") == "plugin":
        number, *others = batched_nms_node(b, node, boxes, scores, rules)
        return [reshape(b, number, count_shape), *others]
    found = _selected(b, node, boxes, scores, rules)
    return [
        reshape(b, _count(b, found), count_shape),
        clipped(b, found.boxes) if attr(node, "clipBoxes") else found.boxes,
        found.scores,
        plus(b, found.numbers, -1),
    ]


@lowers("SsdPostprocessor")
def postprocess(b: Builder, node: ir.Node, offsets: Tensor, scores: Tensor, anchors: Tensor) -> list[Tensor]:
    """Our own op: the rules of an Object Detection API export, with the outputs of NMS_TRT."""
    batch, count, classes = offsets.shape[0], item_size(offsets) // 4, attr(node, "classes")
    has_background = scores.shape[-1] - classes
    if has_background not in (0, 1) or math.prod(anchors.shape) != 4 * count:
        raise NodeError(
            f"the offsets {show(offsets.shape)}, scores {show(scores.shape)} and anchors {show(anchors.shape)} are "
            f"not those of an SSD with {classes} classes. Check --shape, or give a plugin map with -p."
        )
    anchors = swap_x_and_y(b, reshape(b, anchors, [1, count, 1, 4]))
    variances = swap_x_and_y(b, b.const(1 / np.array(attr(node, "scales")), np.float32))
    boxes = decode(b, reshape(b, offsets, [batch, count, 1, 4]), anchors, variances, TF_CENTER)
    scores = reshape(b, scores, [batch, count, scores.shape[-1]])
    if attr(node, "nms") == "none":
        return [boxes, scores]
    if attr(node, "clips_first"):
        boxes = clipped(b, boxes)
        scores = apply(b, "Where", is_in_view(b, boxes), scores, -1)
    rules = Rules(
        background=has_background - 1,
        score_threshold=attr(node, "score_threshold"),
        iou_threshold=attr(node, "iou_threshold"),
        candidates=attr(node, "topK"),
        kept=attr(node, "keepTopK"),
        kept_per_class=attr(node, "kept_per_class"),
        drops_outside=not attr(node, "clips_first"),
    )
    if rules.candidates < count and attr(node, "nms") != "efficient":
        b.note(f"The best {rules.candidates} of each class's {count} boxes enter suppression; TensorFlow takes all.")
    return _rows_of_seven(b, _selected(b, node, boxes, scores, rules), attr(node, "first_class") - has_background)


def _rules(b: Builder, node: ir.Node) -> Rules:
    is_batched, extra = node.op_type in BATCHED_NMS, float(not setting(node, "isNormalized"))
    candidates, kept = setting(node, "topK"), setting(node, "keepTopK")
    if not (0 < candidates <= _MOST_KEPT and 0 < kept <= _MOST_KEPT):
        raise NodeError(f"topK={candidates} and keepTopK={kept} must lie between 1 and {_MOST_KEPT}. {FIX_THE_MAP}")
    if kept > candidates:
        b.note(f"With keepTopK={kept} above topK={candidates} the plugin gave no detections. This model gives them.")
    return Rules(
        background=setting(node, "backgroundLabelId"),
        score_threshold=setting(node, "scoreThreshold" if is_batched else "confidenceThreshold"),
        iou_threshold=setting(node, "iouThreshold" if is_batched else "nmsThreshold"),
        candidates=candidates,
        kept=kept,
        area_extra=extra,
        overlap_extra=0 if is_batched and not attr(node, "caffeSemantics") else extra,
    )


def _selected(b: Builder, node: ir.Node, boxes: Tensor, scores: Tensor, rules: Rules) -> Detections:
    if attr(node, "nms") == "efficient":
        return select_efficiently(b, boxes, scores, rules)
    return select(b, boxes, scores, rules, unrolled=is_unrolled(b, node))


def _rows_of_seven(b: Builder, found: Detections, class_shift: int) -> list[Tensor]:
    """The item's index, class, score and clipped box; and the count, which the plugin too stored as int32."""
    numbers, zero = found.numbers, floats(b, 0)
    batch, kept = numbers.shape
    if class_shift:
        numbers = b.op("Where", b.op("Greater", numbers, zero), plus(b, numbers, class_shift), zero)
    # An item's index is the one thing in its result that depends on the batch, and must not fix the batch's size.
    with b.allowing_batch_size():
        size = cast(b, pick(b, shape_of(b, numbers), 0), np.int32)
        indices = b.op("Range", b.const(0, np.int32), size, b.const(1, np.int32), shape=[batch])
    items = apply(b, "Add", unsqueeze(b, cast(b, indices, np.float32), [1]), np.zeros(kept))
    columns = [unsqueeze(b, column, [2]) for column in (items, plus(b, numbers, -1), found.scores)]
    rows = b.op("Concat", *columns, clipped(b, found.boxes), axis=2)
    return [unsqueeze(b, rows, [1]), unsqueeze(b, _count(b, found), [1, 2])]


def _count(b: Builder, found: Detections) -> Tensor:
    return count_true(b, apply(b, "Greater", found.numbers, 0), 1)


def _depends_on_data(start: ir.Value) -> bool:
    def sources(value: ir.Value) -> list[ir.Value]:
        node = value.producer()
        return [] if node is None or node.op_type == "Shape" else inputs(node)

    return any(value.producer() is None and value.const_value is None for value in reach([start], sources))
