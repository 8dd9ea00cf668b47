"""Find, for a model's bindings, the tensors of the frozen graph that TensorFlow must be given and asked for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from uffmig.api.steps.loading import Model
from uffmig.api.steps.pipeline import Translation
from uffmig.core.errors import InputError
from uffmig.core.tensors import Port
from uffmig.formats.uff_names import source_names
from uffmig.frontend.graph import Graph, spec_of
from uffmig.frontend.maps.edges import short
from uffmig.frontend.reference.frozen_graph import FrozenGraph
from uffmig.frontend.reference.signature import Signature
from uffmig.frontend.surgery.inputs import Input

NO_FROZEN_GRAPH = "no frozen graph to compare with; if you have it, pass --source"


def reference_for(model: Model, translation: Translation) -> FrozenGraph | Signature | str:
    """TensorFlow on the graph as it was before any plugin map, or the reason why there is no such reference."""
    return reference_at(model, translation.graph, translation.bound, translation.lowering.builder.freed_batch)


def reference_at(
    model: Model, graph: Graph, bound: Sequence[Input], written_batch: int | None
) -> FrozenGraph | Signature | str:
    """As `reference_for`, from the parts that it needs."""
    mapped, original = model.frozen, model.original
    if mapped is None or original is None:
        return NO_FROZEN_GRAPH
    path, count = mapped.path, len(bound)
    wanted = [*(Port(entry.name) for entry in bound), *(port for port, _ in graph.outputs)]
    if (saved := original.saved) and not model.options.get("plugin_map"):
        fed_keys, fetched_keys = ({Port(entry.name) for entry in side} for side in (saved.inputs, saved.outputs))
        if set(wanted[:count]) == fed_keys and set(wanted[count:]) <= fetched_keys:
            return Signature(path, saved.signature, bound, [port.node for port in wanted[count:]], written_batch)
    ports = []
    for port in wanted:
        if (before_map := _original(path, mapped, port)) is None:
            return f"the plugin map leaves {port.node} with no one tensor of {path.name} to compare with"
        ports.append(before_map)
    fed = {short(port): entry for port, entry in zip(ports, bound, strict=False)}
    return FrozenGraph(original, fed, ports[count:], written_batch)


def _original(path: Path, mapped: Graph, port: Port) -> Port | None:
    if port.node not in mapped.nodes:  # a node that binding added to a UFF file
        found = re.fullmatch(r"(.+?)(?:/output)?_(\d+)", port.node)
        port = Port(found[1], int(found[2])) if found else Port(source_names(port.node, None)[-1], port.number)
    if port.node not in mapped.nodes:
        raise InputError(f"{path} has no node {port.node}. Is it the model's frozen graph, and does it need -p?")
    if inner := spec_of(mapped.nodes[port.node]).stands_for:
        return inner
    if (replaced := spec_of(mapped.nodes[port.node]).replaced) is None:
        return port
    return Port.parse(replaced.outputs[port.number]) if port.number < len(replaced.outputs) else None
