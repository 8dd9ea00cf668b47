"""TensorFlow's types and constants, without TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from uffmig.core.errors import InputError
from uffmig.core.tensors import Array
from uffmig.formats.schema import graphdef_pb2 as pb


class DType:
    """Stands in for `tf.DType`. It hashes as its code, by which TensorFlow's own functions recognise it."""

    def __init__(self, name: str, code: int, values_field: str) -> None:
        self.name, self.as_datatype_enum, self.values_field = name, cast(pb.DataType, code), values_field
        self.as_numpy_dtype = np.dtype(object if name == "string" else name).type
        self.size = np.dtype(self.as_numpy_dtype).itemsize
        self.is_floating, self.is_integer = name.startswith("float"), "int" in name
        self.base_dtype = self

    def __eq__(self, other: object) -> bool:
        return bool(getattr(other, "as_datatype_enum", other) == self.as_datatype_enum)

    def __hash__(self) -> int:
        return self.as_datatype_enum

    def __repr__(self) -> str:
        return f"tf.{self.name}"


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("float16", pb.DT_HALF, "half_val"),
        DType("float32", pb.DT_FLOAT, "float_val"),
        DType("float64", pb.DT_DOUBLE, "double_val"),
        DType("int8", pb.DT_INT8, "int_val"),
        DType("int16", pb.DT_INT16, "int_val"),
        DType("int32", pb.DT_INT32, "int_val"),
        DType("int64", pb.DT_INT64, "int64_val"),
        DType("uint8", pb.DT_UINT8, "int_val"),
        DType("uint16", pb.DT_UINT16, "int_val"),
        DType("uint32", pb.DT_UINT32, "uint32_val"),
        DType("uint64", pb.DT_UINT64, "uint64_val"),
        DType("bool", pb.DT_BOOL, "bool_val"),
        DType("string", pb.DT_STRING, "string_val"),
    )
}
DTYPES |= {"half": DTYPES["float16"], "double": DTYPES["float64"]}
_BY_CODE: dict[int, DType] = {dtype.as_datatype_enum: dtype for dtype in DTYPES.values()}


def as_dtype(value: Any) -> DType:
    """Take a type of ours, of TensorFlow or of NumPy, its name, or its code."""
    key = getattr(value, "as_datatype_enum", value)
    if isinstance(key, np.dtype | type):
        key = np.dtype(key).name
    if isinstance(key, int) and key in _BY_CODE:
        return _BY_CODE[key]
    if isinstance(key, str) and key in DTYPES:
        return DTYPES[key]
    raise InputError(f"{value!r} is not a tensor type. Use one of {', '.join(DTYPES)}.")


def shape_proto(sizes: Iterable[int | None]) -> pb.TensorShapeProto:
    return pb.TensorShapeProto(dim=[pb.TensorShapeProto.Dim(size=-1 if size is None else size) for size in sizes])


def make_tensor_proto(values: Any, dtype: Any = None, shape: Iterable[int] | None = None) -> pb.TensorProto:
    array = np.asarray(values)
    if dtype is None:
        # TensorFlow takes Python's numbers as 32 bits wide.
        dtype = array.dtype
        if not isinstance(values, np.ndarray | np.generic):
            dtype = {"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype)
    kind = as_dtype(dtype)
    if kind.name == "string":
        raise InputError("TensorRT has no string tensors. Give the constant a numeric type.")
    array = array.astype(kind.as_numpy_dtype)
    if shape is not None and array.size == 1:
        array = np.full(tuple(shape), array.item(), array.dtype)
    elif shape is not None:
        array = array.reshape(tuple(shape))
    return pb.TensorProto(
        dtype=kind.as_datatype_enum, tensor_shape=shape_proto(array.shape), tensor_content=array.tobytes()
    )


def make_ndarray(tensor: pb.TensorProto) -> Array:
    kind, shape = as_dtype(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    if tensor.tensor_content:
        return np.frombuffer(tensor.tensor_content, kind.as_numpy_dtype).reshape(shape).copy()
    stored = np.uint16 if kind.name == "float16" else kind.as_numpy_dtype
    listed = np.array(list(getattr(tensor, kind.values_field)) or [0], stored).view(kind.as_numpy_dtype)
    count = math.prod(shape)
    return np.pad(listed, (0, max(count - len(listed), 0)), mode="edge")[:count].reshape(shape)
