"""Read a frozen TensorFlow graph, without TensorFlow."""

from __future__ import annotations

import math
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from uffmig.core.collector import collector_paused
from uffmig.core.errors import InputError, NodeError, UnsupportedError
from uffmig.core.limits import MAX_PORTS, Allowance, check_edge_count, check_node_count
from uffmig.core.stock import GRID_ANCHORS
from uffmig.core.tensors import Array, Port
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.graph import Graph, Spec, link
from uffmig.frontend.reading.values import array_from_bytes, check_attributes, check_shape, set_attributes
from uffmig.frontend.user_plugins import USER_LOWERINGS

# TensorFlow's type: NumPy's name for it, and the list that holds its values.
_TYPES: dict[int, tuple[str, str]] = {
    pb.DT_FLOAT: ("float32", "float_val"),
    pb.DT_DOUBLE: ("float64", "double_val"),
    pb.DT_HALF: ("float16", "half_val"),
    pb.DT_INT8: ("int8", "int_val"),
    pb.DT_INT16: ("int16", "int_val"),
    pb.DT_INT32: ("int32", "int_val"),
    pb.DT_INT64: ("int64", "int64_val"),
    pb.DT_UINT8: ("uint8", "int_val"),
    pb.DT_UINT16: ("uint16", "int_val"),
    pb.DT_UINT32: ("uint32", "uint32_val"),
    pb.DT_UINT64: ("uint64", "uint64_val"),
    pb.DT_BOOL: ("bool", "bool_val"),
}
_UNKNOWN_RANK_IS_EXPLICIT = 22  # before this graph version, an empty placeholder shape meant "unknown"


@collector_paused()
def read_graphdef(proto: pb.GraphDef, path: Path, file_format: str) -> Graph:
    if not proto.node:
        raise InputError(f"{path} holds no nodes. Export the frozen graph again.")
    check_node_count(path, len(proto.node))
    allowance = Allowance()
    specs = [describe(node, proto.versions.producer, allowance) for node in proto.node]
    _join_every_layer(path, specs)
    graph = link(path, file_format, specs)
    graph.op_counts = dict(Counter(spec.op for spec in specs))
    return graph


def _join_every_layer(path: Path, specs: list[Spec]) -> None:
    """A map names a GridAnchor once in the Concat of its layers, and the parser gave that Concat all of them."""
    counts = {spec.name: min(spec.port_count, MAX_PORTS) for spec in specs if spec.op in GRID_ANCHORS}
    if not counts:
        return
    check_edge_count(path, sum(counts.get(port.node, 1) for spec in specs for port in spec.inputs))
    for spec in specs:
        if spec.op in ("Concat", "ConcatV2") and not any(p.number and p.node in counts for p in spec.inputs):
            spec.inputs = [
                Port(port.node, port.number + at) for port in spec.inputs for at in range(counts.get(port.node, 1))
            ]


def describe(
    node: pb.NodeDef, producer_version: int = _UNKNOWN_RANK_IS_EXPLICIT, allowance: Allowance | None = None
) -> Spec:
    spec, allowance = Spec(node.name, sys.intern(node.op)), allowance or Allowance()
    for text in node.input:
        if text.startswith("^"):
            spec.after.append(Port.parse(text[1:]).node)
        else:
            spec.inputs.append(Port.parse(text))
    stored = node.attr
    try:
        attrs = {sys.intern(name): _attribute(stored[name], allowance) for name in stored if not name.startswith("_")}
    except NodeError as error:
        spec.refusal, spec.has_foreign_type = str(error), isinstance(error, UnsupportedError)
        return spec
    set_attributes(spec, attrs)
    check_attributes(spec)
    spec.replaced = _replaced(node, spec.inputs)
    if spec.replaced is None and spec.op in USER_LOWERINGS:
        spec.ports = USER_LOWERINGS[spec.op].port_count(spec.attrs)
    if node.op == "Placeholder":
        if spec.attrs.get("shape") == () and producer_version < _UNKNOWN_RANK_IS_EXPLICIT:
            spec.attrs["shape"] = None
        if "dtype" in node.attr and node.attr["dtype"].type not in _TYPES:
            spec.refusal, spec.has_foreign_type = _unsupported_type(node.attr["dtype"].type), True
    return spec


def type_code(dtype: np.dtype[Any] | None) -> Any:
    return next((code for code, (name, _) in _TYPES.items() if dtype == name), pb.DT_FLOAT)


def _replaced(node: pb.NodeDef, ports: list[Port]) -> Replaced | None:
    """A map may reorder a plugin's inputs after collapsing. Those that kept their names are matched by name."""
    try:
        replaced = Replaced.load(node)
    except (DecodeError, UnicodeDecodeError):
        return None
    if replaced is not None and len(replaced.inputs) == len(ports):
        recorded = [Port.parse(text) for text in replaced.inputs]
        renamed = (port for port in recorded if port not in ports)
        matched = [port if port in recorded else next(renamed, port) for port in ports]
        replaced.inputs = [f"{port.node}:{port.number}" for port in matched]
    return replaced


def _attribute(value: pb.AttrValue, allowance: Allowance) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        filled = value.list.ListFields()
        return [_item(field.name, item, allowance) for field, items in filled for item in items]
    return None if kind is None else _item(kind, getattr(value, kind), allowance)


def _item(kind: str, item: Any, allowance: Allowance) -> Any:
    if kind == "s":
        return item.decode(errors="replace")
    if kind == "type":
        return np.dtype(_TYPES[item][0]) if item in _TYPES else None
    if kind == "shape":
        return None if item.unknown_rank else tuple(dim.size for dim in item.dim)
    if kind == "func":
        return item.name
    return _tensor(item, allowance) if kind == "tensor" else item


def _tensor(tensor: pb.TensorProto, allowance: Allowance) -> Array:
    if tensor.dtype not in _TYPES:
        raise UnsupportedError(_unsupported_type(tensor.dtype))
    type_name, list_name = _TYPES[tensor.dtype]
    dtype, shape = np.dtype(type_name), [dim.size for dim in tensor.tensor_shape.dim]
    raw = tensor.tensor_content
    if raw:
        return array_from_bytes(raw, shape, dtype)
    check_shape(shape, dtype)
    listed = np.array(list(getattr(tensor, list_name)) or [0])
    values = listed.astype(np.uint16).view(dtype) if dtype == np.float16 else listed.astype(dtype)
    if len(values) == 1:
        return np.broadcast_to(values[0], shape)
    missing = math.prod(shape) - len(values)
    if missing < 0:
        raise NodeError(f"the constant of shape {shape} lists {len(values)} values. Export the graph again.")
    allowance.spend(missing * dtype.itemsize)
    return np.pad(values, (0, missing), mode="edge").reshape(shape)


def _unsupported_type(code: int) -> str:
    name = pb.DataType.Name(code) if code in pb.DataType.values() else f"type {code}"
    return f"TensorRT has no {name} tensors. Cut the graph with --shape or -O, or export it without this node."
