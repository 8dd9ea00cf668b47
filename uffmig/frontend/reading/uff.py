"""Read a UFF file or its text dump into the source graph."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from uffmig.core.collector import collector_paused
from uffmig.core.errors import SLIPS, InputError, NodeError
from uffmig.core.findings import Finding
from uffmig.core.limits import MAX_PORTS, check_node_count
from uffmig.core.tensors import Port
from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_fields import MARKER, FieldDecoder, main_graph
from uffmig.formats.uff_names import INDEX_ATTR, source_names
from uffmig.frontend.failures import explain_failure
from uffmig.frontend.graph import Graph, Spec, link, spec_of
from uffmig.frontend.reading.uff_biases import reshape_biases
from uffmig.frontend.reading.uff_numbering import PortHints, number_ports
from uffmig.frontend.reading.uff_ops import TRANSLATORS, UffNode
from uffmig.frontend.reading.uff_switches import restore_switch_ports
from uffmig.frontend.reading.values import check_attributes, set_attributes
from uffmig.frontend.user_plugins import USER_LOWERINGS

_NO_OUTPUT = ("_Assert", "_NoOp")
_SOUNDS_LIKE_A_SPLIT = re.compile(r"split|unpack|unstack|top_?k", re.IGNORECASE)
_NO_WEIGHTS = (
    "This is the converter's text dump, which leaves out the weights. "
    "Use the binary .uff that was written beside it, or the frozen graph."
)


@collector_paused()
def read_uff(
    meta: pb.MetaGraph,
    decoder: FieldDecoder,
    path: Path,
    file_format: str,
    source: Graph | None,
    hints: PortHints,
    stated_counts: Mapping[str, int],
) -> Graph:
    """`source` is the frozen graph after its plugin map. The inputs in `meta` get the port numbers that are known."""
    if not meta.graphs or not main_graph(meta).nodes:
        raise InputError(f"{path} holds no nodes. Copy it again, or convert the frozen graph.")
    check_node_count(path, len(main_graph(meta).nodes))
    stored = list(main_graph(meta).nodes)
    nodes = [_decode(node, decoder, source) for node in stored]
    counts = {node.spec.name: min(node.spec.port_count, MAX_PORTS + 1) for node in nodes}
    counts |= {name: max(count, counts[name]) for name, count in stated_counts.items() if name in counts}
    markers = {node.id for node in stored if node.operation == MARKER}
    reader = next((node.id for node in stored for text in node.inputs if Port.parse(text).node in markers), None)
    if reader:
        raise InputError(f"{path} is damaged: {reader} reads an output marker. Copy it again.")
    notes = number_ports(path, stored, counts, hints)

    operations = {node.id: node.operation for node in stored}
    shapes = {
        n.id: list(n.fields["shape"].i_list.val) for n in stored if n.operation == "Const" and "shape" in n.fields
    }
    by_name = {node.spec.name: node.spec for node in nodes}
    for node, original in zip(nodes, stored, strict=True):
        node.constant_shapes, node.spec.ports = shapes, counts[original.id]
        # The converter turns control edges into plain inputs.
        texts = [text for text in original.inputs if operations.get(text) not in _NO_OUTPUT]
        node.spec.inputs = [Port(text) if text in operations else Port.parse(text) for text in texts]
        _translate(node, original.operation)
        if source and original.operation == "Input":
            _shape_from_source(node.spec, source)
        for name in texts:
            if counts.get(name, 1) > 1 and operations[name] != "_Switch":
                by_name[name].ports_lost = True
                node.spec.refusal = _lost_port(name, f"the {counts[name]} outputs")
    _doubt_plugin_ports(by_name, stored)
    specs = [spec for node in nodes for spec in (node.spec, *node.helpers)]
    restore_switch_ports({spec.name: spec for spec in specs})
    reshape_biases(by_name)

    graph = link(path, file_format, specs)
    graph.op_counts, graph.notes = dict(Counter(node.operation for node in stored)), notes
    marked = dict.fromkeys(port for spec in specs if spec.op == MARKER for port in spec.inputs)
    graph.outputs = [(port, graph.value(port)) for port in marked]
    if any(node.lacks_weights for node in nodes):
        graph.blockers.append(Finding(message=_NO_WEIGHTS))
    return graph


def _shape_from_source(spec: Spec, source: Graph) -> None:
    """The converter drops the shape of some inputs that have one."""
    original = source.nodes.get(spec.name)
    if spec.attrs.get("shape") is None and original is not None and original.op_type == "Placeholder":
        spec.attrs["shape"] = spec_of(original).attrs.get("shape")


def _doubt_plugin_ports(specs: dict[str, Spec], stored: Sequence[pb.Node]) -> None:
    """A file does not say how many outputs a private plugin has. It matters only if the plugin is read twice."""
    readers = defaultdict(list)
    for node in stored:
        for name in node.inputs:
            readers[name].append(specs[node.id])
    for name, found in readers.items():
        spec = specs.get(name)
        if spec is None or not spec.plugin or len(found) < 2 or spec.port_count > 1 or INDEX_ATTR in spec.attrs:
            continue
        if spec.replaced or spec.is_stock or spec.op in USER_LOWERINGS:
            continue
        if _SOUNDS_LIKE_A_SPLIT.search(spec.op):
            spec.ports_lost = True
            for reader in found:
                reader.refusal = _lost_port(name, "the outputs")
        else:
            spec.notes.append(
                "All readers of this plugin get its output 0, as under the UFF parser. If it has more outputs, "
                "their ports were lost: give --source and -p, or --port."
            )


def _lost_port(name: str, outputs: str) -> str:
    return (
        f"reads one of {outputs} of {name}, and the file does not record which. Give the frozen graph with "
        f"--source (and its map with -p), or state each reader's ports with --port READER={name}:N."
    )


def _decode(stored: pb.Node, decoder: FieldDecoder, source: Graph | None) -> UffNode:
    node = UffNode(Spec(stored.id, stored.operation), {})
    try:
        node.fields = decoder.fields(stored)
    except NodeError as error:
        node.spec.refusal = str(error)
    if stored.operation.startswith("_"):
        spec = node.spec
        spec.op = stored.operation[1:]
        set_attributes(spec, node.fields)
        check_attributes(spec)
        names = source_names(spec.name, spec.attrs.get(INDEX_ATTR))
        originals = [spec_of(source.nodes[name]) for name in names if name in source.nodes] if source else []
        spec.replaced = next((original.replaced for original in originals if original.op == spec.op), None)
        if spec.replaced is None and spec.op in USER_LOWERINGS:
            spec.ports = USER_LOWERINGS[spec.op].port_count(spec.attrs)
    return node


def _translate(node: UffNode, operation: str) -> None:
    if operation not in TRANSLATORS or node.spec.refusal:
        return
    count, translator = TRANSLATORS[operation]
    try:
        if len(node.spec.inputs) < (count or 0):
            raise NodeError(f"{operation} needs {count} inputs and has {len(node.spec.inputs)}. Copy the file again.")
        node.spec.inputs = node.spec.inputs[:count]
        translator(node)
        check_attributes(node.spec)
    except NodeError as error:
        node.spec.refusal = str(error)
    except SLIPS as error:
        node.spec.refusal = explain_failure(error, node.fields, is_plugin=False)
