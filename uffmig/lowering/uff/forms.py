"""Emit UFF nodes that the old parser and TensorFlow read alike. The model of the parser vouches for each.

The parser moves no data for a Transpose. So an operation that counts axes as the data lies can stand between two,
at no cost, and mean the same to both.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array, Port
from uffmig.formats.uff_editor import ORDERS, Editor
from uffmig.formats.uff_names import PLANAR
from uffmig.frontend.old_parser.meanings import Meaning, Meanings
from uffmig.frontend.old_parser.network import Dims, padded, with_rank, with_size
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.parser import OldParser
from uffmig.frontend.old_parser.steps import Step
from uffmig.frontend.old_parser.tags import inverse, is_identity

Order = tuple[int, ...]  # of an item's axes, from 0


@dataclass(frozen=True)
class Value:
    """A written node. It has a batch axis in front of `shape`."""

    id: str
    shape: Dims
    is_int: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)


def layouts(*names: str) -> list[list[int]]:
    return [ORDERS[name] for name in names]


class Forms:
    """There is one parser for each way to register the inputs. They share `meanings`."""

    def __init__(self, editor: Editor, parsers: Sequence[OldParser], meanings: Meanings) -> None:
        self.editor, self.parsers, self.meanings = editor, parsers, meanings
        self.scope = ""  # the node that is being rewritten
        self.nodes: dict[str, Node] = {}
        self._planar: dict[str, Value] = {}

    def steps(self, name: str) -> list[Step]:
        return [parser.steps[name] for parser in self.parsers]

    def step(self, name: str) -> Step:
        """For what is the same under every registration."""
        return self.parsers[0].steps[name]

    def predict(self, node: Node) -> list[Step]:
        """A constant is the same under every registration, and most nodes of a file are constants."""
        if node.operation == "Const":
            return [self.parsers[0].predict(node)] * len(self.parsers)
        return [parser.predict(node) for parser in self.parsers]

    def accept(self, node: Node, steps: Sequence[Step]) -> None:
        self.nodes[node.id] = node
        for parser, step in zip(self.parsers, steps, strict=True):
            parser.accept(node, step)

    def add(self, node: Node, meaning: Meaning | None) -> None:
        if meaning:
            self.meanings[Port(node.id)] = meaning
        steps = self.predict(node)
        for step in steps:
            if step.refusal or step.difference:
                raise NodeError(step.refusal or step.difference)
        self.accept(node, steps)

    def const(self, values: Any, name: str | None = None) -> str:
        array = np.asarray(values)
        is_int = array.dtype.kind != "f"
        if is_int and array.size and np.abs(array).max() >= 2**31:
            raise NodeError("the UFF parser has no int64, and these numbers need it")
        array = array.astype(np.int32 if is_int else np.float32, copy=False)
        fields = {"values": array, "shape": list(array.shape), "dtype": array.dtype}
        node = Node(name or self.editor.fresh(f"{self.scope}/Const"), "Const", [], fields)
        self.add(node, Meaning(array.shape, is_int, array))
        return node.id

    def op(self, operation: str, inputs: Sequence[Value | str], shape: Sequence[int], **fields: Any) -> Value:
        """Raises NodeError unless the node is right under every registration."""
        names = [each if isinstance(each, str) else each.id for each in inputs]
        is_int = inputs[0].is_int if isinstance(inputs[0], Value) else self.meanings[Port(names[0])].is_int
        result = Value(self.editor.fresh(f"{self.scope}/{operation}"), tuple(shape), is_int or operation[:3] == "Arg")
        self.add(Node(result.id, operation, names, fields), Meaning((1, *shape), result.is_int, has_batch=True))
        return result

    def live(self, array: Array) -> Value:
        """A constant item that layers can read like any other. The Identity keeps the parser from folding it."""
        source, is_int = self.const(array[None]), array.dtype.kind != "f"
        node = Node(self.editor.fresh(f"{self.scope}/Identity"), "Identity", [source])
        self.add(node, Meaning((1, *array.shape), is_int))
        return self._reshape(Value(node.id, array.shape, is_int), array.shape)

    def is_unsettled_image(self, name: str) -> bool:
        """Whether the data still lies as the application registered it."""
        return any(step.parsed.is_planar and not step.tag_is_true for step in self.steps(name))

    def planar(self, x: Value) -> Value:
        """A channels-last map as C,H,W with its tag, however it was registered. A pool of one element does that."""
        if x.id not in self._planar:
            data = x if self.is_unsettled_image(x.id) else self.settled(x)
            fields = {"func": "max", "kernel": [1, 1], "strides": [1, 1], "inputs_orders": layouts("N+C")}
            node = Node(self.editor.fresh(x.id + PLANAR), "Pool", [data.id], fields)
            self.add(node, self.meanings[Port(data.id)])
            self._planar[x.id] = Value(node.id, x.shape)
        return self._planar[x.id]

    def is_shared(self, x: Value) -> bool:
        """Whether later rewrites may read it by this name."""
        return x in self._planar.values()

    def settled(self, x: Value) -> Value:
        """The parser then has the item's own axes, and a tag that is true."""
        return x if self._is_settled(x) else self._reshape(x, x.shape)

    def _is_settled(self, x: Value) -> bool:
        first, *_ = steps = self.steps(x.id)
        meaning = self.meanings[Port(x.id)]
        return (meaning.shape == (1, *x.shape) and not meaning.has_unknown_axes) and all(
            step.tag_is_true
            and not step.parsed.is_planar
            and step.parsed.tag == first.parsed.tag
            and len(step.parsed.tag) in (0, x.rank + 1)
            and step.parsed.tagged_dims() == padded(x.shape)
            for step in steps
        )

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if self.meanings[Port(x.id)].shape == (1, *shape):
            return Value(x.id, tuple(shape), x.is_int)
        return self._reshape(x, shape)

    def _reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.op("Reshape", [x, self.const([-1, *shape])], shape)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if is_identity(order):
            return x
        if x.rank < 3:
            return self.reshape(self.turned(x, (*order, 2)), x.shape[::-1])
        return self._transpose(self.settled(x), order)

    def _transpose(self, x: Value, order: Sequence[int]) -> Value:
        if self.step(x.id).parsed.has_constant_first:
            x = self.op("Identity", [x], x.shape)
        return self.op("Transpose", [x], [x.shape[at] for at in order], permutation=[0, *(at + 1 for at in order)])

    def order_of(self, x: Value) -> Order:
        """The axes as they lie. `x` is settled."""
        tag = self.step(x.id).parsed.tag
        if is_identity(tag):
            return tuple(range(max(x.rank, 3)))
        return inverse([axis - 1 for axis in tag[1:]])

    def turned(self, x: Value, order: Order) -> Value:
        """With three axes or more, and those in `order`."""
        return self.transpose(self.settled(self.reshape(x, padded(x.shape))), order)

    def laid(self, x: Value, order: Order) -> Value:
        """As `turned`, and the data lies that way too."""
        return self._untagged(self.turned(x, order))

    def _untagged(self, x: Value) -> Value:
        return x if is_identity(self.step(x.id).parsed.tag) else self._reshape(x, x.shape)

    def turned_back(self, x: Value, order: Order, rank: int) -> Value:
        x = self.transpose(x, inverse(order))
        return self.reshape(x, x.shape[:rank])

    def function(self, func: str, x: Value) -> Value:
        return self.op("Unary", [x], x.shape, func=func)

    def binary(self, func: str, left: Value | Array | float, right: Value | Array | float) -> Value:
        """With broadcasting. At least one side is a `Value`."""
        if not isinstance(left, Value):
            assert isinstance(right, Value)
            if func == "sub":
                return self.binary("add", self.binary("mul", right, -1.0), left)
            if func not in ("div", "pow"):
                return self.binary(func, right, left)
            left = self.live(with_rank(np.asarray(left), right.rank))
        if not isinstance(right, Value):
            array, left = np.asarray(right), self.settled(left)
            shape = np.broadcast_shapes(left.shape, array.shape)
            with contextlib.suppress(NodeError):  # a scale layer, where one will do
                return self.op("Binary", [left, self.const(array)], shape, func=func)
            right = self.live(with_rank(array, left.rank))
        shape = np.broadcast_shapes(left.shape, right.shape)
        sides = [self.settled(self.reshape(x, (1,) * (len(shape) - x.rank) + x.shape)) for x in (left, right)]
        with contextlib.suppress(NodeError):
            result = self.op("Binary", sides, shape, func=func)
            if self._is_settled(result):
                return result
        order = self.order_of(max(sides, key=lambda x: math.prod(x.shape)))
        sides = [self.laid(x, order) for x in sides]
        result = self.op("Binary", sides, np.broadcast_shapes(sides[0].shape, sides[1].shape), func=func)
        return self.turned_back(result, order, len(shape))

    def reduce(self, func: str, x: Value, axes: Sequence[int]) -> Value:
        """The axes are kept."""
        x = self.settled(x)
        if not self.step(x.id).parsed.tag:  # the parser counts axes on the tag
            x = self._transpose(x, range(x.rank))
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return self.op("Reduce", [x], shape, func=func, axes=[axis + 1 for axis in axes], keepdims=True)

    def arg_extreme(self, operation: str, x: Value, axis: int) -> Value:
        return self.op(operation, [self.settled(x)], x.shape[:axis] + x.shape[axis + 1 :], axis=axis + 1)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [self.settled(x) for x in parts]
        order = self.order_of(parts[0])
        laid, at = [self.laid(x, order) for x in parts], order.index(axis)
        shape = with_size(laid[0].shape, at, sum(x.shape[at] for x in laid))
        return self.turned_back(self.op("Concat", laid, shape, axis=at + 1), order, parts[0].rank)

    def take(self, x: Value, picks: Mapping[int, Sequence[int]]) -> Value:
        """The elements with the given indices on each axis. The parser slices right only in steps of one."""
        picks = {axis: list(chosen) for axis, chosen in picks.items() if list(chosen) != list(range(x.shape[axis]))}
        if not picks:
            return x
        if not all(picks.values()):
            raise NodeError("the UFF parser has no empty tensors")
        x = self.settled(x)
        order = self.order_of(x)
        data = self.laid(x, order)
        rows: list[tuple[int | None, int | None]] = [(None, None)] * (data.rank + 1)
        shape = list(data.shape)
        for at, axis in enumerate(order):
            if axis in picks and picks[axis] == list(range(picks[axis][0], picks[axis][-1] + 1)):
                chosen = picks.pop(axis)
                rows[at + 1], shape[at] = (chosen[0], chosen[-1] + 1), len(chosen)
        if tuple(shape) != data.shape:
            data = self._slice(data, rows, shape)
        for axis, chosen in picks.items():
            shape[order.index(axis)] = len(chosen)
            data = self.gather(data, self.const(chosen), order.index(axis) + 1, shape)
        return self.turned_back(data, order, x.rank)

    def _slice(self, x: Value, rows: Sequence[tuple[int | None, int | None]], shape: Sequence[int]) -> Value:
        begins, ends = (self.const([bound or 0 for bound in column]) for column in zip(*rows, strict=True))
        whole = sum((begin is None) << at for at, (begin, _) in enumerate(rows))
        inputs: list[Value | str] = [x, begins, ends, self.const([1] * len(rows))]
        return self.op("StridedSlice", inputs, shape, begin_mask=whole, end_mask=whole, shrink_axis_mask=0)

    def gather(self, table: Value | str, indices: Value | str, axis: int, shape: Sequence[int]) -> Value:
        """`axis` counts as the node's field does."""
        is_int = self.meanings[Port(table if isinstance(table, str) else table.id)].is_int
        types = {"params_dtype": np.dtype("int32" if is_int else "float32"), "indices_dtype": np.dtype("int32")}
        return self.op("GatherV2", [table, indices], shape, axis=axis, **types)

    def look_up(self, table: Array, indices: Value) -> Value:
        return self.gather(self.const(table), self.laid_in_order(indices), 0, (*indices.shape, *table.shape[1:]))

    def laid_in_order(self, x: Value) -> Value:
        return self._untagged(self.settled(x))

    def pad(self, x: Value, rows: Mapping[int, tuple[int, int]]) -> Value:
        """With zeros. The parser pads the last two of three axes."""
        rows = {axis: row for axis, row in rows.items() if any(row)}
        if not rows:
            return x
        x = self.settled(x)
        order = self.order_of(x)
        if len(order) == 3 and order[0] not in rows:
            data, amounts = self.laid(x, order), [rows.get(axis, (0, 0)) for axis in order]
            shape = [size + sum(row) for size, row in zip(data.shape, amounts, strict=True)]
            return self.turned_back(self.op("Pad", [data, self.const([(0, 0), *amounts])], shape), order, x.rank)
        for axis, row in rows.items():
            grown = self.pad(self.laid_in_order(self.around(x, axis)), {1: row})
            x = self.reshape(grown, with_size(x.shape, axis, grown.shape[1]))
        return x

    def around(self, x: Value, axis: int) -> Value:
        """As three axes: all before `axis`, that one, and all after it."""
        return self.reshape(x, [math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])])

    def conv(self, x: Value, kernel: Array) -> Value:
        """Mix the last axis by a matrix."""
        grid = x.shape if x.rank == 3 else (math.prod(x.shape[:-1]), 1, x.shape[-1])
        data = self.settled(self.reshape(x, grid))
        weights, shape = self.const(kernel[None, None]), (*data.shape[:2], kernel.shape[1])
        mixed = self.op("Conv", [data, weights], shape, strides=[1, 1], inputs_orders=layouts("N+C", "+CK"))
        return self.reshape(mixed, (*x.shape[:-1], kernel.shape[1]))
