"""Plugins that select boxes by their scores and offsets: first the regions, and last the detections."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.stock import DYNAMIC_TWINS, MASK_RCNN_FIELDS, PROPOSALS
from uffmig.core.tensors import Array
from uffmig.frontend.graph import attr
from uffmig.lowering.boxes import decode_normalised, decode_pixels, grid_boxes, move, swap_x_and_y
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, clamp, columns, floats, pad_to, reshape, squeeze, transpose, unsqueeze
from uffmig.lowering.operands import flag, planar, positive_int, positives, rows, setting
from uffmig.lowering.ops.plugins import add_plugin
from uffmig.lowering.registry import lowers
from uffmig.lowering.suppression import (
    LOWEST,
    is_unrolled,
    keep_greedily,
    overlap_too_much,
    stable_top_k,
    suppress,
    take_rows,
)
from uffmig.lowering.tensor import Tensor, show


@lowers(*PROPOSALS)
def proposal(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor) -> Tensor:
    scores, offsets = planar(b, node, 0, scores), planar(b, node, 1, offsets)
    sizes, roots = np.array(positives(node, "anchor_sizes"))[:, None], np.sqrt(positives(node, "anchor_ratios"))
    (batch, _, height, width), shapes = scores.shape, sizes.size * roots.size
    if scores.shape[1] != shapes or offsets.shape[1:] != (4 * shapes, height, width):
        raise NodeError(
            f"its {shapes} anchor shapes need scores of {shapes} channels and then offsets of {4 * shapes}, but it "
            f"gets {show(scores.shape)} and {show(offsets.shape)} as NCHW. Check anchor_sizes, anchor_ratios and the "
            "order of its inputs in the plugin map."
        )
    check_table(height, width)
    wanted = positive_int(node, "pre_nms_top_n")
    if wanted > shapes * height * width:
        wanted = shapes * height * width
        b.note(
            f"With pre_nms_top_n above its {wanted} anchors, the plugin read on past an image's own boxes, and could "
            "fill spare rows with those of later images in the batch. Here spare rows are 0."
        )
    if attr(node, "nms", None) == "plugin":
        return _kept_proposal(b, node, scores, offsets, wanted)
    ys, xs = ((np.arange(count) + 0.5) * positive_int(node, "rpn_stride") for count in (height, width))
    anchors = grid_boxes(ys, xs, (sizes / roots).ravel(), (sizes * roots).ravel()).transpose(2, 0, 1, 3).reshape(-1, 4)
    last = [positive_int(node, "input_height") - 1, positive_int(node, "input_width") - 1] * 2

    by_anchor = transpose(b, reshape(b, offsets, [batch, shapes, 4, height * width]), [0, 1, 3, 2])
    y_first = swap_x_and_y(b, reshape(b, by_anchor, [batch, len(anchors), 4]))
    moved = move(b, floats(b, anchors[:, :2]), floats(b, anchors[:, 2:] - anchors[:, :2]), y_first)
    boxes = clamp(b, b.op("Concat", *moved, axis=2), last)
    shorter = b.op("ReduceMin", b.op("Sub", columns(b, boxes, 2, 4), columns(b, boxes, 0, 2)), axes=[2], keepdims=0)
    # A small box stays a candidate, behind all others.
    is_large = apply(b, "Greater", shorter, attr(node, "roi_min_size", 0))
    ranked = apply(b, "Where", is_large, reshape(b, scores, [batch, len(anchors)]), LOWEST)

    best, order = stable_top_k(b, ranked, wanted)
    boxes, every = take_rows(b, boxes, order), apply(b, "GreaterOrEqual", best, LOWEST)
    kept = suppress(b, boxes, every, setting(node, "nms_iou_threshold"), plus_one=True, unrolled=is_unrolled(b, node))
    return unsqueeze(b, apply(b, "Div", _best_kept(b, boxes, kept, positive_int(node, "post_nms_top_n")), last), [3])


def _candidates(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor, anchors: Array) -> list[Tensor]:
    """The best scores, with their anchors and offsets. Only these need decoding."""
    best, order = stable_top_k(b, squeeze(b, scores, [2]), positive_int(node, "prenms_topk"))
    return [best, b.op("Gather", floats(b, anchors), order, axis=0), take_rows(b, offsets, order)]


def _require_anchors(node: ir.Node, given: list[int], count_for: Callable[[int, int], list[int]]) -> None:
    """The plugin makes its own anchors, from an image size that older files do not record."""
    _, height, width = positives(node, "image_size", 3)
    made = count_for(height, width)
    if made == given:
        return
    square = next((side for side in range(32, 4097, 32) if count_for(side, side) == given), None)
    example = f"3,{square},{square} if it is square" if square else "3,H,W"
    raise NodeError(
        f"makes {', '.join(map(str, made))} anchors for a {height}x{width} image, but gets scores for "
        f"{', '.join(map(str, given))}. Give the image's size with --plugin-option {node.op_type}.image_size={example}."
    )


@lowers("ProposalLayer_TRT")
def proposal_layer(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor) -> Tensor:
    scores = rows(b, scores, 2, "scores")
    offsets = rows(b, offsets, 4, "offsets", scores.shape[1])
    strides = [stride * positive_int(node, "anchor_stride") for stride in positives(node, "backbone_strides")]
    scales, roots = positives(node, "anchor_scales", len(strides)), np.sqrt(positives(node, "anchor_ratios"))

    def count_for(height: int, width: int) -> list[int]:
        return [sum(math.ceil(height / step) * math.ceil(width / step) * len(roots) for step in strides)]

    _require_anchors(node, [scores.shape[1]], count_for)
    if _is_kept(b, node, scores):
        return _kept_plugin(b, node, [unsqueeze(b, x, [3]) for x in (scores, offsets)], 4)
    _, height, width = positives(node, "image_size", 3)
    pixels = [
        grid_boxes(range(0, height, step), range(0, width, step), scale / roots, scale * roots).reshape(-1, 4)
        for scale, step in zip(scales, strides, strict=True)
    ]
    anchors = (np.concatenate(pixels) - [0, 0, 1, 1]) / ([height - 1, width - 1] * 2)

    best, chosen, offsets = _candidates(b, node, columns(b, scores, 1, 2), offsets, anchors)
    boxes = decode_normalised(b, chosen, offsets, positives(node, "offset_multipliers", 4))
    valid = apply(b, "Greater", best, setting(node, "min_score"))
    kept = suppress(b, boxes, valid, setting(node, "iou_threshold"), unrolled=is_unrolled(b, node))
    return _best_kept(b, boxes, kept, positive_int(node, "keep_topk"))


@lowers("MultilevelProposeROI_TRT")
def multilevel_propose(b: Builder, node: ir.Node, *levels: Tensor) -> Tensor:
    if not levels or len(levels) % 2:
        raise NodeError(f"takes offsets and scores for each level, and has {len(levels)} inputs. Correct the map.")
    scores = [rows(b, x, 1, "scores") for x in levels[1::2]]
    offsets = [rows(b, x, 4, "offsets", own.shape[1]) for x, own in zip(levels[::2], scores, strict=True)]
    first = positive_int(node, "min_level")
    if first > 16:
        raise NodeError(f"its min_level {first} is out of range. Set it with {flag(node, 'min_level')}=2.")
    strides = [2 ** (first + level) for level in range(len(scores))]
    widths = np.array(positives(node, "anchor_widths"))
    heights = np.array(positives(node, "anchor_heights", len(widths)))

    def centres(side: int, step: int) -> range:
        return range(step // 2, side, step)

    def count_for(height: int, width: int) -> list[int]:
        return [len(centres(height, step)) * len(centres(width, step)) * len(widths) for step in strides]

    _require_anchors(node, [x.shape[1] for x in scores], count_for)
    if _is_kept(b, node, scores[0]):
        given = [unsqueeze(b, x, [3]) for pair in zip(offsets, scores, strict=True) for x in pair]
        return _kept_plugin(b, node, given, 4)
    _, height, width = positives(node, "image_size", 3)
    found, unrolled = [], is_unrolled(b, node)
    for step, own_scores, own_offsets in zip(strides, scores, offsets, strict=True):
        side = step * positives(node, "anchor_scale", 1)[0]
        anchors = grid_boxes(centres(height, step), centres(width, step), side * heights, side * widths).reshape(-1, 4)
        best, chosen, own_offsets = _candidates(b, node, own_scores, own_offsets, anchors)
        boxes = decode_pixels(b, chosen, own_offsets, (height, width))
        valid = apply(b, "GreaterOrEqual", best, setting(node, "fg_threshold"))
        kept = suppress(b, boxes, valid, setting(node, "iou_threshold"), unrolled=unrolled)
        found.append((boxes, apply(b, "Where", kept, best, 0)))
    boxes, best = (b.op("Concat", *parts, axis=1) for parts in zip(*found, strict=True))
    return _best_kept(b, boxes, best, positive_int(node, "keep_topk"))


@lowers("DetectionLayer_TRT", "GenerateDetection_TRT")
def detect(b: Builder, node: ir.Node, offsets: Tensor, scores: Tensor, regions: Tensor) -> Tensor:
    """Rows of (y1, x1, y2, x2, class, score).

    The first plugin drops a region whose best class is the background. TAO's takes the best of the other classes.
    """
    is_tao = node.op_type == "GenerateDetection_TRT"
    image = positives(node, "image_size", 3)[1:] if is_tao else []
    regions, classes = rows(b, regions, 4, "boxes"), positive_int(node, "num_classes")
    if classes < 2:
        raise NodeError(f"num_classes counts the background, so 1 detects nothing. Set {flag(node, 'num_classes')}.")
    batch, count, _ = regions.shape
    scores, offsets = rows(b, scores, classes, "scores", count), rows(b, offsets, 4 * classes, "offsets", count)
    if _is_kept(b, node, regions):
        return _kept_plugin(b, node, [unsqueeze(b, offsets, [3, 4]), unsqueeze(b, scores, [3, 4]), regions], 6)

    first_class = int(is_tao)
    scores = columns(b, scores, first_class, classes)
    labels = b.op("Add", cast(b, b.op("ArgMax", scores, axis=2, keepdims=1), np.int32), b.const(first_class, np.int32))
    offsets = squeeze(b, take_rows(b, reshape(b, offsets, [batch, count, classes, 4]), labels), [2])
    if is_tao:
        offsets = apply(b, "Div", offsets, positives(node, "offset_divisors", 4))
        boxes = decode_pixels(b, regions, offsets, image)
    else:
        boxes = decode_normalised(b, regions, offsets, positives(node, "offset_multipliers", 4))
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
    return apply(b, "Sub", _best_kept(b, table, kept, positive_int(node, "keep_topk")), [0, 0, 0, 0, 1, 0])


def _best_kept(b: Builder, table: Tensor, merit: Tensor, count: int) -> Tensor:
    """The `count` best rows of positive merit, filled up with zeros. With a mask as merit, they keep their order."""
    best, order = stable_top_k(b, cast(b, merit, np.float32), count)
    chosen = apply(b, "Where", unsqueeze(b, apply(b, "Greater", best, 0), [2]), take_rows(b, table, order), 0)
    return pad_to(b, chosen, 1, count)


def _kept_proposal(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor, candidates: int) -> Tensor:
    fields = {
        **{name: positive_int(node, name) for name in ("input_height", "input_width", "rpn_stride", "post_nms_top_n")},
        **{name: list(map(float, positives(node, name))) for name in ("anchor_sizes", "anchor_ratios")},
        "pre_nms_top_n": candidates,
        "roi_min_size": float(attr(node, "roi_min_size", 0)),
        "nms_iou_threshold": float(setting(node, "nms_iou_threshold")),
    }
    kinds = [(np.float32, [positive_int(node, "post_nms_top_n"), 4, 1])]
    return add_plugin(b, DYNAMIC_TWINS[node.op_type], [scores, offsets], fields, kinds)[0]


def _is_kept(b: Builder, node: ir.Node, first_input: Tensor) -> bool:
    """For Mask R-CNN's plugins, which size their buffers for one item in an ONNX model. A note says what was chosen."""
    if attr(node, "nms", None) != "plugin":
        return False
    if first_input.shape[0] != 1:
        b.note(
            f"{node.op_type} takes a batch of 1 only, so this is in standard ops. To keep it, fix that with --shape."
        )
        return False
    b.note(f"This stays a node of {node.op_type}, which TensorRT has and TensorRT-RTX does not.")
    return True


def _kept_plugin(b: Builder, node: ir.Node, given: Sequence[Tensor], width: int) -> Tensor:
    fields = {
        name: np.array(setting(node, name), kind).tolist() for name, kind in MASK_RCNN_FIELDS[node.op_type].items()
    }
    return add_plugin(b, node.op_type, given, fields, [(np.float32, [positive_int(node, "keep_topk"), width])])[0]
