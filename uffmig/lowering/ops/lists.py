"""TensorArrays and tensor lists. A list is one tensor, with its items along the first axis and zeros where none is.

A TensorArray's ops get both a handle and a flow. Only the flow follows the writes, so it is the list.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import UnsupportedError
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr, constant_of, origin
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, sizes_in, sizes_of, unsqueeze, where
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, is_static


@dataclass(eq=False)
class EmptyList(Tensor):
    """Nothing has told the shape of its items yet. As a tensor, it is the vector that holds its length."""


def length_of(b: Builder, items: Tensor) -> Tensor:
    """As a vector of one element."""
    if isinstance(items, EmptyList):
        return Tensor(items.value, items.dtype, items.shape, items.const, items.symbolic)
    return sizes_of(b, (items, 0, 1))


def filled(b: Builder, items: Tensor, item_sizes: list[Tensor], dtype: np.dtype[np.generic]) -> Tensor:
    """The list as a tensor. `item_sizes` are the parts of its items' shape vector."""
    if not isinstance(items, EmptyList):
        return items
    sizes = length_of(b, items)
    if item_sizes:
        sizes = b.op("Concat", sizes, *item_sizes, axis=0)
    return b.op("Expand", b.const(0, dtype), sizes, shape=sizes_in(b, sizes))


def put(b: Builder, items: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    whole = _with_room_for(b, items, rows)
    return b.op("ScatterND", whole, unsqueeze(b, cast(b, indices, np.int64), [1]), rows, shape=whole.shape)


def _with_room_for(b: Builder, items: Tensor, rows: Tensor) -> Tensor:
    whole = filled(b, items, [sizes_of(b, (rows, 1, rows.rank))] if rows.rank > 1 else [], rows.dtype)
    pairs = zip(whole.shape[1:], rows.shape[1:], strict=False)
    if any(size != other and is_static([size, other]) for size, other in pairs):
        raise UnsupportedError("the items of this list differ in shape. End the graph before it with -O.")
    return whole


def _written(items: Tensor) -> Tensor:
    if isinstance(items, EmptyList):
        raise UnsupportedError("reads a list before anything is written to it. End the graph before it with -O.")
    return items


def _counts_all(b: Builder, indices: ir.Value, count: Dim, items: Tensor) -> bool:
    """Whether the indices, of which there are `count`, are those of all items in order."""
    listed = constant_of(indices)
    if listed is not None:
        is_rising = np.array_equal(listed, np.arange(listed.size))
    else:
        node = origin(indices)
        is_rising = node.op_type == "Range" and [str(constant_of(value)) for value in inputs(node)[::2]] == ["0", "1"]
    return bool(is_rising) and length_of(b, items).sizes() == [count]


def _empty(b: Builder, length: Tensor) -> EmptyList:
    vector = reshape(b, cast(b, length, np.int64), [1])
    return EmptyList(vector.value, vector.dtype, vector.shape, vector.const, vector.symbolic)


@lowers("TensorArrayV3")
def new_array(b: Builder, node: ir.Node, length: Tensor) -> list[Tensor]:
    if attr(node, "dynamic_size", False):
        raise UnsupportedError("this TensorArray grows as it is written. Export it with a size.")
    return [_empty(b, length)] * 2


@lowers("TensorArrayScatterV3")
def scatter(b: Builder, node: ir.Node, _handle: Tensor, indices: Tensor, rows: Tensor, items: Tensor) -> Tensor:
    if _counts_all(b, inputs(node)[1], rows.shape[0], items):
        return rows
    return put(b, items, indices, rows)


@lowers("TensorArrayGatherV3")
def gather(b: Builder, node: ir.Node, _handle: Tensor, indices: Tensor, items: Tensor) -> Tensor:
    if _counts_all(b, inputs(node)[1], indices.shape[0], _written(items)):
        return items
    return b.op("Gather", items, indices, axis=0)


@lowers("TensorArrayReadV3")
def read(b: Builder, node: ir.Node, _handle: Tensor, index: Tensor, items: Tensor) -> Tensor:
    return b.op("Gather", _written(items), index, axis=0)


@lowers("TensorArrayWriteV3")
def write(b: Builder, node: ir.Node, _handle: Tensor, index: Tensor, item: Tensor, items: Tensor) -> Tensor:
    """No ScatterND: in a Loop, TensorRT 8 can give that the index of the next trip."""
    row = unsqueeze(b, item, [0])
    whole = _with_room_for(b, items, row)
    places = b.op("Range", b.ints(0), reshape(b, length_of(b, whole), []), b.ints(1), shape=whole.shape[:1])
    column = reshape(b, cast(b, places, index.dtype), [whole.shape[0], *[1] * item.rank])
    return where(b, b.op("Equal", column, reshape(b, index, [])), row, whole, whole.shape)


@lowers("TensorArraySizeV3")
def size(b: Builder, node: ir.Node, _handle: Tensor, items: Tensor) -> Tensor:
    return cast(b, reshape(b, length_of(b, items), []), np.int32)


@lowers("TensorListReserve")
def new_list(b: Builder, node: ir.Node, _item_shape: Tensor, length: Tensor) -> Tensor:
    return _empty(b, length)


@lowers("TensorListFromTensor", "TensorListStack")
def whole_list(b: Builder, node: ir.Node, items: Tensor, _item_shape: Tensor) -> Tensor:
    return _written(items)


@lowers("TensorListGetItem")
def get_item(b: Builder, node: ir.Node, items: Tensor, index: Tensor, _item_shape: Tensor) -> Tensor:
    return read(b, node, items, index, items)


@lowers("TensorListGather")
def gather_items(b: Builder, node: ir.Node, items: Tensor, indices: Tensor, _item_shape: Tensor) -> Tensor:
    return gather(b, node, items, indices, items)


@lowers("TensorListSetItem")
def set_item(b: Builder, node: ir.Node, items: Tensor, index: Tensor, item: Tensor) -> Tensor:
    if attr(node, "resize_if_index_out_of_bounds", False):
        raise UnsupportedError("this list grows as it is written. Export it with a size.")
    return write(b, node, items, index, item, items)


@lowers("TensorListLength")
def list_length(b: Builder, node: ir.Node, items: Tensor) -> Tensor:
    return size(b, node, items, items)
