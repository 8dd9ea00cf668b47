"""Steps that the plugins which select boxes share."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, unsqueeze
from uffmig.lowering.rcnn.operands import apply, clamp, columns, positives
from uffmig.lowering.suppression import stable_top_k, take_rows
from uffmig.lowering.tensor import Tensor

_FINITE_GROWTH = 60.0  # any larger box is clipped to the same result, but would overflow into NaN first
_TAO_GROWTH = math.log(1000 / 16)


def move(b: Builder, near: Tensor, size: Tensor, offsets: Tensor, growth: float = _FINITE_GROWTH) -> list[Tensor]:
    """The new near and far corners. Offsets are two shifts in units of the size, then two logarithms of growth."""
    centre = b.op("Add", near, b.op("Mul", size, apply(b, "Add", columns(b, offsets, 0, 2), 0.5)))
    grown = b.op("Mul", size, b.op("Exp", apply(b, "Min", columns(b, offsets, 2, 4), growth)))
    half = apply(b, "Mul", grown, 0.5)
    return [b.op("Sub", centre, half), b.op("Add", centre, half)]


def decode_normalised(b: Builder, node: ir.Node, boxes: Tensor, offsets: Tensor) -> Tensor:
    """As NVIDIA's Mask R-CNN sample does."""
    near, far = columns(b, boxes, 0, 2), columns(b, boxes, 2, 4)
    scaled = apply(b, "Mul", offsets, positives(node, "offset_multipliers", 4))
    return clamp(b, b.op("Concat", *move(b, near, b.op("Sub", far, near), scaled), axis=2), 1)


def decode_pixels(b: Builder, boxes: Tensor, offsets: Tensor, image: Sequence[int]) -> Tensor:
    """As TAO's Mask R-CNN does: a box includes its far corner's pixel."""
    near, far = columns(b, boxes, 0, 2), columns(b, boxes, 2, 4)
    near, far = move(b, near, apply(b, "Add", b.op("Sub", far, near), 1), offsets, _TAO_GROWTH)
    return clamp(b, b.op("Concat", near, apply(b, "Sub", far, 1), axis=2), [image[0] - 1, image[1] - 1] * 2)


def best_kept(b: Builder, rows: Tensor, merit: Tensor, count: int) -> Tensor:
    """The `count` best rows of positive merit, filled up with zeros. With a mask as merit, they keep their order."""
    best, order = stable_top_k(b, cast(b, merit, np.float32), count)
    chosen = apply(b, "Where", unsqueeze(b, apply(b, "Greater", best, 0), [2]), take_rows(b, rows, order), 0)
    if missing := count - chosen.shape[1]:
        return b.op("Pad", chosen, b.ints([0, 0, 0, 0, missing, 0]), mode="constant")
    return chosen
