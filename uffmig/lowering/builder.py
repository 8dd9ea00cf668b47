"""Emit ONNX nodes. Each is type-checked, given its shape, and folded if its inputs are known."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import FOLDING_FACTOR, MAX_PORTS, MAX_RANK, MAX_TABLE_ELEMENTS, Allowance, check_tensor
from uffmig.core.tensors import Array, is_broadcast
from uffmig.lowering.batches import Batches, batch_symbol, expression, symbol
from uffmig.lowering.folding import IN_NUMPY, fold_constants, fold_sizes
from uffmig.lowering.inference import Attributes, Sizes, infer, operand
from uffmig.lowering.tensor import (
    BATCH,
    Dim,
    Tensor,
    constant_value,
    data_type,
    has_batch,
    is_static,
    plain,
    printed,
    shared_shape,
    show,
)

_MAX_FOLDED_GROWTH = 2**20  # elements: past this, a Tile or Expand is cheaper left as an op
_MIX_ALONG_AXIS = ("Gather", "GatherElements", "LogSoftmax", "Softmax")
_MIX_ALL_BUT_FIRST = (
    "AveragePool",
    "Conv",
    "ConvTranspose",
    "DepthToSpace",
    "LRN",
    "MaxPool",
    "Resize",
    "SpaceToDepth",
)
_TAKE_A_SHAPE = ("Expand", "Reshape", "Resize", "Tile")


class BatchIsFixedError(Exception):
    """The graph works for one batch size only."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size


class Builder:
    """`freed_batch` is the batch size that the source states, while trying whether it can be free instead."""

    def __init__(self, freed_batch: int | None = None) -> None:
        self.freed_batch = freed_batch
        self.nodes: list[ir.Node] = []
        self.notes: list[tuple[str, str]] = []
        self.scope = ""  # the source node being lowered
        self.restored_layouts: set[ir.Value] = set()  # results of the Transposes that `channels_first` ends with
        self.row_counts: dict[ir.Value, Tensor] = {}  # for a suppression's results: how many of their rows are true
        self._named_sizes: dict[str, Dim] = {}
        self._spellings: dict[tuple[Dim, ...], Sizes] = {}
        self._derived_sizes: dict[Dim, Dim] = {}
        self._vectors: dict[tuple[tuple[int, ...], bytes], Tensor] = {}
        self._size_count = 0
        self._allowance = Allowance()

    def note(self, message: str) -> None:
        self.notes.append((self.scope, message))

    def free_size(self) -> Dim:
        self._size_count += 1
        return symbol(f"size{self._size_count}")

    def freed(self, stated: Sequence[int], batch: Dim) -> list[Dim]:
        """A stated shape, with `batch` for an unknown first size and a new free size for any other."""
        first = [size if size > 0 else batch for size in stated[:1]]
        return first + [size if size > 0 else self.free_size() for size in stated[1:]]

    def unknown_integer(self) -> Dim:
        self._size_count += 1
        return symbol(f"size{self._size_count}", positive=None)

    def derived_size(self, formula: Dim) -> Dim:
        """One free size for each formula, so that branches agree while formulas do not nest ever deeper."""
        size = plain(formula)
        if isinstance(size, int | Batches) or size.is_polynomial():
            return size
        if size not in self._derived_sizes:
            self._derived_sizes[size] = self.free_size()
        return self._derived_sizes[size]

    def storable(self, dtype: Any) -> np.dtype[Any]:
        wanted: np.dtype[Any] = np.dtype(dtype)
        if wanted != np.float64:
            return wanted
        self.note("float64 becomes float32, since TensorRT has no double precision.")
        return np.dtype("float32")

    def tensor(self, dtype: Any, shape: Sequence[Dim], name: str) -> Tensor:
        return self._tensor(np.dtype(dtype), tuple(map(plain, shape)), name)

    def _tensor(self, dtype: np.dtype[Any], sizes: tuple[Dim, ...], name: str) -> Tensor:
        check_tensor(sizes, dtype.itemsize)
        value = ir.Value(name=name, shape=shared_shape(self._spelled(sizes)), type=ir.TensorType(data_type(dtype)))
        return Tensor(value, dtype, sizes)

    def weights(self, array: Array) -> Tensor:
        """A constant of the source. What the file stores of it entitles the model to more."""
        self._allowance.grant(0 if is_broadcast(array) else FOLDING_FACTOR * array.nbytes)
        return self.const(array)

    def const(self, values: Any, dtype: Any = None) -> Tensor:
        array = np.asarray(values, dtype)
        self._allowance.spend(array.nbytes)
        return self._known(array)

    def _known(self, array: Array) -> Tensor:
        array = array.astype(self.storable(array.dtype), copy=False)
        check_tensor(array.shape, array.itemsize)
        return Tensor(constant_value(array, f"{self.scope}/const"), array.dtype, array.shape, array)

    def ints(self, values: Any) -> Tensor:
        """Axes, bounds and shapes recur, so equal ones share a tensor."""
        array = np.asarray(values, np.int64)
        if array.size > MAX_RANK:
            return self.const(array)
        key = (array.shape, array.tobytes())
        if key not in self._vectors:
            self._vectors[key] = self.const(array)
        return self._vectors[key]

    def op(self, op: str, *inputs: Tensor | None, shape: Sequence[Dim] | None = None, **attrs: Any) -> Tensor:
        """`shape` is for results whose free sizes the caller knows better than ONNX's inference does."""
        return self.multi_op(op, 1, *inputs, shape=shape, **attrs)[0]

    def multi_op(
        self, op: str, count: int, *inputs: Tensor | None, shape: Sequence[Dim] | None = None, **attrs: Any
    ) -> list[Tensor]:
        present = [tensor for tensor in inputs if tensor is not None]
        attributes = Attributes.of(attrs)
        results = self._infer(op, count, inputs, attributes, shape)
        known = [tensor.known for tensor in present if tensor.known is not None]
        is_known = len(known) == len(present)
        is_constant = is_known and all(tensor.const is not None for tensor in present)
        if is_constant and _is_worth_folding(op, results[0][1], present):
            self._allowance.spend(sum(math.prod(sizes) * kind.itemsize for kind, sizes in results if is_static(sizes)))
            arrays = fold_constants(op, [None if tensor is None else tensor.const for tensor in inputs], attrs, count)
            return [self._known(np.asarray(x, dtype)) for x, (dtype, _) in zip(arrays, results, strict=True)]
        outputs = [self._tensor(dtype, tuple(sizes), f"{self.scope}/{op}") for dtype, sizes in results]
        if is_known and not is_constant and _is_short(outputs[0]):
            outputs[0] = self.knowing(outputs[0], fold_sizes(op, known, attrs, outputs[0].dtype))
        if outputs[0].const is None:
            self._check_items_stay_apart(op, present, outputs, attrs)
            values = [None if tensor is None else tensor.value for tensor in inputs]
            self.nodes.append(
                ir.Node("", op, values, _converted(attributes), outputs=[tensor.value for tensor in outputs])
            )
        return outputs

    def knowing(self, tensor: Tensor, elements: Array | None) -> Tensor:
        """Attach what is known of a shape vector's elements. If all are numbers, it is a constant."""
        if elements is not None and is_static(map(plain, elements.ravel())):
            return self.const(elements, tensor.dtype)
        tensor.symbolic = elements
        return tensor

    def require_equal(self, size: Dim, other: Dim, complaint: str) -> None:
        """Two sizes must agree. Free ones are taken on trust, unless that fixes the batch."""
        if size == other:  # most do, and sympy is slow to subtract
            return
        gap = plain(size - other)
        if isinstance(gap, int):
            if gap:
                raise NodeError(complaint)
            return
        gap, batch = expression(gap), batch_symbol()
        if gap.free_symbols == {batch} and gap.diff(batch).is_number:
            solution = plain(-gap.subs(batch, 0) / gap.diff(batch))
            if not isinstance(solution, int) or solution < 1:
                raise NodeError(complaint)
            raise BatchIsFixedError(solution)

    def batch_for(self, size: Dim, source: Tensor) -> Dim:
        """Read a leading size that spells out the freed batch, or a multiple, as that of the batch."""
        is_multiple = self.freed_batch and isinstance(size, int) and size > 0 and size % self.freed_batch == 0
        if is_multiple and source.rank and has_batch(source.shape[0]):
            return size // self.freed_batch * BATCH
        return size

    @contextlib.contextmanager
    def allowing_batch_size(self) -> Iterator[None]:
        """Ops in this block may read the batch's size, or look as if they mixed its items, without fixing it."""
        freed, self.freed_batch = self.freed_batch, None
        try:
            yield
        finally:
            self.freed_batch = freed

    @contextlib.contextmanager
    def writing_to(self, nodes: list[ir.Node]) -> Iterator[None]:
        """For the nodes of a subgraph."""
        outer, self.nodes = self.nodes, nodes
        try:
            yield
        finally:
            self.nodes = outer

    def _infer(
        self, op: str, count: int, inputs: Sequence[Tensor | None], attrs: Attributes, shape: Sequence[Dim] | None
    ) -> list[tuple[np.dtype[Any], Sequence[Dim]]]:
        operands = tuple(None if x is None else operand(op, x.dtype, self._spelled(x.shape), x.const) for x in inputs)
        present = [tensor for tensor in inputs if tensor is not None]
        try:
            inferred = infer(op, count, operands, attrs)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            given = " and ".join(f"{tensor.dtype} {show(tensor.shape)}" for tensor in present)
            cause = str(error).strip().splitlines()[0].split("] ")[-1]
            kind = UnsupportedError if "unsupported type" in str(error) else NodeError
            raise kind(f"ONNX {op} cannot take {given} ({cause}). Check the inputs' shapes.") from error
        results: list[tuple[np.dtype[Any], Sequence[Dim]]] = []
        for dtype, spelled in inferred:
            if shape is None and spelled is None:
                raise UnsupportedError(
                    "the rank of its result depends on run-time values. End the graph earlier with -O."
                )
            if shape is None:
                sizes = [size if isinstance(size, int) else self._named(size) for size in spelled or ()]
            else:
                sizes = list(map(plain, shape))
            if any(isinstance(size, int) and size < 0 for size in sizes):
                raise NodeError(f"its input {show(present[0].shape)} is too small for it. Check --shape.")
            if shape is not None and spelled is not None and len(spelled) != len(sizes):
                raise NodeError(f"its inputs do not fit a result of shape {show(sizes)}. Check --shape.")
            results.append((dtype, sizes))
        return results

    def _spelled(self, shape: tuple[Dim, ...]) -> Sizes:
        spelled = self._spellings.get(shape)
        if spelled is None:
            spelled = self._spellings[shape] = tuple(size if isinstance(size, int) else printed(size) for size in shape)
            self._named_sizes.update((printed(size), size) for size in shape if not isinstance(size, int))
        return spelled

    def _named(self, name: str) -> Dim:
        return self._named_sizes[name] if name in self._named_sizes else self.free_size()

    def _check_items_stay_apart(
        self, op: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        """A stated batch may be freed only if no op mixes, drops or repeats the batch axis."""
        if self.freed_batch is None or op == "Shape":
            return
        operands = inputs[:1] if op in _TAKE_A_SHAPE else inputs
        if outputs[0].symbolic is None and any(map(_holds_batch_size, operands)):
            raise BatchIsFixedError  # an item's result would depend on how many there are
        if op == "Expand":
            aligned = zip(inputs[0].shape[::-1], outputs[0].shape[::-1], strict=False)
            if any(has_batch(new) and old not in (1, new) for old, new in aligned):
                raise BatchIsFixedError  # it has a row for each stated item
        if not any(has_batch(size) for tensor in inputs for size in tensor.shape):
            return
        places = [_batch_axis(tensor) for tensor in outputs]
        source = inputs[0].shape
        if op == "Reshape":  # items stay whole only if as many elements precede the batch as before
            mixes = math.prod(source[: _batch_axis(inputs[0])]) != math.prod(outputs[0].shape[: places[0]])
        elif op == "GatherND":
            mixes = any(map(has_batch, source[attrs.get("batch_dims", 0) :][: inputs[1].shape[-1]]))
        elif op in _MIX_ALONG_AXIS:
            mixes = has_batch(source[attrs.get("axis", 0)])
        else:
            mixes = op in _MIX_ALL_BUT_FIRST and places != [0]
        if mixes:
            raise BatchIsFixedError


def _is_short(tensor: Tensor) -> bool:
    return is_static(tensor.shape) and math.prod(tensor.shape) <= MAX_PORTS


def _holds_batch_size(tensor: Tensor) -> bool:
    return tensor.symbolic is not None and any(has_batch(plain(size)) for size in tensor.symbolic.ravel())


def _batch_axis(tensor: Tensor) -> int:
    """The one axis that is a multiple of the batch."""
    axes = [axis for axis, size in enumerate(tensor.shape) if has_batch(size)]
    if len(axes) != 1 or has_batch(tensor.shape[axes[0]] / BATCH):
        raise BatchIsFixedError
    return axes[0]


def _is_worth_folding(op: str, sizes: Sequence[Dim], inputs: Sequence[Tensor]) -> bool:
    arrays = [tensor.const for tensor in inputs if tensor.const is not None]
    if op not in IN_NUMPY and any(array.size > _MAX_FOLDED_GROWTH and is_broadcast(array) for array in arrays):
        return False  # a few bytes of a file could ask for minutes of work
    if not is_static(sizes):  # as for Einsum, whose result is at most the outer product
        return math.prod(array.size for array in arrays) <= MAX_TABLE_ELEMENTS
    return math.prod(sizes) <= max(_MAX_FOLDED_GROWTH, sum(array.size for array in arrays))


@functools.lru_cache(maxsize=4096)
def _converted(attributes: Attributes) -> Sequence[ir.Attr]:
    """Nodes share these. A pass replaces an attribute, and never edits one."""
    return ir.convenience.convert_attributes(attributes.values)
