"""TensorFlow's own non-maximum suppression, with fixed shapes. Indices and counts stay integers throughout."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import check_table
from uffmig.core.stock import affordable_candidates
from uffmig.core.text import shell_word
from uffmig.frontend.graph import attr, name_of
from uffmig.lowering.boxes import ordered
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, floats, pick, reshape, squeeze, transpose, unsqueeze
from uffmig.lowering.registry import lowers
from uffmig.lowering.suppression import LOWEST, count_true, is_unrolled, stable_top_k, suppress, take, take_rows
from uffmig.lowering.tensor import Tensor, is_static, show


@lowers("CombinedNonMaxSuppression")
def combined(
    b: Builder, node: ir.Node, boxes: Tensor, scores: Tensor, per_class: Tensor, total: Tensor, iou: Tensor, low: Tensor
) -> list[Tensor]:
    boxes.require_rank(4)
    scores.require_rank(3)
    _require_fixed(boxes, boxes.shape[1:] + scores.shape[1:])
    batch, count, classes = scores.shape
    places = boxes.shape[2]
    if boxes.shape[1:] not in ((count, 1, 4), (count, classes, 4)):
        raise NodeError(f"its boxes {show(boxes.shape)} do not fit its scores {show(scores.shape)}. Check --shape.")
    each, room = _limit(per_class, "max_output_size_per_class"), _limit(total, "max_total_size")
    if attr(node, "pad_per_class", False):
        room = min(room, each * classes)
    each = min(each, room)
    check_table(room, 4)

    boxes = reshape(b, cast(b, boxes, np.float32), [batch, count * places, 4])
    best, indices = _candidates(b, node, transpose(b, scores, [0, 2, 1]), each, low)
    if places > 1:
        indices = b.op("Add", b.op("Mul", indices, _whole(b, places)), _whole(b, np.arange(classes)[:, None]))
    in_a_row = reshape(b, indices, [batch, classes * indices.shape[2]])
    best = _suppressed(b, node, reshape(b, take_rows(b, boxes, in_a_row), [*indices.shape, 4]), best, iou, low)
    if each < best.shape[2]:
        best, order = stable_top_k(b, best, each)
        indices = take(b, indices, order, 2)

    labels = _whole(b, np.repeat(np.arange(classes), best.shape[2]))
    best, indices = (reshape(b, x, [batch, *labels.shape]) for x in (best, indices))
    best, order = stable_top_k(b, best, room)
    found = _survivors(b, best, low)
    is_used, zero = b.op("Less", _whole(b, np.arange(room)), found), floats(b, 0)
    best, order = _widened(b, best, room), _widened(b, order, room)
    boxes = take_rows(b, boxes, take(b, indices, order, 1))
    if attr(node, "clip_boxes", True):
        boxes = apply(b, "Clip", boxes, zero, 1)
    return [
        b.op("Where", unsqueeze(b, is_used, [2]), boxes, zero),
        b.op("Where", is_used, best, zero),
        b.op("Where", is_used, cast(b, b.op("Gather", labels, order, axis=0), np.float32), zero),
        squeeze(b, found, [1]),
    ]


@lowers(*(f"NonMaxSuppressionV{version}" for version in range(2, 6)))
def one_class(
    b: Builder,
    node: ir.Node,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor,
    iou: Tensor,
    low: Tensor | None = None,
    sigma: Tensor | None = None,
) -> list[Tensor]:
    """Surgery has refused any `sigma` but 0."""
    scores.require_rank(1)
    _require_fixed(boxes, boxes.shape + scores.shape)
    if boxes.shape != (*scores.shape, 4):
        raise NodeError(f"its boxes {show(boxes.shape)} do not fit its scores {show(scores.shape)}. Check --shape.")
    is_padded, room = attr(node, "pad_to_max_output_size", False), _limit(limit, "max_output_size")
    if not is_padded:
        room = min(room, scores.shape[0])

    best, indices = _candidates(b, node, unsqueeze(b, scores, [0]), room, low)
    boxes = take_rows(b, unsqueeze(b, cast(b, boxes, np.float32), [0]), indices)
    best, order = stable_top_k(b, _suppressed(b, node, boxes, best, iou, low), room)
    best, indices, found = (squeeze(b, x, [0]) for x in (best, take(b, indices, order, 1), _survivors(b, best, low)))
    check_table(room)
    places = _whole(b, np.arange(room))
    is_used = b.op("Less", places, found)
    if is_padded:
        best = apply(b, "Where", is_used, _widened(b, best, room), 0)
        indices = b.op("Where", is_used, _widened(b, indices, room), _whole(b, 0))
    else:
        is_empty = b.op("Less", found, _whole(b, 1))
        last = b.op("Where", is_empty, _whole(b, 0), b.op("Sub", found, _whole(b, 1)))
        places = b.op("Where", is_used, places, last)
        best = apply(b, "Where", is_empty, 0, b.op("Gather", best, places, axis=0))
        indices = b.op("Gather", indices, places, axis=0)
    columns = [indices]
    if node.op_type == "NonMaxSuppressionV5":
        columns.append(cast(b, best, scores.dtype))
    if not is_padded:
        for column in columns:
            b.row_counts[column.value] = found
    return [*columns, squeeze(b, found, [0])]


def _candidates(b: Builder, node: ir.Node, scores: Tensor, kept: int, low: Tensor | None) -> tuple[Tensor, Tensor]:
    """Of scores [..., boxes], the best and their indices. One that is not above the threshold becomes LOWEST."""
    count = scores.shape[-1]
    classes = math.prod(scores.shape[1:-1])
    entering = attr(node, "topK", affordable_candidates(classes, kept))
    if entering < count:
        b.note(
            f"The best {entering} of each class's {count} boxes enter suppression; TensorFlow takes all. That loses "
            f"detections only if more pass the score threshold and fewer than {kept} of the best survive. "
            f"To take more, give --plugin-option {shell_word(name_of(node))}.topK=N."
        )
    check_table(min(entering, count), min(entering, count))
    scores = cast(b, scores, np.float32)
    return stable_top_k(b, apply(b, "Where", _passes(b, scores, low), scores, LOWEST), entering)


def _suppressed(b: Builder, node: ir.Node, boxes: Tensor, scores: Tensor, iou: Tensor, low: Tensor | None) -> Tensor:
    """The scores, with LOWEST for each box that a better one removes. A box may be given by either diagonal."""
    threshold = _number(iou, "iou_threshold")
    keep = suppress(b, ordered(b, boxes), _passes(b, scores, low), threshold, unrolled=is_unrolled(b, node))
    return apply(b, "Where", keep, scores, LOWEST)


def _passes(b: Builder, scores: Tensor, low: Tensor | None) -> Tensor:
    threshold = LOWEST if low is None else max(_number(low, "score_threshold"), LOWEST)
    return apply(b, "Greater", scores, threshold)


def _survivors(b: Builder, scores: Tensor, low: Tensor | None) -> Tensor:
    return count_true(b, _passes(b, scores, low), scores.rank - 1)


def _widened(b: Builder, x: Tensor, size: int) -> Tensor:
    """The last axis, with its last element repeated up to this size."""
    if x.shape[-1] == size:
        return x
    return pick(b, x, np.minimum(np.arange(size), x.shape[-1] - 1))


def _require_fixed(boxes: Tensor, sizes: tuple[object, ...]) -> None:
    if not is_static(sizes):
        raise UnsupportedError(
            f"needs a fixed number of boxes, and gets {show(boxes.shape)}. Fix the sizes with --shape."
        )


def _limit(x: Tensor, what: str) -> int:
    limit = x.integer(what)
    if limit < 1:
        raise NodeError(f"its {what} is {limit}, so it selects nothing. Export the graph again.")
    return limit


def _number(x: Tensor, what: str) -> float:
    if x.const is None:
        raise UnsupportedError(
            f"its {what} must be constant, but is computed at run time. End the graph earlier with -O."
        )
    return float(x.const.item())


def _whole(b: Builder, values: object) -> Tensor:
    return b.const(values, np.int32)
