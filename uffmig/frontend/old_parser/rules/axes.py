"""Operations that work along axes. Each finds them in a way of its own."""

from __future__ import annotations

import numpy as np

from uffmig.core.tensors import Array
from uffmig.frontend.old_parser.network import Tensor, add_layer, constant, require, require_float, reshape, with_size
from uffmig.frontend.old_parser.nodes import Node, slice_bounds
from uffmig.frontend.old_parser.tags import Parsed, Tag, inverse, is_identity, only_tensor, parses, permute, restore


def _require_axis(x: Tensor, axis: int) -> None:
    require(axis >= 0, "takes neither the batch axis nor a negative one")
    require(axis < len(x.dims), f"finds no axis {axis + 1}, since it holds each item as {list(x.dims)}")


@parses("Softmax")
def _softmax(node: Node, x: Parsed) -> Parsed:
    """Both `axis` and `inputs_orders` are ignored. It runs over the third axis from the end."""
    data = restore(x)
    require_float(data)
    axis = max(len(data.dims) - 3, 0)
    _require_axis(data, axis)
    return Parsed((add_layer("softmax", [data], data.dims, axis=axis),))


@parses("Reduce")
def _reduce(node: Node, x: Parsed) -> Parsed:
    """Axes are counted on the tag, so a tensor without one has none. They are always kept."""
    func, stated = node.fields["func"], node.fields["axes"]
    require(stated, "wants at least one axis")
    if x.value is not None:
        return Parsed(value=_reduce_constant(x.value, func, stated))
    require(x.tag, "knows no rank for an input, or after Softmax, Reduce, ExpandDims or ArgMax, and so finds no axis")
    axes = sorted({axis + len(x.tag) if axis < 0 else axis for axis in stated})
    require(0 not in axes, "cannot reduce over the batch")
    require(axes[0] > 0 and axes[-1] < len(x.tag), f"counts {len(x.tag)} axes here, and so does not find {stated}")
    data = restore(x)
    _require_axis(data, axes[-1] - 1)
    dims = [1 if axis in axes else size for axis, size in enumerate(data.dims, 1)]
    return Parsed((add_layer("reduce", [data], dims, func=func, axes=[axis - 1 for axis in axes]),))


def _reduce_constant(value: Array, func: str, axes: list[int]) -> Array:
    require(sorted(axes) == list(range(value.ndim)), "reduces a constant over all of its axes, counted from 0, only")
    if func == "max" and value.dtype.kind == "i":
        return np.array(np.iinfo(np.int32).max, np.int32)  # as seen
    return np.asarray(getattr(np, func)(value)).astype(value.dtype)


@parses("ArgMax", "ArgMin")
def _arg_extreme(node: Node, x: Parsed) -> Parsed:
    axis = node.fields["axis"] - 1
    require(axis >= 0, "takes neither the batch axis nor a negative one")
    data = restore(x)
    require_float(data)
    _require_axis(data, axis)
    found = add_layer("arg_extreme", [data], with_size(data.dims, axis, 1), op=node.operation, axis=axis)
    found.is_int = True
    return Parsed((reshape(found, data.dims[:axis] + data.dims[axis + 1 :]),))


@parses("Concat")
def _concat(node: Node, *parts: Parsed) -> Parsed:
    """It joins every output of each input, and passes over folded constants. The first tag that it meets counts."""
    axis, tag, tensors = node.fields["axis"], parts[0].tag, list[Tensor]()
    for part in parts:
        tag = tag or part.tag
        if part.tensors and part.tag != tag:
            restore(part)
            permute(part, tag)  # the inverse would be right
        tensors += part.tensors
    if not is_identity(tag):
        require(axis > 0, "takes neither the batch axis nor a negative one")
        require(axis < len(tag), f"finds no axis {axis} in a tag of {len(tag)} axes")
        axis = tag[axis]
    require(tensors, "aborts, since it has folded all inputs to constants")
    if axis < 1:  # TensorRT logs an error, and keeps the layer's default: the third axis from the end
        axis = max(len(tensors[0].dims) - 2, 1)
    return Parsed((_join(tensors, axis - 1),), tag)


def _join(tensors: list[Tensor], axis: int) -> Tensor:
    first = tensors[0]
    require(all(x.is_int == first.is_int for x in tensors), "cannot join integers with floats")
    if any(x.known_dims is None for x in tensors):
        return add_layer("concat", tensors, None, axis=axis)
    _require_axis(first, axis)
    shapes = list(dict.fromkeys(x.dims for x in tensors))
    fits = all(
        len(dims) == len(first.dims) and with_size(dims, axis, first.dims[axis]) == first.dims for dims in shapes
    )
    require(fits, f"cannot join them on axis {axis} as they lie, which is {' and '.join(str(list(d)) for d in shapes)}")
    return add_layer("concat", tensors, with_size(first.dims, axis, sum(x.dims[axis] for x in tensors)), axis=axis)


@parses("StridedSlice")
def _strided_slice(node: Node, x: Parsed, *vectors: Parsed) -> Parsed:
    """Axes count as the data lies. The size is end minus begin whatever the stride, and nothing is clamped."""
    begins, ends, strides = (vector.ints("the bounds are") for vector in vectors)
    require(len(begins) == len(ends) == len(strides), "wants begin, end and strides of one length")
    rows = [slice(*slice_bounds(node.fields, at, begin, ends[at])) for at, begin in enumerate(begins)]
    if x.value is not None:
        return Parsed(value=_slice_constant(x.value, rows, begins, strides, node.fields["shrink_axis_mask"]))
    require(not node.fields["shrink_axis_mask"], "cannot drop an axis by slicing")
    data = x.tensor
    if data.known_dims is None:
        return Parsed((add_layer("slice", [data], None),), x.tag)
    require(len(rows) == len(data.dims) + 1, f"wants bounds for the batch and for each axis of {list(data.dims)}")
    ranges = []
    for row, stride, size in zip(rows[1:], strides[1:], data.dims, strict=True):
        start = row.start or 0
        stop = size if row.stop is None else row.stop
        if stop < 0:
            stop += size
        count = stop - start
        fits = count > 0 and stride and 0 <= start < size and 0 <= start + (count - 1) * stride < size
        require(fits, f"takes {count} elements from {start} in steps of {stride}, out of {size} in {list(data.dims)}")
        ranges.append(range(start, start + count * stride, stride))
    return Parsed((add_layer("slice", [data], [len(each) for each in ranges], ranges=ranges),), x.tag)


def _slice_constant(value: Array, rows: list[slice], begins: list[int], strides: list[int], shrink: int) -> Array:
    require(len(rows) == value.ndim, "wants bounds for each axis of the constant")
    require(min(strides, default=1) > 0, "slices a constant with positive strides only")
    index = [
        begin if shrink >> at & 1 else slice(row.start, row.stop, stride)
        for at, (row, begin, stride) in enumerate(zip(rows, begins, strides, strict=True))
    ]
    return np.asarray(value[tuple(index)])


@parses("Pad")
def _pad(node: Node, x: Parsed, amounts: Parsed) -> Parsed:
    """TensorRT pads the last two axes. Others are moved there, and never back, or else their amounts are lost."""
    require(x.value is None, "aborts on a constant")
    flat = amounts.ints("the amounts are")
    rows = list(zip(flat[::2], flat[1::2], strict=True))
    require(len(rows) == 4, "aborts unless it pads a tensor of four axes")
    padded = [axis for axis, row in enumerate(rows) if any(row)]
    require(len(padded) <= 2 and 0 not in padded, "aborts on padding of the batch, or of more than two axes")
    require(len(x.tensor.dims) == 3, f"aborts, since it holds each item as {list(x.tensor.dims)}")
    if not padded:
        return Parsed(x.tensors) if x.has_constant_first else x  # as seen
    if is_identity(x.tag):
        return x.holding(padding(x.tensor, rows[2:]))
    if len(x.tag) == 4 and all(x.tag[axis] >= 2 for axis in padded):
        return x.holding(padding(x.tensor, [rows[axis] for axis in inverse(x.tag)[2:]]))
    order: Tag = (0, 1, 2, 3)
    if 1 in padded:
        order = (*(axis for axis in range(4) if axis not in padded), *padded)
    restore(x)
    permute(x, order)
    x.tag, x.is_planar = (), False
    return x.holding(padding(x.tensor, [rows[axis] for axis in order[2:]]))


def padding(x: Tensor, rows: list[tuple[int, int]]) -> Tensor:
    """Of the last two axes. A negative amount crops."""
    require_float(x)
    sizes = [size + sum(row) for size, row in zip(x.dims[-2:], rows, strict=True)]
    require(min(sizes) > 0, f"crops {list(x.dims)} to nothing")
    return add_layer("pad", [x], [*x.dims[:-2], *sizes], rows=rows)


@parses("Gather", "GatherV2")
def _gather(node: Node, x: Parsed, indices: Parsed) -> Parsed:
    """The axis counts as the data lies, and the tag stays. Gather takes axis 1, and so the columns of a table."""
    axis = node.get("axis", 1)
    if x.value is None:
        data, axis = x.tensor, axis - 1
    else:
        data = constant(x.value)
    chosen = only_tensor(indices) if indices.value is None else constant(indices.value)
    require(chosen.is_int, "wants integers as indices")
    _require_axis(data, axis)
    dims = (*data.dims[:axis], *chosen.dims, *data.dims[axis + 1 :])
    return x.holding(add_layer("gather", [data, chosen], dims, axis=axis))
