"""Tell whether the parser's layers for a node compute what the graph means, given that its inputs are right."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.old_parser.intents import Actions, DiffersError, done, meant, value_of
from uffmig.frontend.old_parser.meanings import Axes, Meaning, Placement
from uffmig.frontend.old_parser.network import Dims, Layer, Tensor, UnknownSizeError, with_rank
from uffmig.frontend.old_parser.nodes import Node

_MOVES = ("transpose", "reshape", "identity")


@dataclass(frozen=True)
class Operand:
    """One tensor that a node reads. What the parser has folded has neither a tensor nor a placement."""

    meaning: Meaning
    tensor: Tensor | None
    placement: Placement | None


@dataclass(frozen=True)
class Judgement:
    node: Node
    operands: Sequence[Operand]
    result: Tensor
    meaning: Meaning

    def placement(self) -> Placement:
        """How the result lies, if it is right."""
        operation, layer = self.node.operation, self._main_layer()
        if mixes_items([operand.meaning for operand in self.operands], self.meaning):
            raise DiffersError("works across the items of a batch", "treats each item alone")
        if layer is None:
            return self._moved()
        if layer.kind == "function":
            return self._arriving(layer.inputs[0])
        if operation == "Binary":
            return self._scaled(layer) if layer.kind == "scale" else self._combined(layer)
        if operation == "FullyConnected":
            return self._multiplied(layer)
        if operation.startswith("Gather") and not self._picks_from_data():
            return self._looked_up(layer)
        return self._along_axes(layer)

    def _picks_from_data(self) -> bool:
        """Whether a Gather takes a list of places from a tensor that is no constant, and so keeps its axes."""
        table, indices = self.operands
        return table.tensor is not None and table.tensor.layer.kind != "constant" and len(indices.meaning.shape) == 1

    def _operand_of(self, tensor: Tensor) -> Operand | None:
        return next((operand for operand in self.operands if operand.tensor is tensor), None)

    def _main_layer(self) -> Layer | None:
        """The one that computes. Others only move data to it, or from it."""
        tensor = self.result
        while self._operand_of(tensor) is None:
            is_crop = self.node.operation == "ConvTranspose" and tensor.layer.kind == "pad"
            if tensor.layer.kind not in _MOVES and not is_crop:
                return tensor.layer
            tensor = tensor.layer.inputs[0]
        return None

    def _arriving(self, tensor: Tensor) -> Placement:
        """How an operand lies after this node's moves."""
        operand = self._operand_of(tensor)
        if operand:
            if operand.placement is None:
                raise UnknownSizeError
            return operand.placement
        before = self._arriving(tensor.layer.inputs[0])
        placement = before.after(tensor)
        if placement is None:
            raise DiffersError(f"reshapes {list(before.shape)}", f"reshapes the data as it lies, {list(before.dims)}")
        return placement

    def _sized(self, placement: Placement | None) -> Placement:
        if placement is None:
            raise DiffersError(f"gives {list(self.meaning.shape)}", f"gives data of size {list(self.result.dims)}")
        return placement

    def _in_order(self) -> Placement:
        return self._sized(Placement.in_order(self.meaning.shape, self.result.dims))

    def _as_result(self, x: Placement, sizes: Dims) -> Placement:
        """The same data in the result's shape, if that has as many elements as `sizes`."""
        fits = math.prod(sizes) == math.prod(self.meaning.shape)
        return self._sized(replace(x, shape=self.meaning.shape) if fits else None)

    def _moved(self) -> Placement:
        x, operation = self._arriving(self.result), self.node.operation
        if operation == "Pad" and np.any(self.operands[1].meaning.value):
            raise DiffersError("pads", "does nothing")
        if operation == MARKER and not x.is_in_order:
            raise DiffersError(f"gives {list(x.shape)}", f"binds the output as it lies, {list(x.dims)}")
        if operation == "Transpose" and self.node.fields["permutation"][0] and self.meaning.has_batch:
            raise DiffersError("moves the batch axis", "treats each item alone")
        if operation != "Transpose":
            return self._as_result(x, x.dims)
        for axes in x.axes():
            moved = tuple(axes[axis] for axis in self.node.fields["permutation"])
            return self._sized(Placement.along(moved, self.meaning.shape, x.dims))
        raise DiffersError(f"transposes {list(x.shape)}", f"transposes data of size {list(x.dims)}")

    def _scaled(self, layer: Layer) -> Placement:
        at = 1 if self._operand_of(layer.inputs[0]) is self.operands[0] else 0
        x, wanted = self._arriving(layer.inputs[0]), value_of(self.operands[at].meaning)
        ((_, spread),) = layer.settings["steps"]
        if self.meaning.has_batch and wanted.ndim == len(self.meaning.shape) and len(wanted) > 1:
            raise DiffersError("has another constant for each item of a batch", "treats each item alike")
        x = self._as_result(x, x.shape)
        if wanted.size == 1 or (x.is_in_order and wanted.size == spread.size == math.prod(x.dims)):
            is_same = wanted.size == spread.size and _are_close(wanted.ravel(), spread.ravel())
        else:
            wanted = with_rank(wanted, len(x.shape))
            is_same = any(_are_close(_laid_out(wanted, axes, len(x.dims)), spread) for axes in x.axes())
        if not is_same:
            raise DiffersError(
                f"spreads a constant of shape {list(wanted.shape)} over {list(x.shape)}",
                f"spreads it as {list(spread.shape)} over the data as it lies, {list(x.dims)}",
            )
        return x

    def _combined(self, layer: Layer) -> Placement:
        left, right = map(self._arriving, layer.inputs)
        if left == right:
            return left
        rank = len(self.meaning.shape)
        places: list[set[int | None]] = [set() for _ in range(rank)]
        for operand, x in zip(self.operands, (left, right), strict=True):
            if operand.meaning.has_batch and len(x.shape) < rank:
                raise DiffersError("combines the items of a batch", "treats each item alone")
            if left.shape == right.shape and left.dims == right.dims and left.is_in_order and right.is_in_order:
                return left
            axes = next(x.axes(), (-1,) * len(x.shape))
            for at, (size, axis) in enumerate(zip(x.shape, axes, strict=True), rank - len(x.shape)):
                if size > 1:
                    places[at].add(axis)
        merged = tuple(min(found, default=None) for found in places)  # type: ignore[type-var]
        taken = [axis for found in places for axis in found]
        if any(len(found) > 1 for found in places) or len(set(taken)) < len(taken) or -1 in taken:
            raise DiffersError(
                f"combines {list(left.shape)} with {list(right.shape)}",
                f"combines them as they lie, {list(left.dims)} and {list(right.dims)}, so other elements meet",
            )
        return self._sized(Placement.along(merged, self.meaning.shape, self.result.dims))

    def _multiplied(self, layer: Layer) -> Placement:
        x = self._arriving(layer.inputs[0])
        if not x.is_in_order:
            raise DiffersError(f"flattens in the order of {list(x.shape)}", f"flattens as it lies, {list(x.dims)}")
        return self._in_order()

    def _looked_up(self, layer: Layer) -> Placement:
        """A table, or indices that add or drop axes."""
        table = self.operands[0].meaning
        axis, dims, at = self.node.get("axis", 0) % len(table.shape), layer.inputs[0].dims, layer.settings["axis"]
        is_same_axis = (math.prod(table.shape[:axis]), table.shape[axis]) == (math.prod(dims[:at]), dims[at])
        live = [self._arriving(tensor) for tensor in layer.inputs if tensor.layer.kind != "constant"]
        if not is_same_axis or not all(x.is_in_order for x in live) or (axis == 0 and table.has_batch):
            raise DiffersError(
                f"gathers on axis {axis} of {list(table.shape)}", f"gathers on axis {at} of the data, {list(dims)}"
            )
        return self._in_order()

    def _along_axes(self, layer: Layer) -> Placement:
        tensors = layer.inputs if layer.kind == "concat" else layer.inputs[:1]
        first, *others = map(self._arriving, tensors)
        if layer.kind == "concat" and len(tensors) < len(self.operands):
            raise DiffersError(f"joins {len(self.operands)} tensors", "leaves out the constants that it has folded")
        wanted, actual = meant(self.node, layer, [each.meaning for each in self.operands], self.meaning), done(layer)
        if 0 in wanted and self.operands[0].meaning.has_batch:
            raise DiffersError(_told(wanted, first.shape), "treats each item alone")
        if layer.kind == "concat" and wanted and all(x.is_in_order for x in (first, *others)):
            (axis,), (at,) = wanted, actual
            if math.prod(first.shape[:axis]) == math.prod(first.dims[:at]):
                return self._in_order()
        is_action_right = False
        for axes in first.axes():
            if {axes[axis]: action for axis, action in wanted.items()} == actual:
                is_action_right = True
                if all(axes in other.axes() for other in others):
                    return self._leaving(layer, axes, first.shape, wanted)
        if is_action_right:
            raise DiffersError(_told(wanted, first.shape), "joins inputs whose axes lie in different orders")
        raise DiffersError(_told(wanted, first.shape), _told_of_data(actual, first))

    def _leaving(self, layer: Layer, axes: Axes, shape: Dims, actions: Actions) -> Placement:
        """The result, which lies as the first operand did."""
        if layer.kind in ("reduce", "arg_extreme"):
            shape = tuple(1 if axis in actions else size for axis, size in enumerate(shape))
        else:
            shape = self.meaning.shape
        made = self.result if layer.kind == "deconv" else layer.outputs[0]
        placement = self._sized(Placement.along(axes, shape, made.dims) if len(axes) == len(shape) else None)
        if made is not self.result:
            placement = self._sized(placement.after(self.result))
        return replace(placement, shape=self.meaning.shape)


def mixes_items(operands: Sequence[Meaning], result: Meaning) -> bool:
    """As far as the shapes show it."""
    return result.moves_batch or (any(operand.has_batch for operand in operands) and not result.has_batch)


def _laid_out(array: np.ndarray, axes: Axes, rank: int) -> np.ndarray:
    """An array that broadcasts over the graph's tensor, made to broadcast over the data."""
    kept = sorted((axis, at) for at, axis in enumerate(axes) if axis is not None and array.shape[at] > 1)
    sizes = [1] * rank
    for axis, at in kept:
        sizes[axis] = array.shape[at]
    order = [at for _, at in kept]
    return array.transpose(order + [at for at in range(array.ndim) if at not in order]).reshape(sizes)


def _are_close(wanted: np.ndarray, actual: np.ndarray) -> bool:
    """Each reading folds constants with its own rounding."""
    return bool(np.allclose(actual, wanted, rtol=1e-5, atol=0, equal_nan=True))


def _told(actions: Actions, shape: Dims) -> str:
    steps = [f"{action} axis {axis}" for axis, action in sorted(actions.items())]
    return f"{' and '.join(steps) or 'keeps every axis'} of {list(shape)}"


def _told_of_data(actions: Actions, x: Placement) -> str:
    """In the graph's numbers, where the data has its axes."""
    for axes in x.axes():
        if all(axis in axes[1:] for axis in actions):
            return _told({axes.index(axis): action for axis, action in actions.items()}, x.shape)
    return f"{_told(actions, x.dims)}, which is how it holds each item"
