"""Work out the small tensors that are the same on every run, such as those computed from fixed sizes."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import inputs, op_of

_MAX_ELEMENTS = 1024
_MAX_WEIGHTS = 2**27
# Each moves the elements of its first input, so what is unknown of them moves the same way.
_MOVING = frozenset(("Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"))
_ELEMENTWISE = frozenset(
    (
        *("Abs", "Add", "And", "Cast", "Ceil", "Div", "Equal", "Floor", "Greater", "GreaterOrEqual", "Less"),
        *("LessOrEqual", "Max", "Min", "Mod", "Mul", "Neg", "Not", "Or", "Reciprocal", "Sqrt", "Sub", "Where", "Xor"),
    )
)
_REDUCING = frozenset(("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"))
_GROWING = frozenset(("ConstantOfShape", "Expand", "Range"))
_LITERALS = {"value_float", "value_floats", "value_int", "value_ints"}
_FOLLOWED = _MOVING | _ELEMENTWISE | _REDUCING | _GROWING | {"Concat"}
_OF_WEIGHTS = _FOLLOWED.union(
    ("Clip", "DequantizeLinear", "Pow", "QuantizeLinear", "ReduceL1", "ReduceL2", "ReduceMean", "Round", "Tile")
)


class _Partly(NamedTuple):
    values: Array
    unknown: Array


def stored(value: ir.Value | None) -> ir.TensorProtocol | None:
    """The tensor of an initializer or a Constant node: what TensorRT's parser calls weights."""
    if value is None:
        return None
    node = value.producer()
    if node is not None and node.op_type == "Constant" and "value" in node.attributes:
        attr = node.attributes["value"]  # read directly, since onnx-ir's accessor checks a protocol, which is slow
        return attr.value if attr.type == ir.AttributeType.TENSOR else None
    if node is not None and not node.attributes.keys() & _LITERALS:
        return None
    return ir.convenience.get_const_tensor(value)


def sizes_of(value: ir.Value | None, axes: slice = slice(None)) -> list[int] | None:
    """The sizes of these axes, if each is fixed."""
    if value is None or value.shape is None:
        return None
    sizes = value.shape[axes]
    fixed = [size for size in sizes if isinstance(size, int)]
    return fixed if len(fixed) == len(sizes) else None


class Constants:
    _most, _followed = _MAX_ELEMENTS, _FOLLOWED

    def __init__(self, opset: int, given: Mapping[ir.Value, Array | None] | None = None) -> None:
        """`given` states values that the graph leaves open, such as a loop's state on one trip."""
        self._opset = opset
        self._found = {value: self._whole(array) for value, array in (given or {}).items()}

    def of(self, value: ir.Value | None) -> Array | None:
        found = self._find(value)
        return None if found is None or found.unknown.any() else found.values

    def partly(self, value: ir.Value | None) -> list[Any] | None:
        """The elements, with None for each that changes from run to run."""
        found = self._find(value)
        if found is None:
            return None
        return list(np.where(found.unknown, np.array(None), found.values).ravel().tolist())

    def _find(self, value: ir.Value | None) -> _Partly | None:
        if value is None:
            return None
        pending = [value]
        while pending:
            current = pending[-1]
            if current in self._found:
                pending.pop()
                continue
            node = current.producer()
            if node is None or op_of(node) not in self._followed:
                self._found[current] = self._source(current)
                continue
            waiting = [item for item in inputs(node) if item not in self._found]
            pending += waiting
            if not waiting:
                results = self._follow(node) or [None] * len(node.outputs)
                self._found.update(zip(node.outputs, results, strict=False))
                self._found.setdefault(current, None)
        return self._found[value]

    def _follow(self, node: ir.Node) -> Sequence[_Partly | None] | None:
        found = [self._found[item] for item in inputs(node)]
        parts = [part for part in found if part is not None]
        if len(parts) < len(found) or not parts:
            return None
        op, values = node.op_type, [part.values for part in parts]
        may_be_unknown = 1 if op in _MOVING else 0  # so many inputs, from the first
        if op in _ELEMENTWISE or op == "Concat":
            may_be_unknown = len(parts)
        if any(part.unknown.any() for part in parts[may_be_unknown:]):
            return None
        try:
            if _result_size(op, values) > self._most:
                return None
            results = self._run(node, values)
            if not any(part.unknown.any() for part in parts):
                return [self._whole(result) for result in results]
            masks = [part.unknown for part in parts[:may_be_unknown]]
            if op in _ELEMENTWISE:
                return [_Partly(results[0], np.any(np.broadcast_arrays(*masks), axis=0))]
            return list(map(_Partly, results, self._run(node, [*masks, *values[may_be_unknown:]])))
        except Exception:  # the evaluator raises whatever NumPy does, and an invalid node has no value
            return None

    def _run(self, node: ir.Node, arrays: Sequence[Array]) -> list[Array]:
        from onnx.reference import ReferenceEvaluator

        names = [f"in{at}" if item is not None else "" for at, item in enumerate(node.inputs)]
        proto = onnx.helper.make_node(node.op_type, names, [f"out{at}" for at in range(len(node.outputs))])
        proto.attribute.extend(ir.serde.serialize_attribute(attr) for attr in node.attributes.values())
        given, results = [[onnx.ValueInfoProto(name=name) for name in side if name] for side in (names, proto.output)]
        opset = max(self._opset, 19) if node.op_type.endswith("Linear") else self._opset  # it has no older Q or DQ
        evaluator = ReferenceEvaluator(onnx.helper.make_graph([proto], "node", given, results), opsets={"": opset})
        with np.errstate(all="ignore"):
            return list(map(np.asarray, evaluator.run(None, dict(zip(filter(None, names), arrays, strict=True)))))

    def _whole(self, array: Array | None) -> _Partly | None:
        if array is None or array.size > self._most:
            return None
        return _Partly(array, np.zeros(array.shape, bool))

    def _source(self, value: ir.Value) -> _Partly | None:
        tensor = stored(value)
        if tensor is not None:
            return self._whole(tensor.numpy()) if tensor.size <= self._most else None
        node = value.producer()
        if node is None or node.op_type not in ("Shape", "Size") or not node.inputs or node.inputs[0] is None:
            return None
        shape = node.inputs[0].shape
        if shape is None or (node.op_type == "Size" and not shape.is_static()):
            return None
        if node.op_type == "Size":
            return self._whole(np.array(min(math.prod(shape.numpy()), 2**62), np.int64))
        sizes = list(shape)[node.attributes.get_int("start", 0) : node.attributes.get_int("end")]
        unknown = np.array([not isinstance(size, int) for size in sizes], bool)
        return _Partly(np.array([size if isinstance(size, int) else 1 for size in sizes], np.int64), unknown)


class Weights(Constants):
    """For tensors of any size. Do not keep one, since it holds all that it has worked out."""

    _most, _followed = _MAX_WEIGHTS, _OF_WEIGHTS


def _result_size(op: str, values: Sequence[Array]) -> float:
    """A bound, known before anything is allocated."""
    if op == "Range":
        return float((values[1].item() - values[0].item()) / values[2].item())
    if op in _GROWING:
        return float(math.prod(values[-1].tolist()) * values[0].size)
    if op in _ELEMENTWISE:
        return math.prod(np.broadcast_shapes(*(array.shape for array in values)))
    return 0
