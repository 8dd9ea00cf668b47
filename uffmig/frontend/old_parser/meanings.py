"""What the graph says of each tensor, and how the parser's data lies against that."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from uffmig.core.tensors import Array, Port
from uffmig.frontend.old_parser.network import Dims, Tensor

# For each axis of the graph's tensor, the axis of the data that holds it. None is for one of size 1 that it lacks.
Axes = tuple[int | None, ...]
PLANAR: Axes = (None, 1, 2, 0)  # a channels-last map that lies as C,H,W


@dataclass(frozen=True, slots=True)
class Meaning:
    """A tensor as TensorFlow has it, at a batch of one item."""

    shape: Dims
    is_int: bool = False
    value: Array | None = None
    is_sizes: bool = False  # it holds sizes, the batch's among them
    has_batch: bool = False  # axis 0 grows with the batch
    moves_batch: bool = False  # another axis does
    has_unknown_axes: bool = False  # a private plugin made it, and may have padded its shape in any way
    is_stock: bool = False  # a plugin made it, by its published definition
    # Of a plugin, for each input: whether it takes a channels-last map as C,H,W. None is for either.
    takes_planar: tuple[bool | None, ...] = ()

    @property
    def item_shape(self) -> Dims:
        return self.shape[1:] if self.shape[:1] == (1,) else self.shape

    def spans(self, axis: int) -> bool:
        """Whether the axis can hold more than one element."""
        return self.shape[axis] > 1 or (axis == 0 and self.has_batch)


Meanings = dict[Port, Meaning]


@functools.lru_cache(maxsize=4096)
def row_major(dims: Dims) -> Dims:
    return tuple(math.prod(dims[axis + 1 :]) for axis in range(len(dims)))


@dataclass(frozen=True, slots=True)
class Placement:
    """Data of size `dims` that holds a tensor of `shape`. A step along an axis is `strides` elements in the tensor."""

    shape: Dims
    dims: Dims
    strides: Dims

    @classmethod
    def in_order(cls, shape: Dims, dims: Dims) -> Placement | None:
        return cls(shape, dims, row_major(dims)) if math.prod(shape) == math.prod(dims) else None

    @classmethod
    def along(cls, axes: Axes, shape: Dims, dims: Dims) -> Placement | None:
        """None if the sizes do not fit."""
        strides = [0] * len(dims)
        for axis, size, stride in zip(axes, shape, row_major(shape), strict=True):
            if axis is None and size == 1:
                continue
            if axis is None or size != dims[axis]:
                return None
            strides[axis] = stride
        return cls(shape, dims, tuple(strides)) if math.prod(shape) == math.prod(dims) else None

    @property
    def is_in_order(self) -> bool:
        steps = zip(self.dims, self.strides, row_major(self.dims), strict=True)
        return all(size == 1 or stride == wanted for size, stride, wanted in steps)

    @property
    def is_planar(self) -> bool:
        return len(self.shape) == 4 and PLANAR in self.axes()

    def axes(self) -> Iterator[Axes]:
        """Every way to pair the axes. Only sizes of 1 leave a choice, and there is none if the data splits an axis."""
        ones = [axis for axis, size in enumerate(self.dims) if size == 1]
        places = {(self.dims[axis], self.strides[axis]): axis for axis in range(len(self.dims))}
        choices: list[Sequence[int | None]] = []
        for size, stride in zip(self.shape, row_major(self.shape), strict=True):
            if size == 1:
                choices.append([*ones, None] if choices else [None, *ones])  # the batch axis is seldom there
            elif (size, stride) in places:
                choices.append([places[size, stride]])
            else:
                return
        for axes in itertools.product(*choices):
            taken = [axis for axis in axes if axis is not None]
            if len(set(taken)) == len(taken):
                yield axes

    def transposed(self, permutation: Sequence[int]) -> Placement:
        dims, strides = ([row[axis] for axis in permutation] for row in (self.dims, self.strides))
        return Placement(self.shape, tuple(dims), tuple(strides))

    def after(self, moved: Tensor) -> Placement | None:
        """The same tensor behind a layer that only moves data. None if that shuffles it."""
        if moved.layer.kind == "transpose":
            return self.transposed(moved.layer.settings["permutation"])
        if moved.layer.kind == "reshape":
            return Placement.in_order(self.shape, moved.dims) if self.is_in_order else None
        return self
