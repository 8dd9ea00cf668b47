"""Making and changing single nodes: `create_node`, `create_plugin_node` and `update_node`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import Message

from uffmig.core.errors import InputError
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.dtypes import as_dtype, make_tensor_proto, shape_proto

Nodes = pb.NodeDef | str | Iterable[pb.NodeDef | str]
_Kind = TypeVar("_Kind", bound=Message)
_SUFFIXES = ("_u_int", "_u_float", "_u_str", "_u_ilist", "_u_flist", "_u_slist")


def is_message(value: object, kind: type[Message]) -> bool:
    """Whether this is our message of that kind, or TensorFlow's."""
    return isinstance(value, Message) and value.DESCRIPTOR.name == kind.DESCRIPTOR.name


def expect(is_right: bool, what: str, value: object) -> None:
    """Check an argument of the user's. Past these checks, a TypeError is our own."""
    if not is_right:
        raise InputError(f"Expected {what}, and got a {type(value).__name__}.")


def copy_as(kind: type[_Kind], value: Any) -> _Kind:
    expect(is_message(value, kind), f"a {kind.DESCRIPTOR.name}", value)
    return kind.FromString(value.SerializeToString())


def listed(nodes: Any) -> list[Any]:
    return list(nodes) if isinstance(nodes, Iterable) and not isinstance(nodes, str) else [nodes]


def names_of(nodes: Nodes) -> list[str]:
    items = listed(nodes)
    for item in items:
        expect(isinstance(item, str) or is_message(item, pb.NodeDef), "a node or a node's name", item)
    return [item if isinstance(item, str) else item.name for item in items]


def create_node(name: str, op: str | None = None, trt_plugin: bool = False, **attributes: Any) -> pb.NodeDef:
    """A node that is in no graph yet. Its op is its name unless given."""
    # Early releases had this name for `trt_plugin`.
    trt_plugin = attributes.pop("_do_suffix", trt_plugin)
    return update_node(pb.NodeDef(), name, op or name, trt_plugin, **attributes)


def create_plugin_node(name: str, op: str | None = None, **attributes: Any) -> pb.NodeDef:
    """As `create_node`, with the suffix on each attribute from which the UFF parser learns its type."""
    return create_node(name, op, True, **attributes)


def update_node(
    node: pb.NodeDef, name: str | None = None, op: str | None = None, trt_plugin: bool = False, **attributes: Any
) -> pb.NodeDef:
    """Change a node in place. `inputs` are added after those that it has."""
    if not is_message(node, pb.NodeDef):
        raise InputError(f"update_node needs the node itself, not {node!r}. Look it up with graph.node_map[name].")
    for text in (name, op):
        expect(not text or isinstance(text, str | bytes), "a string as a node's name and op", text)
    node.name, node.op = name or node.name, op or node.op
    node.input.extend(names_of(attributes.pop("inputs", ())))
    for key, value in attributes.items():
        try:
            _set_attribute(node, key, value, trt_plugin)
        except (ValueError, InputError) as error:
            raise InputError(f"Node {node.name} cannot hold {key}={value!r:.80}. {error}") from error
    type_inputs([node])
    return node


def is_plugin(node: pb.NodeDef) -> bool:
    """Not by the names of stock plugins: some, as CropAndResize, are also those of TensorFlow's ops."""
    return node.op.endswith("_TRT") or any(key.endswith(_SUFFIXES) for key in node.attr)


def type_inputs(nodes: Iterable[pb.NodeDef]) -> None:
    """The old converter took a Placeholder without `dtype` as float32."""
    for node in nodes:
        if node.op == "Placeholder" and "dtype" not in node.attr:
            node.attr["dtype"].type = pb.DT_FLOAT


def _set_attribute(node: pb.NodeDef, key: str, value: Any, plugin: bool) -> None:
    if key == "dtype" or hasattr(value, "as_datatype_enum") or isinstance(value, np.dtype | type):
        stored = pb.AttrValue(type=as_dtype(value).as_datatype_enum)
    elif key == "shape" and value is None:
        stored = pb.AttrValue(shape=pb.TensorShapeProto(unknown_rank=True))
    elif key == "shape":
        try:
            stored = pb.AttrValue(shape=shape_proto(value))
        except TypeError as error:
            raise InputError("Give a list of integers, with -1 or None for a free size.") from error
    elif isinstance(value, np.ndarray):
        stored = pb.AttrValue(tensor=make_tensor_proto(value))
        key = key if plugin else "value"
        if node.op == "Const" and "dtype" not in node.attr:
            node.attr["dtype"].type = stored.tensor.dtype
    else:
        stored, suffix = _plain(value, plugin)
        if plugin:
            # The same field under two types would leave it to chance which one a reader takes.
            for other in _SUFFIXES:
                if key + other in node.attr:
                    del node.attr[key + other]
            key += suffix
    # By way of bytes, since the node may be TensorFlow's.
    node.attr[key].ParseFromString(stored.SerializeToString())


def _plain(value: Any, plugin: bool) -> tuple[pb.AttrValue, str]:
    is_list = isinstance(value, list | tuple | range)
    given = value if is_list else [value]
    items = [item.item() if isinstance(item, np.generic) else item for item in given]
    if isinstance(value, bool | np.bool_) and not plugin:
        return pb.AttrValue(b=bool(value)), ""
    if all(isinstance(item, int) for item in items):
        field, kind, items = "i", "int", [int(item) for item in items]
    elif all(isinstance(item, int | float) for item in items):
        field, kind, items = "f", "float", [float(item) for item in items]
    elif all(isinstance(item, str | bytes) for item in items):
        field, kind, items = "s", "str", [item.encode() if isinstance(item, str) else item for item in items]
    else:
        raise InputError("Give a number, a string, a flat list of either, a tensor type or a NumPy array.")
    if is_list:
        return pb.AttrValue(list=pb.AttrValue.ListValue(**{field: items})), f"_u_{field}list"
    return pb.AttrValue(**{field: items[0]}), f"_u_{kind}"
