"""Boxes, as two corners on the last axis: their parts, grids of them, and how predicted offsets move them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.tensors import Array
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, clamp, columns, floats, pick
from uffmig.lowering.operands import FIX_THE_MAP
from uffmig.lowering.tensor import Tensor

CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER = range(4)
_FINITE_GROWTH = 60.0  # any larger box is clipped to the same result, but would overflow into NaN first
_TAO_GROWTH = math.log(1000 / 16)


def halves(b: Builder, boxes: Tensor) -> tuple[Tensor, Tensor]:
    return columns(b, boxes, 0, 2), columns(b, boxes, 2, 4)


def corners(b: Builder, boxes: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The two coordinates of the near corner and those of the far one, each without the last axis."""
    return [pick(b, boxes, 0), pick(b, boxes, 1)], [pick(b, boxes, 2), pick(b, boxes, 3)]


def swap_x_and_y(b: Builder, boxes: Tensor) -> Tensor:
    return pick(b, boxes, [1, 0, 3, 2])


def ordered(b: Builder, boxes: Tensor) -> Tensor:
    """With the near corner first, whichever diagonal was given."""
    ends = halves(b, boxes)
    return b.op("Concat", b.op("Min", *ends), b.op("Max", *ends), axis=boxes.rank - 1)


def clipped(b: Builder, boxes: Tensor) -> Tensor:
    return apply(b, "Clip", boxes, 0, 1)


def grid_boxes(ys: Sequence[float] | Array, xs: Sequence[float] | Array, heights: Array, widths: Array) -> Array:
    """A box of each shape around each point: (y1, x1, y2, x2), as [row, column, shape, 4]."""
    check_table(len(ys), len(xs), len(heights), 4)
    centres = np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=-1)[:, :, None]
    half = np.stack([heights, widths], axis=-1) / 2
    return np.concatenate([centres - half, centres + half], axis=-1)


def decode(b: Builder, offsets: Tensor, priors: Tensor, variances: Tensor | None, code_type: int) -> Tensor:
    """As NMS_TRT does, x first. All have four numbers on the last axis, and broadcast against each other."""
    if code_type not in (CORNER, CENTER_SIZE, CORNER_SIZE, TF_CENTER):
        raise NodeError(f"its codeType is {code_type}, and must be 0, 1, 2 or 3. {FIX_THE_MAP}")
    if code_type == TF_CENTER:
        offsets = swap_x_and_y(b, offsets)
    if variances is not None:
        offsets = b.op("Mul", offsets, variances)
    if code_type == CORNER:
        return b.op("Add", priors, offsets)
    near, far = halves(b, priors)
    size, half = b.op("Sub", far, near), floats(b, 0.5)
    if code_type == CORNER_SIZE:
        return b.op("Add", priors, b.op("Mul", offsets, b.op("Concat", size, size, axis=size.rank - 1)))
    shift, growth = halves(b, offsets)
    centre = b.op("Add", b.op("Mul", shift, size), b.op("Mul", b.op("Add", near, far), half))
    reach = b.op("Mul", b.op("Exp", growth), b.op("Mul", size, half))
    return b.op("Concat", b.op("Sub", centre, reach), b.op("Add", centre, reach), axis=offsets.rank - 1)


def move(b: Builder, near: Tensor, size: Tensor, offsets: Tensor, growth: float = _FINITE_GROWTH) -> list[Tensor]:
    """The new near and far corners. Offsets are two shifts in units of the size, then two logarithms of growth."""
    centre = b.op("Add", near, b.op("Mul", size, apply(b, "Add", columns(b, offsets, 0, 2), 0.5)))
    grown = b.op("Mul", size, b.op("Exp", apply(b, "Min", columns(b, offsets, 2, 4), growth)))
    half = apply(b, "Mul", grown, 0.5)
    return [b.op("Sub", centre, half), b.op("Add", centre, half)]


def decode_normalised(b: Builder, boxes: Tensor, offsets: Tensor, multipliers: Sequence[float]) -> Tensor:
    """As NVIDIA's Mask R-CNN sample does."""
    near, far = halves(b, boxes)
    scaled = apply(b, "Mul", offsets, multipliers)
    return clamp(b, b.op("Concat", *move(b, near, b.op("Sub", far, near), scaled), axis=2), 1)


def decode_pixels(b: Builder, boxes: Tensor, offsets: Tensor, image: Sequence[int]) -> Tensor:
    """As TAO's Mask R-CNN does: a box includes its far corner's pixel."""
    near, far = halves(b, boxes)
    near, far = move(b, near, apply(b, "Add", b.op("Sub", far, near), 1), offsets, _TAO_GROWTH)
    return clamp(b, b.op("Concat", near, apply(b, "Sub", far, 1), axis=2), [image[0] - 1, image[1] - 1] * 2)
