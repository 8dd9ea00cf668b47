"""ONNX's own type and shape inference for one node. Networks repeat their layers, so answers are kept."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from uffmig.core.tensors import Array
from uffmig.lowering.folding import OPSET

Sizes = tuple[int | str, ...]  # a string names a free size, and is empty for a new one

_SMALL = 64  # elements: inference reads the values of such constants only
_READ_FLOATS = ("OneHot", "Range", "Resize")
_INFERRED_AS = {"GreaterOrEqual": "Greater", "LessOrEqual": "Less"}  # these lack shape inference in opset 13


class Operand(NamedTuple):
    dtype: np.dtype[Any]
    sizes: Sizes
    data: bytes | None


class Inferred(NamedTuple):
    dtype: np.dtype[Any]
    sizes: Sizes | None


@dataclass(frozen=True)
class Attributes:
    """A node's attributes as the key of a cache. `text` tells 1 from 1.0, which Python takes for equal."""

    text: str
    values: dict[str, Any] = field(compare=False)

    @classmethod
    def of(cls, given: dict[str, Any]) -> Attributes:
        values = {name: value for name, value in given.items() if value is not None}
        return cls(repr(values), values)


def operand(op: str, dtype: np.dtype[Any], sizes: Sizes, const: Array | None) -> Operand:
    if const is None or const.size > _SMALL or (dtype.kind == "f" and op not in _READ_FLOATS):
        return Operand(dtype, sizes, None)
    return Operand(dtype, sizes, const.tobytes())


@functools.lru_cache(maxsize=4096)
def infer(op: str, count: int, operands: tuple[Operand | None, ...], attributes: Attributes) -> list[Inferred]:
    """Raises onnx's InferenceError or ValidationError."""
    op = _INFERRED_AS.get(op, op)
    names = ["" if given is None else f"in{index}" for index, given in enumerate(operands)]
    node = helper.make_node(op, names, [f"out{index}" for index in range(count)])
    node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.values.items())
    types, data = {}, {}
    for name, given in zip(names, operands, strict=True):
        if given is not None:
            types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(given.dtype), given.sizes)
            if given.data is not None:
                values = np.frombuffer(given.data, given.dtype)
                data[name] = numpy_helper.from_array(values.reshape([int(size) for size in given.sizes]))
    inferred = shape_inference.infer_node_outputs(onnx.defs.get_schema(op, OPSET), node, types, data)
    return [_described(inferred[name].tensor_type) for name in node.output]


def _described(kind: onnx.TypeProto.Tensor) -> Inferred:
    sizes = tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param for dim in kind.shape.dim)
    return Inferred(
        np.dtype(helper.tensor_dtype_to_np_dtype(kind.elem_type)), sizes if kind.HasField("shape") else None
    )
