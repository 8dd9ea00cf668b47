"""Evaluate ONNX ops while converting: on constants, and on shape vectors that hold free sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from uffmig.core.tensors import Array
from uffmig.lowering.batches import Batches, expression
from uffmig.transforms.single_nodes import run_alone

OPSET = 13  # the newest that TensorRT 8.0 documents, and enough for every op here
IR_VERSION = 7  # the one released with it


def _slice(data: Array, starts: Array, ends: Array, axes: Array, steps: Array) -> Array:
    index = [slice(None)] * data.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(start, end, step)
    return data[tuple(index)]


def _reshape(data: Array, shape: Array) -> Array:
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(shape)])


# These work on object arrays too.
_ON_ANY_ELEMENTS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Gather": lambda data, indices, axis: np.take(data, indices, axis),
    "ReduceProd": lambda data, axes, keepdims: data.prod(tuple(axes), keepdims=bool(keepdims)),
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda data, axes: np.squeeze(data, tuple(axes)),
    "Transpose": lambda data, perm: data.transpose(perm),
    "Unsqueeze": lambda data, axes: np.expand_dims(data, tuple(axes)),
}
_MOVES_ELEMENTS = ("Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze")
# Every unfused batch norm has these, and a session for each would be slow.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "Cast": lambda data, to: data.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
}
IN_NUMPY = _ON_ANY_ELEMENTS | _ON_NUMBERS


def fold_constants(op: str, arrays: Sequence[Array | None], attrs: dict[str, Any], count: int) -> list[Array]:
    function = IN_NUMPY.get(op)
    if function is None:
        return _by_onnx_runtime(op, arrays, attrs, count)
    with np.errstate(all="ignore"):
        return [np.asarray(function(*arrays, **attrs))]


def _by_onnx_runtime(op: str, arrays: Sequence[Array | None], attrs: dict[str, Any], count: int) -> list[Array]:
    feed = {f"in{index}": array for index, array in enumerate(arrays) if array is not None}
    names = [f"in{index}" if array is not None else "" for index, array in enumerate(arrays)]
    node = helper.make_node(op, names, [f"out{index}" for index in range(count)], **attrs)
    return run_alone(node, feed, OPSET)


def is_natural(elements: Array | None) -> bool:
    """Whether the elements are known, and none can be negative."""
    return elements is not None and all(map(_is_natural, elements.ravel()))


def _is_natural(size: Any) -> bool:
    if isinstance(size, int | np.integer):
        return bool(size >= 0)
    return isinstance(size, Batches) or bool(expression(size).is_nonnegative)


def fold_sizes(op: str, arrays: Sequence[Array], attrs: dict[str, Any], dtype: np.dtype[Any]) -> Array | None:
    """Follow arithmetic on free sizes. None where the result cannot be written down."""
    if op == "Cast":
        return arrays[0] if dtype.kind in "if" and dtype.itemsize >= 4 else None
    if op in _MOVES_ELEMENTS:
        if any(array.dtype == object for array in arrays[1:]):
            return None
    elif dtype.kind != "i":
        return None
    if op in ("Max", "Min") and len(arrays) == 2:
        gap = arrays[0].astype(object) - arrays[1].astype(object)
        ordered = [is_natural(np.asarray(sign * gap)) for sign in ((1, -1) if op == "Max" else (-1, 1))]
        if any(ordered):
            return np.broadcast_to(arrays[ordered.index(True)], np.shape(gap)).astype(object)
        return None
    if op == "Div" and is_natural(arrays[0]) and arrays[1].dtype != object and (arrays[1] > 0).all():
        return np.asarray(arrays[0] // arrays[1].astype(object), dtype=object)
    if op in _ON_ANY_ELEMENTS:
        return np.asarray(_ON_ANY_ELEMENTS[op](*arrays, **attrs), dtype=object)
    return None
