"""Plugins that turn a region proposal network's scores and offsets into boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.stock import PROPOSALS
from uffmig.core.tensors import Array
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape, squeeze, transpose, unsqueeze
from uffmig.lowering.rcnn.boxes import best_kept, decode_normalised, decode_pixels, move
from uffmig.lowering.rcnn.kept import is_kept, kept_plugin, kept_proposal
from uffmig.lowering.rcnn.operands import (
    apply,
    clamp,
    columns,
    flag,
    floats,
    planar,
    positive_int,
    positives,
    rows,
    setting,
)
from uffmig.lowering.registry import lowers
from uffmig.lowering.suppression import LOWEST, is_unrolled, stable_top_k, suppress, take_rows
from uffmig.lowering.tensor import Tensor, show


def _anchors(ys: Sequence[float], xs: Sequence[float], heights: Array, widths: Array) -> Array:
    """Corners (y1, x1, y2, x2), as [row, column, shape, 4]."""
    check_table(len(ys), len(xs), len(heights), 4)
    centres = np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=-1)[:, :, None]
    half = np.stack([heights, widths], axis=-1) / 2
    return np.concatenate([centres - half, centres + half], axis=-1)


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
    if (wanted := positive_int(node, "pre_nms_top_n")) > shapes * height * width:
        wanted = shapes * height * width
        b.note(
            f"With pre_nms_top_n above its {wanted} anchors, the plugin read on past an image's own boxes, and could "
            "fill spare rows with those of later images in the batch. Here spare rows are 0."
        )
    if attr(node, "nms", None) == "plugin":
        return kept_proposal(b, node, scores, offsets, wanted)
    ys, xs = (((np.arange(count) + 0.5) * positive_int(node, "rpn_stride")).tolist() for count in (height, width))
    anchors = _anchors(ys, xs, (sizes / roots).ravel(), (sizes * roots).ravel()).transpose(2, 0, 1, 3).reshape(-1, 4)
    last = [positive_int(node, "input_height") - 1, positive_int(node, "input_width") - 1] * 2

    by_anchor = transpose(b, reshape(b, offsets, [batch, shapes, 4, height * width]), [0, 1, 3, 2])
    y_first = b.op("Gather", reshape(b, by_anchor, [batch, len(anchors), 4]), b.ints([1, 0, 3, 2]), axis=2)
    moved = move(b, floats(b, anchors[:, :2]), floats(b, anchors[:, 2:] - anchors[:, :2]), y_first)
    boxes = clamp(b, b.op("Concat", *moved, axis=2), last)
    shorter = b.op("ReduceMin", b.op("Sub", columns(b, boxes, 2, 4), columns(b, boxes, 0, 2)), axes=[2], keepdims=0)
    # A small box stays a candidate, behind all others.
    is_large = apply(b, "Greater", shorter, attr(node, "roi_min_size", 0))
    ranked = apply(b, "Where", is_large, reshape(b, scores, [batch, len(anchors)]), LOWEST)

    best, order = stable_top_k(b, ranked, wanted)
    boxes, every = take_rows(b, boxes, order), apply(b, "GreaterOrEqual", best, LOWEST)
    kept = suppress(b, boxes, every, setting(node, "nms_iou_threshold"), plus_one=True, unrolled=is_unrolled(b, node))
    return unsqueeze(b, apply(b, "Div", best_kept(b, boxes, kept, positive_int(node, "post_nms_top_n")), last), [3])


def _candidates(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor, anchors: Array) -> list[Tensor]:
    """The best scores, with their anchors and offsets. Only these need decoding."""
    best, order = stable_top_k(b, squeeze(b, scores, [2]), positive_int(node, "prenms_topk"))
    return [best, b.op("Gather", floats(b, anchors), order, axis=0), take_rows(b, offsets, order)]


def _require_anchors(node: ir.Node, given: Sequence[int], count_for: Callable[[int, int], Sequence[int]]) -> None:
    """The plugin makes its own anchors, from an image size that older files do not record."""
    _, height, width = positives(node, "image_size", 3)
    if list(made := count_for(height, width)) == list(given):
        return
    square = next((side for side in range(32, 4097, 32) if list(count_for(side, side)) == list(given)), None)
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
    if is_kept(b, node, scores):
        return kept_plugin(b, node, [unsqueeze(b, x, [3]) for x in (scores, offsets)], 4)
    _, height, width = positives(node, "image_size", 3)
    pixels = [
        _anchors(range(0, height, step), range(0, width, step), scale / roots, scale * roots).reshape(-1, 4)
        for scale, step in zip(scales, strides, strict=True)
    ]
    anchors = (np.concatenate(pixels) - [0, 0, 1, 1]) / ([height - 1, width - 1] * 2)

    best, chosen, offsets = _candidates(b, node, columns(b, scores, 1, 2), offsets, anchors)
    boxes, valid = decode_normalised(b, node, chosen, offsets), apply(b, "Greater", best, setting(node, "min_score"))
    kept = suppress(b, boxes, valid, setting(node, "iou_threshold"), unrolled=is_unrolled(b, node))
    return best_kept(b, boxes, kept, positive_int(node, "keep_topk"))


@lowers("MultilevelProposeROI_TRT")
def multilevel_propose(b: Builder, node: ir.Node, *levels: Tensor) -> Tensor:
    if not levels or len(levels) % 2:
        raise NodeError(f"takes offsets and scores for each level, and has {len(levels)} inputs. Correct the map.")
    scores = [rows(b, x, 1, "scores") for x in levels[1::2]]
    offsets = [rows(b, x, 4, "offsets", own.shape[1]) for x, own in zip(levels[::2], scores, strict=True)]
    if (first := positive_int(node, "min_level")) > 16:
        raise NodeError(f"its min_level {first} is out of range. Set it with {flag(node, 'min_level')}=2.")
    strides = [2 ** (first + level) for level in range(len(scores))]
    widths = np.array(positives(node, "anchor_widths"))
    heights = np.array(positives(node, "anchor_heights", len(widths)))

    def centres(side: int, step: int) -> range:
        return range(step // 2, side, step)

    def count_for(height: int, width: int) -> list[int]:
        return [len(centres(height, step)) * len(centres(width, step)) * len(widths) for step in strides]

    _require_anchors(node, [x.shape[1] for x in scores], count_for)
    if is_kept(b, node, scores[0]):
        return kept_plugin(
            b, node, [unsqueeze(b, x, [3]) for pair in zip(offsets, scores, strict=True) for x in pair], 4
        )
    _, height, width = positives(node, "image_size", 3)
    found, unrolled = [], is_unrolled(b, node)
    for step, own_scores, own_offsets in zip(strides, scores, offsets, strict=True):
        side = step * positives(node, "anchor_scale", 1)[0]
        anchors = _anchors(centres(height, step), centres(width, step), side * heights, side * widths).reshape(-1, 4)
        best, chosen, own_offsets = _candidates(b, node, own_scores, own_offsets, anchors)
        boxes = decode_pixels(b, chosen, own_offsets, (height, width))
        valid = apply(b, "GreaterOrEqual", best, setting(node, "fg_threshold"))
        kept = suppress(b, boxes, valid, setting(node, "iou_threshold"), unrolled=unrolled)
        found.append((boxes, apply(b, "Where", kept, best, 0)))
    boxes, best = (b.op("Concat", *parts, axis=1) for parts in zip(*found, strict=True))
    return best_kept(b, boxes, best, positive_int(node, "keep_topk"))
