"""Ops that read, change or build shapes."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.frontend.graph import attr
from uffmig.lowering import idioms
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.idioms import blend, cast, same_type, shape_of, sizes_in, unsqueeze
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, is_static, show


@lowers("Shape")
def shape(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return cast(b, shape_of(b, x), attr(node, "out_type", np.int32))


@lowers("ShapeN")
def shape_n(b: Builder, node: ir.Node, *tensors: Tensor) -> list[Tensor]:
    return [shape(b, node, x) for x in tensors]


@lowers("Size")
def size(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return cast(b, b.op("ReduceProd", shape_of(b, x), axes=[0], keepdims=0), attr(node, "out_type", np.int32))


@lowers("Rank")
def rank(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.const(x.rank, np.int32)


@lowers("Reshape")
def reshape(b: Builder, node: ir.Node, x: Tensor, target: Tensor) -> Tensor:
    sizes = sizes_in(b, target)
    if target.known is None:
        return b.op("Reshape", x, cast(b, target, np.int64), shape=sizes)
    if sizes[:1] == [-1] and -1 in sizes[1:] and x.rank:  # a converter wrote the unknown batch size as a number
        b.note("The target shape has -1 twice. The first is read as the batch.")
        return idioms.reshape(b, x, [x.shape[0], *sizes[1:]])
    if sizes and b.batch_for(sizes[0], x) != sizes[0]:
        return idioms.reshape(b, x, [b.batch_for(sizes[0], x), *sizes[1:]])
    return idioms.reshape(b, x, sizes, computed=target)


@lowers("Flatten")
def flatten(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    """UFF's own op: TensorFlow has none."""
    return idioms.reshape(b, x, [x.shape[x.axis(0)], -1])


@lowers("FlattenRegions")
def flatten_regions(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    """Our own op. At ranks 2 and 4 the graph has kept its own reshape, which made the regions part of the batch."""
    return idioms.reshape(b, x, [*x.shape[: 2 if x.rank in (3, 5) else 1], -1])


@lowers("ExpandDims")
def expand_dims(b: Builder, node: ir.Node, x: Tensor, axis: Tensor) -> Tensor:
    return unsqueeze(b, x, [x.axis(axis.integer("axis"), extra=1)])


@lowers("Squeeze")
def squeeze(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    axes = attr(node, "squeeze_dims", [])
    if axes:
        return idioms.squeeze(b, x, sorted({x.axis(axis) for axis in axes}))
    if not is_static(x.shape):
        if b.freed_batch == 1:
            raise BatchIsFixedError
        b.note("This Squeeze names no axes. Free axes are kept; TensorFlow drops one too whenever its size is 1.")
    return idioms.squeeze(b, x, [axis for axis, length in enumerate(x.shape) if length == 1])


@lowers("Transpose")
def transpose(b: Builder, node: ir.Node, x: Tensor, permutation: Tensor) -> Tensor:
    perm = [x.axis(axis) for axis in permutation.ints("permutation")]
    if sorted(perm) != list(range(x.rank)):
        raise NodeError(f"{perm} is no permutation of the axes of {show(x.shape)}. Check --shape.")
    return idioms.transpose(b, x, perm)


@lowers("InvertPermutation")
def invert_permutation(b: Builder, node: ir.Node, permutation: Tensor) -> Tensor:
    return b.const(np.argsort(permutation.ints("permutation")), permutation.dtype)


@lowers("ListDiff")
def list_diff(b: Builder, node: ir.Node, items: Tensor, unwanted: Tensor) -> list[Tensor]:
    """`tensordot` finds its free axes with this."""
    values = np.array(items.ints("first list"), items.dtype)
    kept = np.flatnonzero(~np.isin(values, unwanted.ints("second list")))
    return [b.const(values[kept]), b.const(kept, attr(node, "out_idx", np.int32))]


@lowers("ConcatV2")
def concat(b: Builder, node: ir.Node, first: Tensor, *rest: Tensor) -> Tensor:
    axis = attr(node, "axis", None)
    if axis is not None:  # as plugin maps write it
        return _join(b, [first, *rest], axis)
    return _join(b, [first, *rest[:-1]], rest[-1].integer("axis"))


@lowers("Concat")
def concat_axis_first(b: Builder, node: ir.Node, axis: Tensor, first: Tensor, *rest: Tensor) -> Tensor:
    return _join(b, [first, *rest], axis.integer("axis"))


@lowers("Pack")
def pack(b: Builder, node: ir.Node, first: Tensor, *rest: Tensor) -> Tensor:
    axis = first.axis(attr(node, "axis", 0), extra=1)
    return _join(b, [unsqueeze(b, part, [axis]) for part in (first, *rest)], axis)


def _join(b: Builder, parts: list[Tensor], axis: int) -> Tensor:
    axis = parts[0].axis(axis)
    parts = [part for part in parts if 0 not in part.shape] or parts[:1]
    complaint = f"cannot join {' and '.join(show(part.shape) for part in parts[:4])} on axis {axis}. Check --shape."
    for part in parts[1:]:
        b.require_equal(part.rank, parts[0].rank, complaint)
        for other in set(range(part.rank)) - {axis}:
            b.require_equal(part.shape[other], parts[0].shape[other], complaint)
    if parts[0].rank == 1 and parts[0].dtype.kind == "i" and any(part.known is not None for part in parts):
        for part in parts:  # one computed entry should not hide what is known of a shape's others
            if part.known is None and part.shape in ((1,), (2,), (3,)):
                b.knowing(part, np.array([b.unknown_integer() for _ in range(part.shape[0])], dtype=object))
    return b.op("Concat", *same_type(b, *parts), axis=axis) if len(parts) > 1 else parts[0]


@lowers("Tile")
def tile(b: Builder, node: ir.Node, x: Tensor, multiples: Tensor) -> Tensor:
    counts = sizes_in(b, multiples)
    b.require_equal(len(counts), x.rank, f"has {len(counts)} multiples for {show(x.shape)}. Check --shape.")
    if not x.rank:  # TensorRT-RTX crashes on a scalar's Tile
        return x
    if b.freed_batch and any(count != 1 and not is_static([n]) for n, count in zip(x.shape, counts, strict=True)):
        raise BatchIsFixedError
    return b.op("Tile", x, cast(b, multiples, np.int64), shape=list(map(math.prod, zip(x.shape, counts, strict=True))))


@lowers("BroadcastTo")
def broadcast_to(b: Builder, node: ir.Node, x: Tensor, target: Tensor) -> Tensor:
    return b.op("Expand", x, cast(b, target, np.int64), shape=sizes_in(b, target))


@lowers("BroadcastArgs")
def broadcast_shapes(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    return b.const(np.broadcast_shapes(tuple(left.ints("first shape")), tuple(right.ints("second shape"))), left.dtype)


@lowers("Fill")
def fill(b: Builder, node: ir.Node, target: Tensor, value: Tensor) -> Tensor:
    return broadcast_to(b, node, value, target)


@lowers("ZerosLike", "OnesLike")
def fill_like(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Expand", b.const(node.op_type == "OnesLike", x.dtype), shape_of(b, x), shape=x.shape)


@lowers("Range")
def arange(b: Builder, node: ir.Node, start: Tensor, limit: Tensor, step: Tensor) -> Tensor:
    counts_from_zero = start.dtype.kind == "i" and (start.sizes(), step.sizes()) == ([0], [1])
    return b.op("Range", start, limit, step, shape=limit.sizes() if counts_from_zero else None)


@lowers("LinSpace")
def evenly_spaced(b: Builder, node: ir.Node, start: Tensor, stop: Tensor, count: Tensor) -> Tensor:
    check_table(count.integer("count"))
    return blend(b, start, stop, b.const(np.linspace(0, 1, count.integer("count")), start.dtype))
