"""Plugins that cut a fixed-size crop out of feature maps for each region.

They sample with Gather, since TensorRT-RTX has no RoiAlign and opset 13 no GridSample.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.stock import is_legacy_align
from uffmig.frontend.graph import attr, spec_of
from uffmig.lowering.boxes import ordered, swap_x_and_y
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, blend, cast, clamp, columns, floats, reshape, transpose, unsqueeze
from uffmig.lowering.operands import flag, is_interleaved, planar, positive_int, positives, rows, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, show

_CANONICAL_AREA = 224**2  # of a region that the FPN paper assigns to P4
_EXACT_IN_FLOAT32 = 2**24


class _Pyramid:
    """Feature maps joined into one table of pixels, so that each region reads its own level only."""

    def __init__(self, b: Builder, maps: Sequence[Tensor], level: Tensor | None = None) -> None:
        """`maps` are NCHW. `level` is (batch, regions, 1), and is not needed for a single map."""
        self._b, self._level = b, level
        batch, channels = maps[0].shape[:2]
        if any(x.shape[1] != channels for x in maps):
            shapes = ", ".join(show(x.shape) for x in maps)
            raise NodeError(f"its feature maps {shapes} differ in channels. Check its inputs in the plugin map.")
        sizes = np.array([x.shape[2:] for x in maps])
        areas = sizes.prod(axis=1)
        if areas.sum() > _EXACT_IN_FLOAT32:
            raise NodeError(f"its feature maps have more than {_EXACT_IN_FLOAT32} pixels. Check --shape.")
        pixels = [transpose(b, reshape(b, x, [batch, channels, -1]), [0, 2, 1]) for x in maps]
        self._table = b.op("Concat", *pixels, axis=1) if len(maps) > 1 else pixels[0]
        self.height, self.width = self.by_level(sizes[:, 0].tolist()), self.by_level(sizes[:, 1].tolist())
        self._first = self.by_level((areas.cumsum() - areas).tolist())

    def by_level(self, values: Sequence[float]) -> Tensor:
        if self._level is None:
            return floats(self._b, values[0])
        return self._b.op("Gather", floats(self._b, values), self._level, axis=0)

    def sample(self, ys: Tensor, xs: Tensor) -> Tensor:
        """From pixel positions (batch, regions, n) to (batch, regions, rows, columns, C). Borders extend outward."""
        b = self._b
        *ys_around, down = self._neighbours(ys, self.height)
        *xs_around, across = self._neighbours(xs, self.width)
        down, across = unsqueeze(b, down, [3, 4]), unsqueeze(b, across, [2, 4])
        lines = []
        for row in ys_around:
            start = unsqueeze(b, b.op("Add", b.op("Mul", row, self.width), self._first), [3])
            left, right = (self._read(b.op("Add", start, unsqueeze(b, column, [2]))) for column in xs_around)
            lines.append(blend(b, left, right, across))
        return blend(b, lines[0], lines[1], down)

    def _neighbours(self, positions: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        b = self._b
        inside = clamp(b, positions, apply(b, "Sub", size, 1))
        low = b.op("Floor", inside)
        return low, b.op("Ceil", inside), b.op("Sub", inside, low)

    def _read(self, places: Tensor) -> Tensor:
        b, (batch, _, channels) = self._b, self._table.shape
        flat = reshape(b, cast(b, places, np.int64), [batch, -1, 1])
        found = b.op("GatherND", self._table, flat, batch_dims=1, shape=[batch, flat.shape[1], channels])
        return reshape(b, found, [*places.shape, channels])


def _levels(b: Builder, area: Tensor, first_threshold: float, count: int) -> Tensor:
    """The first level takes areas up to the threshold, and each next one four times as much."""
    above = apply(b, "Greater", area, first_threshold * 4.0 ** np.arange(count - 1))
    return cast(b, b.op("ReduceSum", cast(b, above, np.float32), b.ints([2]), keepdims=1), np.int64)


def _coordinates(b: Builder, boxes: Tensor) -> list[Tensor]:
    return [columns(b, boxes, at, at + 1) for at in range(4)]


def _between(b: Builder, start: Tensor, end: Tensor, shares: Sequence[float]) -> Tensor:
    """Exact at both ends, so that a box which touches the border never samples outside by rounding."""
    far = np.array(shares, np.float32)
    return b.op("Add", apply(b, "Mul", start, 1 - far), apply(b, "Mul", end, far))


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
    pyramid = _Pyramid(b, [planar(b, node, 0, features)])
    y1, x1, y2, x2 = _coordinates(b, rows(b, boxes, 4, "boxes"))
    ys = _between(b, y1, y2, _corner_to_corner(positive_int(node, "crop_height")))
    xs = _between(b, x1, x2, _corner_to_corner(positive_int(node, "crop_width")))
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


def _align_legacy(b: Builder, node: ir.Node, boxes: Tensor, maps: list[Tensor], size: int) -> Tensor:
    height, width = positives(node, "legacy_image_size", 2)
    likely = [4 * side for side in maps[0].shape[2:]]
    if likely != [height, width] and attr(node, "legacy_image_size", None) is None:
        b.note(
            f"Levels are chosen for a {height}x{width} image, as by the stock plugin. If yours was rebuilt for this "
            f"model, give --plugin-option {node.op_type}.legacy_image_size={likely[0]},{likely[1]}."
        )
    y1, x1, y2, x2 = _coordinates(b, clamp(b, ordered(b, boxes), 1))
    threshold = _CANONICAL_AREA / (8 * height * width)
    pyramid = _Pyramid(b, maps, _levels(b, _area(b, y1, x1, y2, x2), threshold, len(maps)))
    ys, xs = (
        b.op("Mul", _between(b, low, high, _corner_to_corner(size)), apply(b, "Sub", side, 1))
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
        boxes = swap_x_and_y(b, boxes)
    if setting(node, "roi_coords_absolute"):
        boxes = apply(b, "Div", boxes, [height, width] * 2)
    y1, x1, y2, x2 = _coordinates(b, clamp(b, ordered(b, boxes), 1))
    extra = bool(setting(node, "roi_coords_plusone"))
    area = _area(b, y1, x1, apply(b, "Add", y2, extra / height), apply(b, "Add", x2, extra / width))
    threshold = positive_int(node, "fpn_scale") ** 2 / (4 * height * width)
    pyramid = _Pyramid(b, maps, _levels(b, area, threshold, len(maps)))
    on_corners = transform == -1
    check_table(size * samples, size * samples)
    shares = ((np.arange(size * samples) + 0.5 * (transform > 0)) / (samples * (size - on_corners))).tolist()
    shift = 0.5 if transform == 2 else 0
    ys, xs = (
        apply(b, "Sub", b.op("Mul", _between(b, low, high, shares), apply(b, "Sub", side, on_corners)), shift)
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
    y1, x1, y2, x2 = _coordinates(b, rows(b, boxes, 4, "boxes"))
    pyramid = _Pyramid(b, maps, _levels(b, _area(b, y1, x1, y2, x2), _CANONICAL_AREA / 4, len(maps)))
    check_table(size, size)
    scale, shares = pyramid.by_level([0.5**level for level in range(2, 7)]), ((np.arange(size) + 0.5) / size).tolist()
    crops = pyramid.sample(*(b.op("Mul", _between(b, low, high, shares), scale) for low, high in ((y1, y2), (x1, x2))))
    # The plugin left the output of any other box unwritten.
    usable = [
        _all(b, apply(b, "GreaterOrEqual", low, 0), b.op("Less", low, high), apply(b, "LessOrEqual", high, side))
        for low, high, side in ((y1, y2, height), (x1, x2, width))
    ]
    return _in_layout_of(b, node, 1, apply(b, "Where", unsqueeze(b, _all(b, *usable), [3, 4]), crops, 0))


@lowers("SpecialSlice_TRT")
def special_slice(b: Builder, node: ir.Node, detections: Tensor) -> Tensor:
    return columns(b, rows(b, detections, 6, "detections"), 0, 4)
