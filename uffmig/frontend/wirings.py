"""Who reads which output of each multi-output node, before and after."""

from __future__ import annotations

from uffmig.core.measurements import Wire, Wiring
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import Graph, name_of, port_of, spec_of

OUTPUT = "(output)"
_TAKE_ALL = ("Concat", "ConcatV2", OUTPUT)


def wirings_of(graph: Graph, lost: set[str] | None) -> list[Wiring]:
    """`lost` names the nodes whose ports a UFF file does not state. NVIDIA's converter, which is None, states none.

    Given a plain name, the old parser bound output 0, or all outputs to a Concat or a marked output.
    """
    nodes = graph.live_nodes()
    several = {
        name_of(node): node
        for node in nodes
        if spec_of(node).port_count > 1
        and node.op_type not in ("Switch", "Merge")
        and graph.nodes.get(name_of(node)) is node
    }
    reads: dict[str, dict[tuple[str, str], list[int]]] = {name: {} for name in several}
    readers = [((name_of(node), node.op_type), inputs(node)) for node in nodes]
    for reader, values in [*readers, ((OUTPUT, OUTPUT), [value for _, value in graph.outputs])]:
        for port in map(port_of, values):
            if port.node in several and reader[0] != port.node:
                reads[port.node].setdefault(reader, []).append(port.number)
    wirings = []
    for name, node in several.items():
        count, wires = len(node.outputs), []
        for (reader_name, op), ports in reads[name].items():
            by_rule = range(count) if op in _TAKE_ALL else [0] * len(ports)
            before = by_rule if lost is None or name in lost else ports
            wires.append(Wire(reader=reader_name, before=tuple(before), after=tuple(ports)))
        origin = "As NVIDIA's converter wires it" if lost is None else f"As {graph.path.name} wires it"
        wires.sort(key=lambda wire: wire.after)
        wirings.append(Wiring(node=name, ports=count, wires=tuple(wires), before=origin, after="As uffmig wires it"))
    return wirings
