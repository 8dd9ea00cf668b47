"""What both readers need for constants and attributes."""

from __future__ import annotations

import functools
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
_SEQUENCE = (list, tuple)
_WINDOW_KINDS = {"data_format": str, "padding": str, "strides": list, "dilations": list, "ksize": list}


def check_shape(shape: Sequence[int], dtype: np.dtype[Any]) -> None:
    """Refuse a constant's shape before anything is allocated for it."""
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise NodeError(f"the constant has the impossible shape {list(shape)}. The file is damaged; copy it again.")
    if math.prod(filter(None, shape)) * dtype.itemsize > MAX_CONSTANT_BYTES:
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
    spec.stored_attrs, spec.attrs, spec.plugin = attrs, dict(attrs), spec.op.endswith("_TRT")
    if "_u_" in " ".join(attrs):
        spec.attrs = {_TYPE_SUFFIX.sub("", name): value for name, value in attrs.items()}
        spec.plugin |= bool(spec.attrs.keys() - attrs.keys() - {INDEX_ATTR})


def check_attributes(spec: Spec) -> None:
    """Surgery trusts these attributes. One of the wrong kind is dropped, and refuses its node."""
    expected = _expected_kinds(spec.op, spec.plugin)
    for name in sorted(expected.keys() & spec.attrs.keys()):
        value = spec.attrs[name]
        holds_ints = not isinstance(value, _SEQUENCE) or all(isinstance(item, int) for item in value)
        if value is not None and not (isinstance(value, expected[name]) and holds_ints):
            spec.refusal = f"its attribute `{name}` is of the wrong kind. The file is damaged; copy it again."
            del spec.attrs[name]


@functools.lru_cache
def _expected_kinds(op: str, is_plugin: bool) -> dict[str, Any]:
    expected: dict[str, Any] = {INDEX_ATTR: int} if is_plugin else {INDEX_ATTR: int, **_WINDOW_KINDS}
    if op.startswith("Placeholder"):
        expected |= {"dtype": np.dtype, "shape": _SEQUENCE}
    elif op == "Const":
        expected["value"] = np.ndarray
    return expected
