"""Evaluate ONNX ops while converting: on constants, and on shape vectors that hold free sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from uffmig.graph import Array

OPSET = 13  # the newest that TensorRT 8.0 documents, and enough for every op here


def _slice(data: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Array:
    index = [slice(None)] * data.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(start, end, step)
    return data[tuple(index)]


def _reshape(data: Array, shape: Array) -> Array:
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(shape)])


# These work on object arrays too, and spare most conversions the import of ONNX's evaluator.
_ON_ANY_ELEMENTS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda data, indices, axis: np.take(data, indices, axis),
    "ReduceProd": lambda data, axes, keepdims: np.prod(data, tuple(axes), keepdims=bool(keepdims)),
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda data, axes: np.squeeze(data, tuple(axes)),
    "Transpose": lambda data, perm: data.transpose(perm),
    "Unsqueeze": lambda data, axes: np.expand_dims(data, tuple(axes)),
}
_ONLY_DATA_MAY_BE_FREE = ("Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze")


def fold_constants(op: str, arrays: Sequence[Array | None], attrs: dict[str, Any], count: int) -> list[Array]:
    with np.errstate(all="ignore"):
        if op in _ON_ANY_ELEMENTS:
            return [np.asarray(_ON_ANY_ELEMENTS[op](*arrays, **attrs))]
        if op == "Cast" and arrays[0] is not None:
            return [arrays[0].astype(helper.tensor_dtype_to_np_dtype(attrs["to"]))]
        from onnx.reference import ReferenceEvaluator

        feed = {f"in{index}": array for index, array in enumerate(arrays) if array is not None}
        names = [f"in{index}" if array is not None else "" for index, array in enumerate(arrays)]
        node = helper.make_node(op, names, [f"out{index}" for index in range(count)], **attrs)
        function = helper.make_function("", op, list(feed), node.output, [node], [helper.make_opsetid("", OPSET)])
        return [np.asarray(result) for result in ReferenceEvaluator(function).run(None, feed, attributes={})]


def fold_sizes(op: str, arrays: Sequence[Array], attrs: dict[str, Any]) -> Array | None:
    """Follow integer arithmetic on free sizes. None where the result cannot be written down."""
    if op == "Cast":
        return arrays[0]
    if op not in _ON_ANY_ELEMENTS or (op in _ONLY_DATA_MAY_BE_FREE and any(a.dtype == object for a in arrays[1:])):
        return None
    return np.asarray(_ON_ANY_ELEMENTS[op](*arrays, **attrs), dtype=object)
