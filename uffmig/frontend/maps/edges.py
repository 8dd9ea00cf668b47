"""Edges as a GraphDef spells them: `name`, `name:N`, and `^name` for a control input."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable

from uffmig.core.tensors import Port
from uffmig.formats.schema import graphdef_pb2 as pb


def is_control(text: str) -> bool:
    return text.startswith("^")


def source(text: str) -> Port:
    return Port.parse(text.removeprefix("^"))


def port_among(text: str, names: Container[str]) -> Port:
    """A node's own name may end like a port."""
    return Port(text) if text in names else Port.parse(text)


def short(port: Port) -> str:
    return full(port) if port.number else port.node


def full(port: Port) -> str:
    return f"{port.node}:{port.number}"


def data_inputs(node: pb.NodeDef) -> list[str]:
    return [text for text in node.input if not is_control(text)]


def sources_of(node: pb.NodeDef) -> list[str]:
    """The node behind each input, control inputs too."""
    return [source(text).node for text in node.input]


def controls_last(texts: Iterable[str]) -> list[str]:
    """Inputs in the order that TensorFlow demands, without the control inputs that others imply."""
    texts = list(texts)
    data = [text for text in texts if not is_control(text)]
    read = {source(text).node for text in data}
    return data + list(dict.fromkeys(text for text in texts if is_control(text) and source(text).node not in read))


def read_nodes(proto: pb.GraphDef) -> set[str]:
    return {name for node in proto.node for name in sources_of(node)}


def delete_nodes(proto: pb.GraphDef, names: Collection[str]) -> None:
    """Delete in one step and in place, so that the nodes a script still holds stay part of the graph."""
    count = sum(node.name in names for node in proto.node)
    if count:
        proto.node.sort(key=lambda node: node.name in names)
        del proto.node[-count:]
