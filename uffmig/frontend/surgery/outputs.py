"""Choose the graph's outputs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from uffmig.core.errors import InputError, suggest
from uffmig.core.stock import NMS
from uffmig.core.tensors import Port
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.graph import Graph, after, name_of, port_of, spec_of
from uffmig.frontend.maps.edges import port_among
from uffmig.frontend.surgery.cut_proposals import reads_training_data
from uffmig.frontend.surgery.cuts import cut_inputs

# Ends of a graph that are there for training, saving or checking.
_NOT_RESULTS = ("Apply", "Assert", "Assign", "Const", "NoOp", "Placeholder", "ResourceApply", "Restore", "Save")
_SINKS = ("Summary", "Dataset", "DatasetV2", "MakeIterator")


def select_outputs(graph: Graph, names: Sequence[str]) -> None:
    """Take the named tensors; else those that the file marks; else the ends of the graph."""
    if names:
        ports = [port for name in names for port in _resolve(graph, name)]
        graph.outputs = [(port, graph.value(port)) for port in dict.fromkeys(ports)]
    elif not graph.outputs:
        if any(node.op_type.startswith(("Apply", "ResourceApply")) for node in graph.nodes.values()):
            raise InputError(f"{graph.path} still holds its optimizer, so its ends are no results. Name them with -O.")
        # What only the other inputs lead to may be the part that was cut off.
        fed = cut_inputs(graph) or [node for node in graph.nodes.values() if node.op_type.startswith("Placeholder")]
        ends = _ends(graph, fed) or _ends(graph, filter(reads_training_data, graph.nodes.values()))
        graph.outputs = [(port_of(value), value) for value in ends]
        if not graph.outputs:
            raise InputError(f"{graph.path}: found no node that looks like an output. Name the outputs with -O.")
        for port, value in graph.outputs:
            reason = "it holds the detections" if _packs_detections(producer(value)) else "nothing reads it"
            message = f"Taken as an output, since {reason}. Choose other outputs, or their order, with -O."
            graph.notes.append((port.tensor_name, message))


def _resolve(graph: Graph, name: str) -> list[Port]:
    port = port_among(name, graph.nodes)
    node = graph.nodes.get(port.node)
    if node is None:
        raise InputError(f"{graph.path} has no node {port.node} to use as an output.{suggest(port.node, graph.nodes)}")
    if node.op_type == MARKER:  # old applications often registered the marker, not the node
        marked = {port_of(value).node for value in inputs(node)}
        return [port for port, _ in graph.outputs if port.node in marked]
    if name in graph.nodes and spec_of(node).is_stock:  # the parser bound every output of a marked node
        return [Port(name, number) for number in range(spec_of(node).port_count)]
    if port.number >= len(node.outputs):
        raise InputError(f"{graph.path}: -O {name} is past the last output of {port.node}, :{len(node.outputs) - 1}.")
    return [port]


def _ends(graph: Graph, starts: Iterable[ir.Node]) -> list[ir.Value]:
    """The outputs of the nodes that depend on one of `starts` and that nothing reads."""
    fed = reach(starts, lambda node: () if _packs_detections(node) else node.successors())
    awaited = {control for node in graph.nodes.values() for control in after(node)}
    ends: list[ir.Value] = []
    for node in graph.nodes.values():
        if node not in fed:
            continue
        if _packs_detections(node) or (node not in awaited and not node.successors() and _is_result(node)):
            ends += node.outputs[: spec_of(node).port_count]
    return ends


def _packs_detections(node: ir.Node) -> bool:
    """What a map leaves behind such a plugin was written for TensorFlow's separate boxes, scores and classes."""
    if node.op_type not in NMS:
        return False
    # A graph that NVIDIA's graphsurgeon edited has no record, but shows the export's Add that counts classes from 1.
    readers = [reader.op_type for reader in node.successors()]
    return spec_of(node).replaced is not None or readers in (["Add"], ["AddV2"])


def _exits_beside(node: ir.Node) -> list[ir.Node]:
    deciders = [each for switch in node.predecessors() for each in switch.predecessors() if each.op_type == "LoopCond"]
    switches = [switch for decider in deciders for switch in decider.successors()]
    return [reader for switch in switches for reader in switch.successors() if reader.op_type == "Exit"]


def _is_result(node: ir.Node) -> bool:
    if node.op_type == "Exit" and any(other.successors() for other in _exits_beside(node)):
        return False  # a counter, or a last state, of a loop whose result goes on
    is_pivot = name_of(node).endswith(("switch_t", "switch_f")) and producer(inputs(node)[0]).op_type == "Switch"
    return not (is_pivot or node.op_type.startswith(_NOT_RESULTS) or node.op_type.endswith(_SINKS))
