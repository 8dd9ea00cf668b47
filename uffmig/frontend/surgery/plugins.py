"""Decide what each plugin node means, and put back the subgraph that it replaced where that is known."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import onnx_ir as ir

from uffmig.core.limits import Allowance
from uffmig.core.stock import NAMESAKES, STOCK_PLUGINS, TF_SUPPRESSIONS
from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.graph import Graph, Spec, attr, link, name_of, new_multi_node, spec_of
from uffmig.frontend.maps.edges import full
from uffmig.frontend.reading.graphdef import describe
from uffmig.frontend.surgery.layouts import is_channels_last_map
from uffmig.frontend.user_plugins import USER_LOWERINGS

# Ops that maps create with `create_plugin_node`, and that still mean what TensorFlow means.
_NEVER_PLUGINS = ("Placeholder", "Const", "ConcatV2", "Identity")
_RESOLVED_LATER = ("Switch", "Merge", "Assert", "NoOp", "RandomUniform")


def is_private_plugin(node: ir.Node, known_ops: Collection[str]) -> bool:
    spec = spec_of(node)
    if spec.op in STOCK_PLUGINS:
        return spec.op in USER_LOWERINGS
    if spec.op in NAMESAKES:
        return not spec.is_stock
    if spec.op in TF_SUPPRESSIONS and spec.op in USER_LOWERINGS:
        return True
    if spec.op in _NEVER_PLUGINS:
        return False
    return spec.plugin or (spec.op not in known_ops and (spec.replaced is not None or spec.op in USER_LOWERINGS))


def resolve_plugins(
    graph: Graph, known_ops: Collection[str], keep: bool, stated_shapes: Mapping[str, Sequence[int]]
) -> None:
    """Afterwards a private plugin is a subgraph, or is marked for the user's function or to be kept, or is neither."""
    seen: set[ir.Node] = set()
    expanded = True
    while expanded:  # the subgraphs may hold plugins of their own
        pending = [node for node in graph.live_nodes() if node not in seen]
        seen.update(pending)
        expanded = False
        for node in pending:
            spec = spec_of(node)
            if spec.op == "ResizeNearest_TRT":
                spec.attrs["channels_last"] = bool(node.inputs) and is_channels_last_map(inputs(node)[0])
            if not (is_private_plugin(node, known_ops) or (keep and _may_be_kept(spec.op, known_ops))):
                continue
            spec.plugin = True
            if keep:
                _mark_kept(graph, node, stated_shapes)
            elif _prefers_subgraph(spec, known_ops) and expand_plugin(graph, node):
                graph.notes.append((spec.name, f"The plugin {spec.op} is replaced by the subgraph that it stood for."))
                expanded = True


def _may_be_kept(op: str, known_ops: Collection[str]) -> bool:
    is_known = op in known_ops or op in STOCK_PLUGINS or op in _NEVER_PLUGINS or op in _RESOLVED_LATER
    return op in NAMESAKES or not is_known


def _prefers_subgraph(spec: Spec, known_ops: Collection[str]) -> bool:
    if spec.replaced is None or spec.op in STOCK_PLUGINS:
        return False
    is_supported = all(node.op in known_ops or node.op in _RESOLVED_LATER for node in spec.replaced.nodes)
    return is_supported or spec.op not in USER_LOWERINGS


def expand_plugin(graph: Graph, node: ir.Node) -> bool:
    """Replace a plugin by its subgraph, if that is known and still fits the plugin's inputs."""
    results = _subgraph(graph, node)
    if results is None:
        return False
    stand_in = new_multi_node(name_of(node), "IdentityN", results, len(results))
    graph.reroute(dict(zip(node.outputs, stand_in.outputs, strict=False)))
    graph.nodes[name_of(node)] = stand_in
    return True


def _subgraph(graph: Graph, node: ir.Node) -> list[ir.Value] | None:
    """The values that the plugin's outputs stand for, computed from the plugin's own inputs."""
    replaced = spec_of(node).replaced
    if replaced is None or not replaced.outputs or len(replaced.inputs) != len(node.inputs):
        return None
    allowance = Allowance()
    specs = [describe(stored, allowance=allowance) for stored in replaced.nodes]
    inside = {spec.name for spec in specs}
    outside: dict[Port, Spec] = {}
    for spec in specs:
        spec.after = [name for name in spec.after if name in inside]
        for at, port in enumerate(spec.inputs):
            if port.node not in inside:
                cut = f"the map cut this tensor off from the plugin {name_of(node)}, whose subgraph needs it."
                entry = Spec(full(port), "Identity", refusal=f"{cut} Convert without the map.")
                spec.inputs[at] = Port(outside.setdefault(port, entry).name)
    inner = link(graph.path, graph.format, [*specs, *outside.values()])
    given = dict(zip(map(Port.parse, replaced.inputs), inputs(node), strict=True))
    inner.reroute({inner.value(Port(entry.name)): given[port] for port, entry in outside.items() if port in given})
    ports = [Port.parse(text) for text in replaced.outputs]
    index = attr(node, INDEX_ATTR, None)
    if index is not None:
        ports = ports[index : index + 1]
    if not ports or not all(p.node in inside and p.number < len(inner.nodes[p.node].outputs) for p in ports):
        return None
    return [inner.value(port) for port in ports]


def _mark_kept(graph: Graph, node: ir.Node, stated_shapes: Mapping[str, Sequence[int]]) -> None:
    """A kept plugin's output shapes come from the user, or from its subgraph, which is lowered for that alone."""
    spec = spec_of(node)
    names = [Port(spec.name, number).tensor_name for number in range(len(node.outputs))]
    models = _subgraph(graph, node) or []
    kept = new_multi_node(
        spec.name,
        "KeptPlugin",
        [*inputs(node), *models],
        len(node.outputs),
        plugin=spec.op,
        fields=spec.attrs,
        input_count=len(node.inputs),
        shapes=[stated_shapes.get(name) for name in names],
        channels_last=bool(node.inputs) and is_channels_last_map(inputs(node)[0]),
    )
    mark = spec_of(kept)
    mark.refusal, mark.ports_lost, mark.notes = spec.refusal, spec.ports_lost, spec.notes
    graph.reroute(dict(zip(node.outputs, kept.outputs, strict=True)))
    graph.nodes[spec.name] = kept
