"""Find, for a model's bindings, the tensors of the frozen graph that TensorFlow must be given and asked for."""

from __future__ import annotations

import re
from pathlib import Path

from uffmig.commands.loading import Model
from uffmig.commands.pipeline import Translation
from uffmig.errors import InputError
from uffmig.graph import Graph, Port, spec_of
from uffmig.runtimes.frozen_graph import FrozenGraph
from uffmig.uff_names import source_names

NO_FROZEN_GRAPH = "no frozen graph to compare with; if you have it, pass --source"


def reference_for(model: Model, translation: Translation) -> FrozenGraph | str:
    """TensorFlow on the graph as it was before any plugin map, or the reason why there is no such reference."""
    if (mapped := model.frozen) is None:
        return NO_FROZEN_GRAPH
    path = mapped.path
    wanted = [*(Port(entry.name) for entry in translation.bound), *(port for port, _ in translation.graph.outputs)]
    ports = []
    for port in wanted:
        if (original := _original(path, mapped, port)) is None:
            return f"the plugin map leaves {port.node} with no one tensor of {path.name} to compare with"
        ports.append(original)
    count = len(translation.bound)
    if any(port.number for port in ports[:count]):
        return "the plugin map feeds the model in the middle of a multi-output node"
    fed = {port.node: entry for port, entry in zip(ports, translation.bound, strict=False)}
    return FrozenGraph(path, fed, ports[count:], translation.lowering.builder.freed_batch)


def _original(path: Path, mapped: Graph, port: Port) -> Port | None:
    if port.node not in mapped.nodes:  # a node that binding added to a UFF file
        found = re.fullmatch(r"(.+?)(?:/output)?_(\d+)", port.node)
        port = Port(found[1], int(found[2])) if found else Port(source_names(port.node, None)[-1], port.number)
    if port.node not in mapped.nodes:
        raise InputError(f"{path} has no node {port.node}. Is it the model's frozen graph, and does it need -p?")
    if (replaced := spec_of(mapped.nodes[port.node]).replaced) is None:
        return port
    return Port.parse(replaced.outputs[port.number]) if port.number < len(replaced.outputs) else None
