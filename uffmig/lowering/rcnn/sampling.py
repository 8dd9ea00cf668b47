"""Bilinear sampling of regions with Gather, since TensorRT-RTX has no RoiAlign and opset 13 no GridSample."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, slice_axes, transpose, unsqueeze
from uffmig.lowering.rcnn.operands import apply, clamp, floats
from uffmig.lowering.tensor import Tensor, show

_EXACT_IN_FLOAT32 = 2**24


class Pyramid:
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
        *rows, down = self._neighbours(ys, self.height)
        *columns, across = self._neighbours(xs, self.width)
        down, across = unsqueeze(b, down, [3, 4]), unsqueeze(b, across, [2, 4])
        lines = []
        for row in rows:
            start = unsqueeze(b, b.op("Add", b.op("Mul", row, self.width), self._first), [3])
            left, right = (self._read(b.op("Add", start, unsqueeze(b, column, [2]))) for column in columns)
            lines.append(self._blend(left, right, across))
        return self._blend(lines[0], lines[1], down)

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

    def _blend(self, start: Tensor, end: Tensor, share: Tensor) -> Tensor:
        b = self._b
        return b.op("Add", start, b.op("Mul", b.op("Sub", end, start), share))


def levels(b: Builder, area: Tensor, first_threshold: float, count: int) -> Tensor:
    """The first level takes areas up to the threshold, and each next one four times as much."""
    above = apply(b, "Greater", area, first_threshold * 4.0 ** np.arange(count - 1))
    return cast(b, b.op("ReduceSum", cast(b, above, np.float32), b.ints([2]), keepdims=1), np.int64)


def corners(b: Builder, boxes: Tensor) -> list[Tensor]:
    return [slice_axes(b, boxes, {2: (at, at + 1, 1)}) for at in range(4)]


def between(b: Builder, start: Tensor, end: Tensor, shares: Sequence[float]) -> Tensor:
    """Exact at both ends, so that a box which touches the border never samples outside by rounding."""
    far = np.array(shares, np.float32)
    return b.op("Add", apply(b, "Mul", start, 1 - far), apply(b, "Mul", end, far))
