"""What both readers need for constants and attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import MAX_CONSTANT_BYTES, MAX_RANK
from uffmig.core.tensors import Array
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.graph import Spec

# graphsurgeon's create_plugin_node marks each attribute with its Python type.
_TYPE_SUFFIX = re.compile(r"_u_(int|bool|float|str|[ifbs]list)$")
_WINDOW_KINDS = {"data_format": str, "padding": str, "strides": list, "dilations": list, "ksize": list}


def check_shape(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Refuse a constant's shape before anything is allocated for it."""
    if len(shape) > MAX_RANK or any(size < 0 for size in shape):
        raise NodeError(f"the constant has the impossible shape {list(shape)}. The file is damaged; copy it again.")
    if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_CONSTANT_BYTES:
        raise NodeError(f"the constant of shape {list(shape)} is larger than the 2 GiB that a model may hold.")


def array_from_bytes(raw: bytes, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    check_shape(shape, dtype)
    needed = math.prod(shape) * dtype.itemsize
    if len(raw) != needed:
        raise NodeError(
            f"the {dtype} constant of shape {list(shape)} needs {needed} bytes and has {len(raw)}. "
            "Copy the file again, or convert the frozen graph."
        )
    return np.frombuffer(raw, dtype).reshape(shape)


def set_attributes(spec: Spec, attrs: dict[str, Any]) -> None:
    """Store attributes under their plain names. A suffix on any of them marks the node as a plugin."""
    spec.stored_attrs = attrs
    spec.attrs = {_TYPE_SUFFIX.sub("", name) if "_u_" in name else name: value for name, value in attrs.items()}
    spec.plugin = bool(spec.attrs.keys() - attrs.keys() - {INDEX_ATTR}) or spec.op.endswith("_TRT")


def check_attributes(spec: Spec) -> None:
    """Surgery trusts these attributes. One of the wrong kind is dropped, and refuses its node."""
    expected: dict[str, Any] = {INDEX_ATTR: int} if spec.plugin else {INDEX_ATTR: int, **_WINDOW_KINDS}
    if spec.op.startswith("Placeholder"):
        expected |= {"dtype": np.dtype, "shape": list | tuple}
    elif spec.op == "Const":
        expected["value"] = np.ndarray
    for name, kind in expected.items():
        value = spec.attrs.get(name)
        if value is None:
            continue
        holds_ints = not isinstance(value, list | tuple) or all(isinstance(item, int) for item in value)
        if not (isinstance(value, kind) and holds_ints):
            spec.refusal = f"its attribute `{name}` is of the wrong kind. The file is damaged; copy it again."
            del spec.attrs[name]
