"""Reductions, and the ops that rank along an axis."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.idioms import cast, squeeze, unsqueeze, where
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, has_batch

_REDUCTIONS = {"All": "Min", "Any": "Max", "Max": "Max", "Mean": "Mean", "Min": "Min", "Prod": "Prod", "Sum": "Sum"}


@lowers(*_REDUCTIONS)
def reduce(b: Builder, node: ir.Node, x: Tensor, axes: Tensor) -> Tensor:
    chosen = sorted({x.axis(axis) for axis in axes.ints("axes")})
    keep = int(attr(node, "keep_dims", False))
    if not chosen:  # in ONNX, no axes would mean all of them
        return x
    if node.op_type == "Sum":
        return b.op("ReduceSum", x, b.ints(chosen), keepdims=keep)
    numbers = cast(b, x, np.int32) if x.dtype == bool else x
    return cast(b, b.op(f"Reduce{_REDUCTIONS[node.op_type]}", numbers, axes=chosen, keepdims=keep), x.dtype)


@lowers("ArgMax", "ArgMin")
def arg_extreme(b: Builder, node: ir.Node, x: Tensor, axis: Tensor) -> Tensor:
    along = x.axis(axis.integer("axis"))
    lead = [0] if x.rank == 1 else []  # TensorRT ranks only in tensors of two or more axes
    numbers = cast(b, x, np.float32) if x.dtype == bool else x
    indices = b.op(node.op_type, unsqueeze(b, numbers, lead), axis=along + len(lead), keepdims=0)
    return cast(b, squeeze(b, indices, lead), attr(node, "output_type", np.int64))


@lowers("TopKV2")
def top_k(b: Builder, node: ir.Node, x: Tensor, k: Tensor) -> list[Tensor]:
    lead = [0] if x.rank == 1 else []
    results = b.multi_op("TopK", 2, unsqueeze(b, x, lead), b.ints([k.integer("k")]), axis=x.axis(-1) + len(lead))
    values, indices = (squeeze(b, result, lead) for result in results)
    return [values, cast(b, indices, attr(node, "index_type", np.int32))]


@lowers("Cumsum")
def cumulative_sum(b: Builder, node: ir.Node, x: Tensor, axis: Tensor) -> Tensor:
    along = x.axis(axis.integer("axis"))
    if b.freed_batch and has_batch(x.shape[along]):
        raise BatchIsFixedError
    exclusive, reverse = (int(attr(node, name, False)) for name in ("exclusive", "reverse"))
    return b.op("CumSum", x, b.ints(along), exclusive=exclusive, reverse=reverse)


@lowers("OneHot")
def one_hot(b: Builder, node: ir.Node, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    # A comparison gives TensorFlow's all-off rows for negative indices, which ONNX's OneHot wraps around.
    axis, count = indices.axis(attr(node, "axis", -1), extra=1), depth.integer("depth")
    if not 0 < count <= 2**24:
        raise NodeError(f"its depth {count} is out of range. Export the graph again.")
    classes = b.const(np.arange(count).reshape([-1] + [1] * (indices.rank - axis)), np.int32)
    column = b.op("Unsqueeze", cast(b, indices, np.int32), b.ints([axis]))
    return where(b, b.op("Equal", column, classes), on, off)
