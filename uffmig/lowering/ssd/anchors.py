"""The plugins that make anchor boxes. Their results are constants, which every batch item shares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.stock import GRID_ANCHORS
from uffmig.core.tensors import Array
from uffmig.frontend.graph import attr
from uffmig.lowering.boxes import grid_boxes
from uffmig.lowering.builder import Builder
from uffmig.lowering.operands import FIX_THE_MAP, numbers, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, is_static

_FIRST_SCALE = 0.1  # compiled into GridAnchor_TRT
_MAX_CELLS = 2**22
_CLOSE = 1e-5  # of corners that were computed in float32


@dataclass(frozen=True)
class Grid:
    """The attributes of GridAnchor_TRT."""

    maps: list[tuple[int, int]]
    ratios: list[float]
    smallest: float
    largest: float

    def layers(self) -> Iterator[Array]:
        scales = [*np.linspace(self.smallest, self.largest, len(self.maps)), 1.0]
        for layer, (height, width) in enumerate(self.maps):
            scale = scales[layer]
            if layer:
                kinds = [*((scale, ratio) for ratio in self.ratios), (math.sqrt(scale * scales[layer + 1]), 1.0)]
            else:
                kinds = list(zip((_FIRST_SCALE, scale, scale), self.ratios, strict=False))
            yield _boxes((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height, kinds)

    def anchors(self) -> Array:
        return np.concatenate(list(self.layers()))


@lowers(*GRID_ANCHORS)
def grid_anchors(b: Builder, node: ir.Node, *ignored: Tensor) -> list[Tensor]:
    grid = stated_grid(node)
    if len(grid.maps) == 1:
        b.note("The only layer's scale is minSize, as a first layer's always is. The plugin divided by zero here.")
    if len(grid.maps) > len(node.outputs):
        raise NodeError("--plugin-option cannot add layers. Correct the plugin map, and convert the frozen graph.")
    if any(height != width for height, width in grid.maps):
        b.note("Columns are spaced by 1/width, as since TensorRT 8.5. Older versions used 1/height, in error.")
    return [_with_variances(b, node, boxes) for boxes in grid.layers()]


def stated_grid(node: ir.Node) -> Grid:
    maps, ratios = stated_maps(node), numbers(node, "aspectRatios")
    if len(ratios) < 3 or min(ratios) <= 0:
        raise NodeError(f"{node.op_type} needs three positive aspectRatios. {FIX_THE_MAP}")
    return Grid(maps, ratios, attr(node, "minSize", 0.2), attr(node, "maxSize", 0.95))


def grid_of(anchors: Array) -> Grid | None:
    """The attributes that make these corners, x first, if any do."""
    corners = anchors.astype(np.float64)
    centres, sides = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
    if len(anchors) < 3 or not (np.isfinite(corners).all() and (sides > 0).all() and (centres > _CLOSE).all()):
        return None
    scales, ratios = np.sqrt(sides.prod(1)), sides[:, 0] / sides[:, 1]
    starts: list[int] = []
    maps, kinds, at = [], 3, 0
    while at < len(anchors):
        width, height = (max(round(0.5 / centre), 1) for centre in centres[at])
        if len(starts) == 1:  # a later layer's ratios share a scale, and one box of another follows
            kinds = int(np.argmax(np.abs(scales[at:] - scales[at]) > _CLOSE)) + 1
        maps.append((height, width))
        starts.append(at)
        at += height * width * kinds
    own_ratios = ratios[starts[1] : starts[1] + kinds - 1] if len(starts) > 1 else ratios[:3]
    if at != len(anchors) or len(own_ratios) < 3:
        return None
    grid = Grid(maps, own_ratios.tolist(), float(scales[1]), float(scales[starts[-1] + 1]))
    return grid if np.allclose(grid.anchors(), corners, 0, _CLOSE) else None


def stated_maps(node: ir.Node) -> list[tuple[int, int]]:
    """The height and width of each of a GridAnchor's layers."""
    sizes = [int(size) for size in numbers(node, "featureMapShapes")]
    layers = attr(node, "numLayers", 6)
    step = 2 if node.op_type == "GridAnchorRect_TRT" else 1
    if len(sizes) != layers * step:
        fitting = f" numLayers={len(sizes) // step} fits." if sizes and not len(sizes) % step else ""
        raise NodeError(f"featureMapShapes has {len(sizes)} sizes for {layers} layers.{fitting} {FIX_THE_MAP}")
    if min(sizes, default=0) < 1 or max(sizes) ** 2 > _MAX_CELLS:
        raise NodeError(f"featureMapShapes={sizes} are no sizes of feature maps. {FIX_THE_MAP}")
    return list(zip(sizes[::step], sizes[step - 1 :: step], strict=True))


@lowers("PriorBox_TRT")
def prior_box(b: Builder, node: ir.Node, features: Tensor, image: Tensor) -> Tensor:
    layouts = attr(node, "channels_last")
    height, width = _extent(features, layouts[0])
    image_size = attr(node, "imgH", 0), attr(node, "imgW", 0)
    image_height, image_width = image_size if all(image_size) else _extent(image, layouts[1])
    steps = attr(node, "stepH", 0), attr(node, "stepW", 0)
    step_y, step_x = steps if all(steps) else (image_height / height, image_width / width)

    ratios = [1.0]
    for ratio in numbers(node, "aspectRatios", optional=True):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if setting(node, "flip") else [ratio]
    smallest, largest = numbers(node, "minSize"), numbers(node, "maxSize", optional=True)
    if not smallest or len(largest) not in (0, len(smallest)):
        raise NodeError(f"maxSize must be empty, or have a size for each of minSize={smallest}. {FIX_THE_MAP}")
    kinds = []
    for at, size in enumerate(smallest):
        kinds.append((size, 1.0))
        if largest:
            kinds.append((math.sqrt(size * largest[at]), 1.0))
        kinds += [(size, ratio) for ratio in ratios[1:]]

    check_table(height, width)
    offset = setting(node, "offset")
    boxes = _boxes((np.arange(width) + offset) * step_x, (np.arange(height) + offset) * step_y, kinds)
    boxes /= [image_width, image_height] * 2
    return _with_variances(b, node, boxes.clip(0, 1) if setting(node, "clip") else boxes)


def _extent(x: Tensor, channels_last: bool) -> Sequence[int]:
    x.require_rank(4)
    sizes = x.shape[1:3] if channels_last else x.shape[2:]
    if not is_static(sizes):
        raise NodeError("its anchors need a fixed input size. Give it with --shape.")
    return sizes


def _boxes(xs: Array, ys: Array, kinds: Sequence[tuple[float, float]]) -> Array:
    """Corners, x first, by row, column and kind. A kind is a scale and a ratio of width to height."""
    scales, roots = np.transpose([(scale, math.sqrt(ratio)) for scale, ratio in kinds])
    return grid_boxes(ys, xs, scales / roots, scales * roots).reshape(-1, 4)[:, [1, 0, 3, 2]]


def _with_variances(b: Builder, node: ir.Node, boxes: Array) -> Tensor:
    variances = numbers(node, "variance")
    if len(variances) != 4:
        raise NodeError(f"variance must be four numbers, not {len(variances)}. {FIX_THE_MAP}")
    return b.const(np.stack([boxes, np.broadcast_to(variances, boxes.shape)]).reshape(1, 2, -1, 1), np.float32)
