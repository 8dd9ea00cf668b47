"""Plugins that cut a fixed-size crop out of feature maps for each region."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.stock import is_legacy_align
from uffmig.frontend.graph import attr, spec_of
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape, transpose, unsqueeze
from uffmig.lowering.rcnn.operands import (
    apply,
    clamp,
    columns,
    flag,
    is_interleaved,
    planar,
    positive_int,
    positives,
    rows,
    setting,
)
from uffmig.lowering.rcnn.sampling import Pyramid, between, corners, levels
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor

_CANONICAL_AREA = 224**2  # of a region that the FPN paper assigns to P4


def _in_layout_of(b: Builder, node: ir.Node, index: int, crops: Tensor) -> Tensor:
    """The layers that follow are written for the layout of the feature map."""
    if not is_interleaved(node, index):
        return transpose(b, crops, [0, 1, 4, 2, 3])
    b.note("The crops are channels-last, like the feature map. The plugin itself wrote them as (regions, C, H, W).")
    return crops


def _corner_to_corner(count: int) -> list[float]:
    check_table(count, count)
    return np.linspace(0, 1, count).tolist() if count > 1 else [0.5]


def _maps(b: Builder, node: ir.Node, maps: Sequence[Tensor]) -> list[Tensor]:
    return [planar(b, node, index, x) for index, x in enumerate(maps, 1)]


def _area(b: Builder, y1: Tensor, x1: Tensor, y2: Tensor, x2: Tensor) -> Tensor:
    return b.op("Mul", b.op("Sub", y2, y1), b.op("Sub", x2, x1))


def _all(b: Builder, *conditions: Tensor) -> Tensor:
    return functools.reduce(lambda left, right: b.op("And", left, right), conditions)


@lowers("CropAndResize", "CropAndResizeDynamic")
def crop_and_resize(b: Builder, node: ir.Node, features: Tensor, boxes: Tensor) -> Tensor:
    pyramid = Pyramid(b, [planar(b, node, 0, features)])
    y1, x1, y2, x2 = corners(b, rows(b, boxes, 4, "boxes"))
    ys = between(b, y1, y2, _corner_to_corner(positive_int(node, "crop_height")))
    xs = between(b, x1, x2, _corner_to_corner(positive_int(node, "crop_width")))
    sized = ((ys, pyramid.height), (xs, pyramid.width))
    crops = pyramid.sample(*(b.op("Mul", at, apply(b, "Sub", size, 1)) for at, size in sized))
    inside = [
        unsqueeze(b, _all(b, apply(b, "GreaterOrEqual", at, 0), apply(b, "LessOrEqual", at, 1)), axes)
        for at, axes in ((ys, [3, 4]), (xs, [2, 4]))
    ]
    return _in_layout_of(b, node, 0, apply(b, "Where", _all(b, *inside), crops, 0))


@lowers("PyramidROIAlign_TRT")
def pyramid_roi_align(
    b: Builder, node: ir.Node, boxes: Tensor, p2: Tensor, p3: Tensor, p4: Tensor, p5: Tensor
) -> Tensor:
    boxes, maps = rows(b, boxes, 4, "boxes"), _maps(b, node, [p2, p3, p4, p5])
    if is_legacy_align(spec_of(node).attrs):
        align = _align_legacy
        b.note("PyramidROIAlign_TRT has its meaning from before TensorRT 8.4: boxes are normalised, with y first.")
    else:
        align = _align_since_8_4
        b.note("PyramidROIAlign_TRT follows its attributes of TensorRT 8.4, which no engine from a UFF file did.")
    return _in_layout_of(b, node, 1, align(b, node, boxes, maps, positive_int(node, "pooled_size")))


def _ordered(b: Builder, boxes: Tensor) -> list[Tensor]:
    """The corners of normalised boxes, low before high and within the image."""
    pair = columns(b, boxes, 0, 2), columns(b, boxes, 2, 4)
    return corners(b, clamp(b, b.op("Concat", b.op("Min", *pair), b.op("Max", *pair), axis=2), 1))


def _align_legacy(b: Builder, node: ir.Node, boxes: Tensor, maps: list[Tensor], size: int) -> Tensor:
    height, width = positives(node, "legacy_image_size", 2)
    likely = [4 * side for side in maps[0].shape[2:]]
    if likely != [height, width] and attr(node, "legacy_image_size", None) is None:
        b.note(
            f"Levels are chosen for a {height}x{width} image, as by the stock plugin. If yours was rebuilt for this "
            f"model, give --plugin-option {node.op_type}.legacy_image_size={likely[0]},{likely[1]}."
        )
    y1, x1, y2, x2 = _ordered(b, boxes)
    threshold = _CANONICAL_AREA / (8 * height * width)
    pyramid = Pyramid(b, maps, levels(b, _area(b, y1, x1, y2, x2), threshold, len(maps)))
    ys, xs = (
        b.op("Mul", between(b, low, high, _corner_to_corner(size)), apply(b, "Sub", side, 1))
        for low, high, side in ((y1, y2, pyramid.height), (x1, x2, pyramid.width))
    )
    return pyramid.sample(ys, xs)


def _align_since_8_4(b: Builder, node: ir.Node, boxes: Tensor, maps: list[Tensor], size: int) -> Tensor:
    if setting(node, "sampling_ratio") == 0:
        raise NodeError(
            "sampling_ratio 0 takes a different number of samples for each box, which has no fixed-shape form here. "
            f"Give {flag(node, 'sampling_ratio')}=2 for an approximation, or {flag(node, 'legacy')}=1 if the model "
            "ran as UFF."
        )
    samples, transform = positive_int(node, "sampling_ratio"), setting(node, "roi_coords_transform")
    if transform not in (-1, 0, 1, 2) or (transform, size) == (-1, 1):
        raise NodeError(
            f"roi_coords_transform {transform} is undefined here. Set {flag(node, 'roi_coords_transform')}."
        )
    height, width = positives(node, "image_size", 2)
    if not setting(node, "roi_coords_swap"):
        boxes = b.op("Gather", boxes, b.ints([1, 0, 3, 2]), axis=2)
    if setting(node, "roi_coords_absolute"):
        boxes = apply(b, "Div", boxes, [height, width] * 2)
    y1, x1, y2, x2 = _ordered(b, boxes)
    extra = bool(setting(node, "roi_coords_plusone"))
    area = _area(b, y1, x1, apply(b, "Add", y2, extra / height), apply(b, "Add", x2, extra / width))
    pyramid = Pyramid(b, maps, levels(b, area, positive_int(node, "fpn_scale") ** 2 / (4 * height * width), len(maps)))
    on_corners = transform == -1
    check_table(size * samples, size * samples)
    shares = ((np.arange(size * samples) + 0.5 * (transform > 0)) / (samples * (size - on_corners))).tolist()
    ys, xs = (
        apply(b, "Sub", b.op("Mul", between(b, low, high, shares), apply(b, "Sub", side, on_corners)), shift)
        for shift in [0.5 * (transform == 2)]
        for low, high, side in ((y1, y2, pyramid.height), (x1, x2, pyramid.width))
    )
    fine = pyramid.sample(ys, xs)
    cells = reshape(b, fine, [*fine.shape[:2], size, samples, size, samples, fine.shape[-1]])
    return b.op("ReduceMean", cells, axes=[3, 5], keepdims=0)


@lowers("MultilevelCropAndResize_TRT")
def multilevel_crop_and_resize(
    b: Builder, node: ir.Node, boxes: Tensor, p2: Tensor, p3: Tensor, p4: Tensor, p5: Tensor, p6: Tensor
) -> Tensor:
    maps, size = _maps(b, node, [p2, p3, p4, p5, p6]), positive_int(node, "pooled_size")
    _, height, width = positives(node, "image_size", 3)
    y1, x1, y2, x2 = corners(b, rows(b, boxes, 4, "boxes"))
    pyramid = Pyramid(b, maps, levels(b, _area(b, y1, x1, y2, x2), _CANONICAL_AREA / 4, len(maps)))
    check_table(size, size)
    scale, shares = pyramid.by_level([0.5**level for level in range(2, 7)]), ((np.arange(size) + 0.5) / size).tolist()
    crops = pyramid.sample(*(b.op("Mul", between(b, low, high, shares), scale) for low, high in ((y1, y2), (x1, x2))))
    # The plugin left the output of any other box unwritten.
    usable = [
        _all(b, apply(b, "GreaterOrEqual", low, 0), b.op("Less", low, high), apply(b, "LessOrEqual", high, side))
        for low, high, side in ((y1, y2, height), (x1, x2, width))
    ]
    return _in_layout_of(b, node, 1, apply(b, "Where", unsqueeze(b, _all(b, *usable), [3, 4]), crops, 0))


@lowers("SpecialSlice_TRT")
def special_slice(b: Builder, node: ir.Node, detections: Tensor) -> Tensor:
    return columns(b, rows(b, detections, 6, "detections"), 0, 4)
