"""Operations that rearrange a tensor, and the shape arithmetic that the parser folds."""

from __future__ import annotations

import math

import numpy as np

from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.old_parser.network import add_layer, padded, require, reshape
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.tags import Parsed, is_identity, only_tensor, parses, restore


@parses("Reshape")
def _reshape(node: Node, x: Parsed, target: Parsed) -> Parsed:
    shape = target.ints("the shape is")
    if x.value is not None:
        require(math.prod(shape) == x.value.size and min(shape, default=1) > 0, "takes no -1 in a constant's new shape")
        return Parsed(value=x.value.reshape(shape))
    data, dims = restore(x), shape[1:]
    require(dims.count(-1) < 2, "takes one -1 in a shape, besides the batch")
    dims = [size or data.dims[axis] for axis, size in enumerate(dims)]
    if -1 in dims:
        dims[dims.index(-1)] = math.prod(data.dims) // -math.prod(dims)
    return Parsed((reshape(data, padded(dims)),), tuple(range(len(shape))))


@parses("Transpose")
def _transpose(node: Node, x: Parsed) -> Parsed:
    """Only the tag changes, and that of the input too."""
    require(not x.has_constant_first, "aborts on a Transpose of a sum or a product whose first operand is constant")
    tag = node.fields["permutation"]
    if not is_identity(x.tag):
        require(len(tag) <= len(x.tag), f"has tagged the input with {len(x.tag)} axes, and the permutation has more")
        tag = [x.tag[axis] for axis in tag]
    require(sorted(tag) == list(range(len(tag))), f"cannot apply this permutation to a tag of {len(x.tag)} axes")
    x.tag = tuple(tag)
    return x.holding(add_layer("identity", [x.tensor], x.tensor.known_dims))


@parses("Squeeze")
def _squeeze(node: Node, x: Parsed) -> Parsed:
    """It does nothing but rename the tensor."""
    return _passed_on(x)


@parses("Flatten")
def _flatten(node: Node, x: Parsed) -> Parsed:
    """It restores the order, flattens nothing, and keeps the tag. Only a dense layer makes sense of that."""
    restore(x)
    return _passed_on(x)


def _passed_on(x: Parsed) -> Parsed:
    only_tensor(x)
    return x if x.value is None else x.holding(x.tensor)


@parses("ExpandDims")
def _expand_dims(node: Node, x: Parsed) -> Parsed:
    axis = node.fields["axis"]
    require(axis >= 0, "aborts on a negative axis")
    data, at = restore(x), max(axis - 1, 0)
    require(at <= len(data.dims), f"aborts on the axis {axis}, since it holds the tensor as {list(data.dims)}")
    return Parsed((reshape(data, [*data.dims[:at], 1, *data.dims[at:]]),))


@parses("Shape")
def _shape(node: Node, x: Parsed) -> Parsed:
    """A planar input has no tag, so its shape comes out channels-first."""
    return Parsed(value=np.array([-1, *x.tagged_dims()], np.int32))


@parses("Stack")
def _stack(node: Node, *parts: Parsed) -> Parsed:
    """The axis is ignored."""
    values = [part.value for part in parts if part.value is not None]
    require(len(values) == len(parts), "stacks constants only")
    require(len({(value.shape, value.dtype) for value in values}) == 1, "stacks constants of one shape and type only")
    return Parsed(value=np.stack(values))


@parses(MARKER)
def _mark_output(node: Node, *marked: Parsed) -> Parsed:
    """Several outputs of one node are bound as they lie."""
    require(len(marked) == 1, "takes one node for each marker")
    (x,) = marked
    require(x.tensors, "binds no folded constant as an output")
    require(x.tensor.layer.kind != "input", "binds no input as an output")
    if len(x.tensors) > 1:
        return Parsed(x.tensors)
    name = x.tensor.name
    require(name, "aborts on an output that has been moved")
    restore(x).name = name
    return Parsed(x.tensors)
