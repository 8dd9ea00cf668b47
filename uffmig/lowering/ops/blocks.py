"""Ops that trade space for depth or for batch."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import END, cast, channels_first, is_channels_last, reshape, slice_axes, transpose
from uffmig.lowering.ops.slicing import pad_axes
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, is_static, show


@lowers("DepthToSpace", "SpaceToDepth")
def trade_depth(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4)
    block = attr(node, "block_size")

    def compute(t: Tensor) -> Tensor:
        depth, area = t.shape[1], t.shape[2:]
        if node.op_type == "DepthToSpace":
            rests, sizes = [depth % block**2], [depth // block**2, *(size * block for size in area)]
        else:
            rests, sizes = [size % block for size in area], [depth * block**2, *(size // block for size in area)]
        if any(isinstance(rest, int) and rest for rest in rests):
            raise NodeError(f"its block size {block} does not divide {show(x.shape)}. Check --shape.")
        return b.op(node.op_type, t, shape=[t.shape[0], *map(b.derived_size, sizes)], blocksize=block)

    return channels_first(b, x, is_channels_last(node), compute)


@lowers("PadSpace")
def pad_space(b: Builder, node: ir.Node, x: Tensor, amounts: Tensor) -> Tensor:
    """Our own op, left of a SpaceToBatchND that became a dilation."""
    amounts.require_rank(2)
    before, after = (b.ints(np.zeros((rows, 2))) for rows in (1, x.rank - 1 - amounts.shape[0]))
    rows = [part for part in (before, cast(b, amounts, np.int64), after) if part.shape[0]]
    return pad_axes(b, x, b.op("Concat", *rows, axis=0))


def _block_of(x: Tensor, block_shape: Tensor) -> list[int]:
    if not is_static(x.shape[1:]):
        raise UnsupportedError(f"needs fixed sizes, and gets {show(x.shape)}. Give them with --shape.")
    return block_shape.ints("block shape")


@lowers("SpaceToBatchND")
def space_to_batch(b: Builder, node: ir.Node, x: Tensor, block_shape: Tensor, amounts: Tensor) -> Tensor:
    x = pad_space(b, node, x, amounts)
    block = _block_of(x, block_shape)
    count = len(block)
    cells, rest = [size // step for size, step in zip(x.shape[1:], block, strict=False)], x.shape[count + 1 :]
    split = reshape(b, x, [x.shape[0], *(size for pair in zip(cells, block, strict=True) for size in pair), *rest])
    perm = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, split.rank)]
    return reshape(b, transpose(b, split, perm), [x.shape[0] * math.prod(block), *cells, *rest])


@lowers("BatchToSpaceND")
def batch_to_space(b: Builder, node: ir.Node, x: Tensor, block_shape: Tensor, crops: Tensor) -> Tensor:
    block, amounts = _block_of(x, block_shape), crops.ints("crops")
    count = len(block)
    split = reshape(b, x, [*block, -1, *x.shape[1:]])
    perm = [count, *(axis for i in range(count) for axis in (count + 1 + i, i)), *range(2 * count + 1, split.rank)]
    grown = [size * step for size, step in zip(x.shape[1:], block, strict=False)]
    whole = reshape(b, transpose(b, split, perm), [split.shape[count], *grown, *x.shape[count + 1 :]])
    pairs = enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1)
    return slice_axes(b, whole, {axis: (first, -last or END, 1) for axis, (first, last) in pairs if first or last})


@lowers("SpaceToBatch", "BatchToSpace")
def trade_batch_in_squares(b: Builder, node: ir.Node, x: Tensor, amounts: Tensor) -> Tensor:
    general = space_to_batch if node.op_type == "SpaceToBatch" else batch_to_space
    return general(b, node, x, b.ints([attr(node, "block_size")] * 2), amounts)
