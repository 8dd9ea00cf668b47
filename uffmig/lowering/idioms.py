"""Short ONNX sequences that many handlers share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import MAX_RANK
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr
from uffmig.lowering.batches import Batches
from uffmig.lowering.builder import Builder
from uffmig.lowering.tensor import Dim, Tensor, is_static, plain, show, written_sizes

END = 2**31 - 1  # "to the end" in a Slice; TensorRT up to 8.6 narrows every int64 to this range


def floats(b: Builder, values: Any) -> Tensor:
    return b.const(values, np.float32)


def apply(b: Builder, op: str, *operands: Any) -> Tensor:
    """An op whose operands may be plain numbers, which become float32."""
    return b.op(op, *(x if isinstance(x, Tensor) else floats(b, x) for x in operands))


def clamp(b: Builder, x: Tensor, highest: Any) -> Tensor:
    return apply(b, "Min", apply(b, "Max", x, 0), highest)


def blend(b: Builder, start: Tensor, end: Tensor, share: Tensor) -> Tensor:
    return b.op("Add", start, b.op("Mul", b.op("Sub", end, start), share))


def cast(b: Builder, x: Tensor, dtype: Any) -> Tensor:
    wanted = b.storable(dtype)
    return x if x.dtype == wanted else b.op("Cast", x, to=int(ir.DataType.from_numpy(wanted)))


def same_type(b: Builder, *tensors: Tensor) -> list[Tensor]:
    """UFF does not store integer widths, so int32 and int64 can meet where TensorFlow had one type."""
    if len({tensor.dtype for tensor in tensors}) > 1 and all(tensor.dtype.kind == "i" for tensor in tensors):
        return [cast(b, tensor, np.int64) for tensor in tensors]
    return list(tensors)


def where(b: Builder, condition: Tensor, yes: Tensor, no: Tensor, shape: Sequence[Dim] | None = None) -> Tensor:
    if yes.dtype == bool:  # ONNX Runtime has no Where for BOOL, and TensorRT-RTX can fail on And with a constant
        return cast(b, b.op("Where", condition, cast(b, yes, np.int32), cast(b, no, np.int32), shape=shape), bool)
    return b.op("Where", condition, yes, no, shape=shape)


def transpose(b: Builder, x: Tensor, perm: Sequence[int]) -> Tensor:
    return x if list(perm) == list(range(x.rank)) else b.op("Transpose", x, perm=list(perm))


def unsqueeze(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return b.op("Unsqueeze", x, b.ints(axes)) if axes else x


def squeeze(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        b.require_equal(x.shape[axis], 1, f"cannot drop axis {axis} of {show(x.shape)}, which is not 1. Check --shape.")
    return b.op("Squeeze", x, b.ints(axes)) if axes else x


def shape_of(b: Builder, x: Tensor) -> Tensor:
    if is_static(x.shape):
        return b.ints(x.shape)
    return b.knowing(b.op("Shape", x), np.array(x.shape, dtype=object))


def sizes_of(b: Builder, *runs: tuple[Tensor, int, int]) -> Tensor:
    """A shape vector joined from runs of axes, each a (tensor, start, end)."""
    parts = [slice_axes(b, shape_of(b, x), {0: (start, end, 1)}) for x, start, end in runs if start < end]
    return b.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]


def sizes_in(b: Builder, vector: Tensor) -> list[Dim]:
    """The sizes that a shape vector holds; a new free size for each that is unknown."""
    if is_static(vector.shape) and math.prod(vector.shape) > 2 * MAX_RANK:  # paddings have two for each axis
        raise NodeError(
            f"takes {math.prod(vector.shape)} sizes, and a tensor has at most {MAX_RANK} axes. Check --shape."
        )
    sizes = vector.sizes()
    if sizes is not None:
        return sizes
    if vector.rank != 1 or not is_static(vector.shape):
        raise UnsupportedError("the rank of its result depends on run-time values. End the graph earlier with -O.")
    return [b.free_size() for _ in range(vector.shape[0])]


def reshape(b: Builder, x: Tensor, target: Sequence[Dim], computed: Tensor | None = None) -> Tensor:
    """`target` may hold one -1. `computed` is the same at run time, for when no constant can express it."""
    sizes = _resolve(b, x, [plain(size) for size in target])
    if tuple(sizes) == x.shape:
        return x
    written = written_sizes(x.shape, sizes)
    if x.const is not None and is_static(sizes):
        return b.const(x.const.reshape(sizes))
    if written.count(-1) <= 1:
        return b.op("Reshape", x, b.ints(written), shape=sizes)
    if computed is None:
        raise UnsupportedError(f"cannot rearrange {show(x.shape)} while so many sizes are free. Fix them with --shape.")
    return b.op("Reshape", x, cast(b, computed, np.int64), shape=sizes)


def _resolve(b: Builder, x: Tensor, target: list[Dim]) -> list[Dim]:
    complaint = f"cannot reshape {show(x.shape)} to {show(target)}. Check --shape."
    total, stated = math.prod(x.shape), math.prod(size for size in target if size != -1)
    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        raise NodeError(complaint)
    if -1 not in target:
        b.require_equal(total, stated, complaint)
        return target
    if is_static([total, stated]):
        if stated == 0 or total % stated:
            raise NodeError(complaint)
        rest = total // stated
    else:
        rest = plain(total / stated)
        if not isinstance(rest, int | Batches):
            if rest.is_number:
                raise NodeError(complaint)
            if not rest.is_integer:
                rest = b.free_size()
    return [rest if size == -1 else size for size in target]


def slice_axes(b: Builder, x: Tensor, cuts: dict[int, tuple[int, int, int]]) -> Tensor:
    """`cuts` maps an axis to its (start, end, step)."""
    if not cuts:
        return x
    starts, ends, steps = np.clip(list(cuts.values()), -END - 1, END).T
    return b.op("Slice", x, b.ints(starts), b.ints(ends), b.ints(list(cuts)), b.ints(steps))


def columns(b: Builder, x: Tensor, start: int, end: int) -> Tensor:
    return slice_axes(b, x, {x.rank - 1: (start, end, 1)})


def pick(b: Builder, x: Tensor, indices: Any) -> Tensor:
    """Along the last axis."""
    return b.op("Gather", x, b.ints(indices), axis=x.rank - 1)


def pad_to(b: Builder, x: Tensor, axis: int, size: int) -> Tensor:
    """With zeros at the end of an axis that is shorter."""
    if x.shape[axis] >= size:
        return x
    amounts = [0] * 2 * x.rank
    amounts[x.rank + axis] = size - x.shape[axis]
    return b.op("Pad", x, b.ints(amounts), shape=[*x.shape[:axis], size, *x.shape[axis + 1 :]], mode="constant")


def is_channels_last(node: ir.Node) -> bool:
    layout = attr(node, "data_format", "NHWC")
    if layout not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise NodeError(f"the layout {layout} is not supported. Export the graph as NHWC or NCHW.")
    return bool(layout.endswith("C"))


def channels_first(b: Builder, x: Tensor, channels_last: bool, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Run `compute` in ONNX's layout. The layout pass cancels the transposes between neighbours."""
    if not channels_last:
        return compute(x)
    result = compute(transpose(b, x, [0, x.rank - 1, *range(1, x.rank - 1)]))
    restored = transpose(b, result, [0, *range(2, result.rank), 1])
    if restored is not result:
        b.restored_layouts.add(restored.value)
    return restored


def per_region(b: Builder, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Run a layer on each region of an R-CNN, as the UFF parser did: `compute` sees the second axis as more batch."""
    result = compute(_regions_as_batch(b, x))
    return reshape(b, result, [*x.shape[:2], *result.shape[1:]])


def _regions_as_batch(b: Builder, x: Tensor) -> Tensor:
    """With no reshape between them, a convolution can absorb the Pad before it."""
    batch, regions, *rest = x.shape
    maker = x.value.producer()
    if maker is not None and maker.op_type == "Reshape" and is_static(rest):
        source = inputs(maker)[0]
        if list(source.shape or ())[1:] == rest:
            return Tensor(source, x.dtype, (batch * regions, *rest))
    return reshape(b, x, [batch * regions, *rest])
