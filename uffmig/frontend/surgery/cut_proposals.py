"""Find where to cut a refused graph, so that its layers stay and the nodes at fault go."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

import onnx_ir as ir

from uffmig.core.findings import Finding
from uffmig.core.text import shell_word
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, attr, port_of, readers
from uffmig.frontend.maps.edges import short
from uffmig.frontend.surgery.control_flow import outermost_holders
from uffmig.frontend.surgery.layouts import first_layer

_LAYERS = ("Conv", "DepthwiseConv", "MatMul", "BatchMatMul", "Einsum")
_READS_DATA = re.compile(r"Queue|Iterator|Reader|ReadFile|Dataset|^Decode|^Parse(Single)?(Sequence)?Example|Unstage")
_LISTS = ("TensorArray", "TensorList")
_ALIASES = ("Identity", "PlaceholderWithDefault")
_READ_SIZES = ("Shape", "ShapeN", "Size")
_FILL_LISTS = ("TensorArrayScatterV3", "TensorListFromTensor")
_MOST_FLAGS = 8  # more would be no advice


def reads_training_data(node: ir.Node) -> bool:
    return bool(_READS_DATA.search(node.op_type))


def is_layer(node: ir.Node) -> bool:
    return node.op_type.startswith(_LAYERS)


def is_control_flow(op: str) -> bool:
    frames = ("Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch")
    return op in frames or op.removeprefix("Stateless") in ("Case", "If", "While") or op.startswith(_LISTS)


def propose_cuts(graph: Graph, at_fault: Collection[ir.Node]) -> list[Finding]:
    nodes = graph.live_nodes()
    users = readers(nodes)

    def later(node: ir.Node) -> list[ir.Node]:
        return [reader for value in node.outputs for reader in users.get(value, [])]

    def results(node: ir.Node) -> list[ir.Node]:
        """The file has no name for what a gathered loop gives, and no input can be a list."""
        if "regions" not in node.meta and node.op_type != "Identity":
            return []
        return [reader for reader in later(node) if reader.op_type.startswith(("Identity", *_LISTS))]

    decoding = [holder for node, holder in outermost_holders(graph).items() if reads_training_data(node)]
    at_fault = {*at_fault, *decoding}
    layers = list(filter(is_layer, nodes))
    leading, following = reach(layers, ir.Node.predecessors), reach(layers, later)
    early = [node for node in at_fault if node not in following and (node in leading or _starts_the_graph(node))]
    gathered = reach([node for node in early if "regions" in node.meta], results)
    # tf2onnx takes a loop among the layers, and no cut can lie inside one.
    front = reach([*gathered, *(node for node in early if not is_control_flow(node.op_type))], ir.Node.predecessors)
    back = reach([n for n in at_fault if n not in front and not (is_control_flow(n.op_type) and n in leading)], later)
    carrying = reach(layers, lambda node: [reader for reader in later(node) if reader.op_type not in _READ_SIZES])
    # Sizes and lists that are made for those nodes are no results.
    auxiliary = (following - carrying) | {node for node in nodes if node.op_type in _FILL_LISTS}
    back = reach(back, lambda node: auxiliary.intersection(node.predecessors()))
    entries = [node for node in nodes if node.op_type == "Enter"]
    looping = reach(entries, lambda node: [reader for reader in later(node) if reader.op_type != "Exit"])
    fed = reach(filter(_starts_the_graph, nodes), later) | set(early)

    kept = [node for node in nodes if node not in front and node not in back]
    starts = [value for node in kept for value in inputs(node) if producer(value) in front and producer(value) in fed]
    starts = [_last_alias(value, users, graph) for value in starts]
    ends = [value for _, value in graph.outputs] + [value for node in nodes if node in back for value in inputs(node)]
    computed = carrying - front - back
    ends = [value for value in ends if producer(value) in computed]
    findings = []
    if _is_usable(starts, looping):
        flags = " ".join(_input_flag(value) for value in dict.fromkeys(starts))
        findings.append(Finding(message=f"To start the model after its input nodes, give {flags}", flags=flags))
    if back and _is_usable(ends, looping):
        flags = " ".join(f"-O {_word(value)}" for value in dict.fromkeys(ends))
        findings.append(Finding(message=f"To end the model before the nodes at fault, give {flags}", flags=flags))
    return findings


def _starts_the_graph(node: ir.Node) -> bool:
    return reads_training_data(node) or node.op_type == "Placeholder"


def _is_usable(values: Sequence[ir.Value], looping: Collection[ir.Node]) -> bool:
    return 0 < len(set(values)) <= _MOST_FLAGS and not any(producer(value) in looping for value in values)


def _last_alias(value: ir.Value, users: dict[ir.Value, list[ir.Node]], graph: Graph) -> ir.Value:
    """Applications feed the Identity that the author named."""
    outputs = {output for _, output in graph.outputs}
    while len(users.get(value, [])) == 1:
        (reader,) = users[value]
        if reader.op_type not in _ALIASES or reader.outputs[0] in outputs:
            break
        value = reader.outputs[0]
    return value


def _word(value: ir.Value) -> str:
    return shell_word(short(port_of(value)))


def _input_flag(value: ir.Value) -> str:
    sizes = "SIZES"
    shape, first = _stated_shape(value), first_layer(value)
    if shape is not None:
        sizes = "x".join(map(str, shape))
    elif first:
        sizes = first.example_shape
    return f"--shape {_word(value)}:{sizes}"


def _stated_shape(value: ir.Value) -> Sequence[int] | None:
    """As an iterator or a queue declares it."""
    while producer(value).op_type in _ALIASES and producer(value).inputs:
        value = inputs(producer(value))[0]
    node = producer(value)
    shapes, batch = attr(node, "output_shapes", None), []
    if node.op_type.startswith("QueueDequeue") and node.inputs:
        shapes = attr(producer(inputs(node)[0]), "shapes", None)
        if len(node.inputs) > 1:  # how many it takes at once
            batch = [-1]
    number = value.index() or 0
    if isinstance(shapes, list) and number < len(shapes) and isinstance(shapes[number], tuple):
        return [*batch, *shapes[number]]
    return None
