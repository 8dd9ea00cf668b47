"""Put the port numbers back into a UFF file's inputs, in memory.

Afterwards an input that names a multi-output node says `node:N`. One that is still plain was lost.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import onnx_ir as ir

from uffmig.core.errors import InputError, suggest
from uffmig.core.limits import MAX_PORTS, check_edge_count
from uffmig.core.stock import STOCK_PLUGINS
from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.graph import Graph, name_of, port_of, spec_of
from uffmig.frontend.maps.edges import full


class PortHints(NamedTuple):
    source: Graph | None  # the frozen graph after its plugin map
    stated: Mapping[str, Sequence[str]]  # by the user: each reader's `node:N` inputs


def number_ports(
    path: Path, nodes: Sequence[pb.Node], counts: dict[str, int], hints: PortHints
) -> list[tuple[str, str]]:
    """`counts` has each node's known number of outputs, and grows with what the inputs show. Returns notes."""
    by_id, (source, stated) = {node.id: node for node in nodes}, hints
    numbered = [Port.parse(text) for node in nodes for text in node.inputs if text not in by_id]
    is_patched = any(port.number for port in numbered)  # such a converter leaves only port 0 plain
    for port in [*numbered, *(Port.parse(text) for texts in stated.values() for text in texts)]:
        if port.node in counts and port.number < MAX_PORTS and by_id[port.node].operation.startswith("_"):
            counts[port.node] = max(counts[port.node], port.number + 1)
    several = {name for name, count in counts.items() if count > 1 and by_id[name].operation != "_Switch"}
    check_edge_count(path, sum(counts[name] for node in nodes for name in node.inputs if name in several))
    stock = {name for name in several if by_id[name].operation[1:] in STOCK_PLUGINS}
    for reader, texts in stated.items():
        _state(path, by_id, reader, [Port.parse(text) for text in texts])

    notes = []
    for node in nodes:
        if several.isdisjoint(node.inputs):
            continue
        reads_stock_only = several.intersection(node.inputs) <= stock  # whose ports were never TensorFlow's
        everything: list[str] = []
        for name in node.inputs:
            everything += [f"{name}:{number}" for number in range(counts[name])] if name in several else [name]
        if node.operation == MARKER:
            node.inputs[:] = everything
        elif source is not None and node.id in source.nodes and _restore(node, source.nodes[node.id], by_id, several):
            if node.operation != "Concat" or node.inputs != everything:
                notes.append((node.id, f"The ports that this node reads are taken from {source.path.name}."))
        elif node.operation == "Concat" and (len(node.inputs) == 1 or (reads_stock_only and not is_patched)):
            node.inputs[:] = everything  # the parser's rule, and no guess
        elif is_patched or reads_stock_only:
            node.inputs[:] = [f"{name}:0" if name in several else name for name in node.inputs]
    return notes


def _state(path: Path, by_id: dict[str, pb.Node], reader: str, ports: list[Port]) -> None:
    if reader not in by_id:
        raise InputError(f"{path} has no node {reader}, which --port names.{suggest(reader, by_id)}")
    node = by_id[reader]
    for name in dict.fromkeys(port.node for port in ports):
        if not _renumber(node, name, ports):
            raise InputError(
                f"{path}: --port does not fit {reader}, whose inputs are {', '.join(node.inputs)}. "
                f"List one port for each time that it names {name}."
            )


def _renumber(node: pb.Node, name: str, ports: list[Port]) -> bool:
    places = [at for at, text in enumerate(node.inputs) if text == name]
    texts = [full(port) for port in ports if port.node == name]
    if len(places) == len(texts):
        for at, text in zip(places, texts, strict=True):
            node.inputs[at] = text
    elif len(places) == 1 and texts and node.operation in ("Concat", "Stack"):  # graphsurgeon merged the mentions
        node.inputs[:] = [*node.inputs[: places[0]], *texts, *node.inputs[places[0] + 1 :]]
    else:
        return False
    return True


def _restore(node: pb.Node, original: ir.Node, by_id: dict[str, pb.Node], several: set[str]) -> bool:
    """Copy the ports from the same node of the frozen graph. Changes nothing if the two do not correspond."""
    given = inputs(original)
    if node.operation == "ConvTranspose":
        given.reverse()
    elif node.operation == "Concat" and spec_of(original).attrs.get("axis") is None:
        given = given[:-1]
    written = (_written_as(value, by_id) for value in given)
    ports = [port for port in written if port is not None]
    names = [port.node for port in ports]
    mentioned = several.intersection(node.inputs)
    if all(names.count(name) == list(node.inputs).count(name) for name in mentioned):
        return all(_renumber(node, name, ports) for name in mentioned)
    if set(names) != set(node.inputs):
        return False
    # graphsurgeon merged the mentions, which may have had other inputs between them.
    node.inputs[:] = [full(port) if port.node in several else port.node for port in ports]
    return True


def _written_as(value: ir.Value, by_id: dict[str, pb.Node]) -> Port | None:
    """The nearest tensor upstream that the UFF has: the converter skips Identity and folds padding."""
    for _ in range(len(by_id)):
        node = producer(value)
        if name_of(node) in by_id:
            return port_of(value)
        if not node.inputs:
            break
        value = inputs(node)[0]
    return None
