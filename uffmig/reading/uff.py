"""Read a UFF file or its text dump into the source graph."""

from __future__ import annotations

from collections import Counter

from uffmig.errors import InputError, NodeError
from uffmig.graph import MAX_PORTS, Graph, Port, Spec, link
from uffmig.reading.formats import ModelFile
from uffmig.reading.uff_fields import decode_fields
from uffmig.reading.uff_ops import TRANSLATORS, UffNode
from uffmig.reading.uff_ports import resolve_data_ports, restore_switch_ports
from uffmig.reading.values import set_attributes
from uffmig.results import Finding
from uffmig.schema import uff_pb2 as pb

_MARKER = "MarkOutput"
_NO_OUTPUT = ("_Assert", "_NoOp")


def read_uff(file: ModelFile) -> Graph:
    meta = file.parse(pb.MetaGraph)
    if not meta.graphs or not meta.graphs[0].nodes:
        raise InputError(f"{file.path} holds no nodes. Copy it again, or convert the frozen graph.")
    stored = next((graph for graph in meta.graphs if graph.id == "main"), meta.graphs[0]).nodes
    referenced = {entry.key: entry.value for entry in meta.referenced_data}
    operations = {node.id: node.operation for node in stored}
    shapes = {
        n.id: list(n.fields["shape"].i_list.val) for n in stored if n.operation == "Const" and "shape" in n.fields
    }

    nodes = [_translate(node, referenced, operations, shapes) for node in stored]
    specs = [spec for node in nodes for spec in (node.spec, *node.helpers)]
    by_name = {spec.name: spec for spec in specs if spec.op != _MARKER and spec.port_count <= MAX_PORTS}
    restore_switch_ports(by_name)
    resolve_data_ports(by_name)

    graph = link(file.path, file.format, specs)
    graph.op_counts = dict(Counter(node.operation for node in stored))
    marked = [port for spec in specs if spec.op == _MARKER for port in spec.inputs]
    graph.outputs = [(port, graph.value(port)) for port in _bindings(marked, by_name)]
    if any(node.lacks_weights for node in nodes):
        graph.blockers.append(
            Finding(
                message="This is the converter's text dump, which leaves out the weights. "
                "Use the binary .uff that was written beside it, or the frozen graph."
            )
        )
    return graph


def _bindings(marked: list[Port], specs: dict[str, Spec]) -> list[Port]:
    """A marked node gives a binding for each of its outputs."""
    ports = []
    for port in marked:
        count = specs[port.node].port_count if port.node in specs else 1
        ports += [port] if port.number else [Port(port.node, number) for number in range(count)]
    return list(dict.fromkeys(ports))


def _translate(
    stored: pb.Node, referenced: dict[str, pb.Data], operations: dict[str, str], shapes: dict[str, list[int]]
) -> UffNode:
    # Only a patched converter writes `node:1`. The stock one turns control edges into plain inputs.
    ports = [Port(text) if text in operations else Port.parse(text) for text in stored.inputs]
    ports = [port for port in ports if operations.get(port.node) not in _NO_OUTPUT]
    node = UffNode(Spec(stored.id, stored.operation, ports), {}, shapes)
    try:
        node.fields = decode_fields(stored, referenced)
        if stored.operation.startswith("_"):
            node.spec.op = stored.operation[1:]
            set_attributes(node.spec, node.fields)
        elif stored.operation in TRANSLATORS:
            count, translator = TRANSLATORS[stored.operation]
            if len(ports) < (count or 0):
                raise NodeError(f"{stored.operation} needs {count} inputs and has {len(ports)}. Copy the file again.")
            node.spec.inputs = ports[:count]
            translator(node)
        else:
            node.spec.attrs = node.fields
    except NodeError as error:
        node.spec.refusal = str(error)
    except (TypeError, ValueError, IndexError, OverflowError, AttributeError) as error:
        node.spec.refusal = f"{stored.operation} has a field of the wrong kind ({error}). Copy the file again."
    return node
