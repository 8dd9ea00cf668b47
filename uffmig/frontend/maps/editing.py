"""Taking nodes out of a graph: `remove` and `forward_inputs`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from uffmig.core.errors import InputError, suggest
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.edges import controls_last, delete_nodes, is_control, source
from uffmig.frontend.maps.notes import note
from uffmig.frontend.maps.records import rewire


def remove(proto: pb.GraphDef, names: Iterable[str], with_dependencies: bool) -> None:
    """Delete nodes and every edge from them; if asked, also the nodes that only they needed."""
    nodes = {node.name: node for node in proto.node}
    doomed = _known(names, nodes, "remove")
    if with_dependencies:
        uses = Counter(source(text).node for node in proto.node for text in node.input)
        stack = list(doomed)
        while stack:
            for name in (source(text).node for text in nodes[stack.pop()].input):
                uses[name] -= 1
                if not uses[name] and name in nodes and name not in doomed:
                    doomed.add(name)
                    stack.append(name)
    for node in proto.node:
        if node.name not in doomed:
            rewire(node, [[] if source(text).node in doomed else [text] for text in node.input])
    delete_nodes(proto, doomed)


def forward_inputs(proto: pb.GraphDef, names: Iterable[str]) -> None:
    """Delete nodes, and give their inputs to their readers."""
    nodes = {node.name: node for node in proto.node}
    doomed = _known(names, nodes, "forward")
    # For each deleted node, its inputs in terms of the nodes that stay.
    resolved: dict[str, list[str]] = {}

    def replacement(text: str) -> list[str]:
        port = source(text)
        if port.node not in doomed:
            return [text]
        inputs = resolved[port.node]
        if is_control(text):
            return [f"^{source(other).node}" for other in inputs]
        if nodes[port.node].op == "IdentityN":
            return [other for index, other in enumerate(inputs) if index == port.number or is_control(other)]
        return inputs

    entered: set[str] = set()
    stack = [(name, False) for name in sorted(doomed)]
    while stack:
        name, inputs_done = stack.pop()
        if inputs_done:
            resolved[name] = controls_last(new for text in nodes[name].input for new in replacement(text))
        elif name not in entered:
            entered.add(name)
            stack.append((name, True))
            stack += [(other, False) for text in nodes[name].input if (other := source(text).node) in doomed]
        elif name not in resolved:
            raise InputError(f"Cannot forward the inputs of {name}: it is in a loop of forwarded nodes. Keep one.")
    for node in proto.node:
        if node.name not in doomed:
            rewire(node, [replacement(text) for text in node.input])
    delete_nodes(proto, doomed)


def _known(names: Iterable[str], nodes: dict[str, pb.NodeDef], verb: str) -> set[str]:
    wanted = dict.fromkeys(source(name).node for name in names)
    for name in wanted:
        if name not in nodes:
            note(f"There is no node {name} to {verb}.{suggest(name, nodes)}")
    return wanted.keys() & nodes.keys()
