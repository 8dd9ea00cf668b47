"""The plugins between a detector's convolutions and its suppression."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import FLATTEN_CONCATS
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import channels_first, reshape, sizes_of, transpose
from uffmig.lowering.operands import FIX_THE_MAP, item_size, numbers, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, show


@lowers(*FLATTEN_CONCATS)
def flatten_concat(b: Builder, node: ir.Node, first: Tensor, *rest: Tensor) -> Tensor:
    axis = attr(node, "axis", 1) if node.op_type == "FlattenConcat_TRT" else 1  # JetBot's reads no attribute
    if axis not in (1, 2, 3):
        raise NodeError(f"its axis is {axis}, and must be 1, 2 or 3. {FIX_THE_MAP}")
    parts = []
    for x, channels_last in zip((first, *rest), attr(node, "channels_last"), strict=True):
        if channels_last and x.rank == 4:
            b.note("A feature map that comes straight from its layer is flattened channels-first, as the plugin did.")
            x = transpose(b, x, [0, 3, 1, 2])
        if any(size != 1 for size in x.shape[1:axis]):
            raise NodeError(f"axis {axis} needs sizes of 1 before it, and an input is {show(x.shape)}. {FIX_THE_MAP}")
        parts.append(reshape(b, x, [x.shape[0], item_size(x)]))
    batched = next((part for part in parts if part.shape[0] != 1), parts[0])
    joined = b.op("Concat", *(_for_each_item(b, part, batched) for part in parts), axis=1)
    return reshape(b, joined, [joined.shape[0], *(joined.shape[1] if at == axis else 1 for at in (1, 2, 3))])


@lowers("BatchTilePlugin_TRT")
def batch_tile(b: Builder, node: ir.Node, items: Tensor, x: Tensor) -> Tensor:
    x.require_rank(4, 5)  # the plugin saw rank 4, with or without a batch axis in front
    if x.shape[:-3] != (1,) * (x.rank - 3):
        raise NodeError(f"its second input must be [1, C, H, W], not {show(x.shape)}. {FIX_THE_MAP}")
    return _for_each_item(b, reshape(b, x, [1, *x.shape[-3:]]), items)


@lowers("Normalize_TRT")
def normalize(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4)
    weights = np.array(numbers(node, "weights"))

    def compute(t: Tensor) -> Tensor:
        needed = 1 if setting(node, "channelShared") else t.shape[1]
        b.require_equal(len(weights), needed, f"has {len(weights)} weights and needs {needed}. {FIX_THE_MAP}")
        axes = b.ints([1, 2, 3] if setting(node, "acrossSpatial") else [1])
        squares = b.op("ReduceSum", b.op("Mul", t, t), axes, keepdims=1)
        length = b.op("Sqrt", b.op("Add", squares, b.const(setting(node, "eps"), t.dtype)))
        return b.op("Mul", b.op("Div", t, length), b.const(weights.reshape(1, -1, 1, 1), t.dtype))

    return channels_first(b, x, attr(node, "channels_last")[0], compute)


def _for_each_item(b: Builder, x: Tensor, items: Tensor) -> Tensor:
    if x.shape[0] == items.shape[0]:
        return x
    target = sizes_of(b, (items, 0, 1), (x, 1, x.rank))
    return b.op("Expand", x, target, shape=[items.shape[0], *x.shape[1:]])
