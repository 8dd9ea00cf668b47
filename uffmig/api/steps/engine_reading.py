"""Lower a UFF file as the old engine computed it, behind the same input bindings as the graph's reading."""

from __future__ import annotations

from dataclasses import replace

import onnx_ir as ir

from uffmig.api.steps.pipeline import Translation, settle_plugins
from uffmig.api.steps.predicting import OldRun
from uffmig.core.errors import NodeError
from uffmig.core.findings import Finding
from uffmig.core.results import Binding
from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import producer
from uffmig.frontend.graph import Graph, new_node
from uffmig.frontend.old_parser.as_graph import EngineGraph
from uffmig.frontend.old_parser.network import Dims, Tensor, UnknownSizeError
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.surgery.inputs import Input
from uffmig.lowering.lower import lower

_UNKNOWN = (
    "What the old engine computed behind a private plugin cannot be told without that plugin's shapes. "
    "Give --source and -p, or --lowerings, or use --reading graph."
)


def engine_translation(run: OldRun) -> Translation:
    """Its outputs are in the order of the graph's."""
    source, meant = run.model.read(), run.translation
    bound = [replace(entry, value=new_node(entry.name, "Placeholder"), adapted=None) for entry in meant.bound]
    layers = EngineGraph(run.prediction, source)
    for entry in bound:
        layers.nodes[entry.name] = producer(entry.value)
        layers.inputs[entry.name] = _as_registered(layers, entry, run.prediction.registered[entry.name])
    graph = Graph(source.path, source.format, layers.nodes, source.op_counts, plugins=source.plugins)
    graph.notes = list(source.notes)
    try:
        for port, binding in zip(_chosen(run), _shapes_meant(run), strict=True):
            graph.outputs.append(_output(layers, run, port, binding))
    except (NodeError, UnknownSizeError, KeyError):
        return replace(meant, graph=replace(meant.graph, blockers=[Finding(message=_UNKNOWN), *meant.graph.blockers]))
    settle_plugins(graph, run.model.options, keep_plugins=True)
    return Translation(
        graph, bound, lower(graph, bound), meant.map_notes, run.model.options, [], meant.differences, meant.suspects
    )


def _chosen(run: OldRun) -> list[Port]:
    """`--nms none` has replaced those of the translation."""
    return run.translation.chosen_outputs


def _shapes_meant(run: OldRun) -> list[tuple[int | str, ...] | None]:
    shapes = dict(zip((port for port, _ in run.translation.graph.outputs), run.translation.outputs(), strict=True))
    return [shapes[port].shape if port in shapes else None for port in _chosen(run)]


def _as_registered(layers: EngineGraph, entry: Input, call: Registration) -> ir.Value:
    layers.scope = entry.name
    if bool(entry.permutation) == call.is_transposed:
        return entry.value
    return layers.transpose(entry.value, (0, 3, 1, 2) if entry.is_interleaved else (0, 2, 3, 1))


def _output(layers: EngineGraph, run: OldRun, port: Port, meant: tuple[int | str, ...] | None) -> tuple[Port, ir.Value]:
    """Where the parser only padded the shape with ones, the graph's stays."""
    tensor = run.prediction.binding(port)
    if tensor is None:
        raise UnknownSizeError
    value = layers.value(tensor)
    if tensor.layer.kind == "plugin":
        return port, value
    item = tuple(size for size in (meant or ())[1:] if isinstance(size, int))
    if meant and len(item) + 1 == len(meant) and _without_ones(item) == _without_ones(tensor.dims):
        value = layers.reshape(value, item)
    is_taken = tensor.name in {other.tensor_name for other in _chosen(run)}
    return (port if is_taken else Port(tensor.name)), layers.op("Identity", value)


def _without_ones(sizes: Dims) -> list[int]:
    return [size for size in sizes if size != 1]


def old_bindings(run: OldRun) -> tuple[dict[str, Binding], dict[Port, Binding]]:
    """The inputs whose calls are known, and the outputs in the engine's order, which is that of their layers."""
    given = {Port.parse(name).node for name in run.model.options.get("uff_inputs") or {}}
    steps = run.prediction.steps
    inputs = {name: _binding(name, next(iter(steps[name].made))) for name in given if name in steps}
    found = {port: run.prediction.binding(port) for port in _chosen(run)}
    known = {port: tensor for port, tensor in found.items() if tensor and tensor.known_dims is not None}
    outputs = {}
    for port, tensor in sorted(known.items(), key=lambda item: (item[1].layer.number, item[0].number)):
        outputs[port] = outputs[Port(tensor.name)] = _binding(tensor.name, tensor)
    return inputs, outputs


def _binding(name: str, tensor: Tensor) -> Binding:
    return Binding(name=name, dtype="int32" if tensor.is_int else "float32", shape=("batch", *tensor.dims))
