"""A UFF file as the old engine computed it: the parser's predicted run, and that run lowered."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.findings import Finding
from uffmig.core.results import Binding
from uffmig.core.targets import Version
from uffmig.core.tensors import Port, without_ones
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.graph import Graph, name_of, new_node, port_of, spec_of
from uffmig.frontend.old_parser.as_graph import EngineGraph
from uffmig.frontend.old_parser.network import Tensor, UnknownSizeError
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.plugins import REGISTERED
from uffmig.frontend.old_parser.prediction import Prediction, predict
from uffmig.frontend.old_parser.registration import Registration, registrations_of, usual_registrations
from uffmig.frontend.surgery.inputs import Input
from uffmig.lowering.lower import lower
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import Translation, settle_plugins
from uffmig.lowering.uff.meanings import meanings_of

Faults = list[tuple[Node, str]]

NARROWED = "in the graph it gives int64; on the UFF parser it gives int32"
_UNKNOWN = (
    "What the old engine computed behind a private plugin cannot be told without that plugin's shapes. "
    "Give --source and -p, or --lowerings, or use --reading graph."
)


@dataclass(frozen=True)
class OldRun:
    """What the parser makes of a file. `translation` is of the file as TensorFlow's graph."""

    prediction: Prediction
    model: SourceModel
    translation: Translation

    def missing_plugins(self) -> list[Node]:
        """The custom nodes for which TensorRT itself has no plugin."""
        return [node for node in self.prediction.nodes if node.plugin and node.plugin not in REGISTERED]

    def differences(self) -> Faults:
        """Of the nodes that the chosen outputs need, in the parser's order."""
        others, faults = self._wrong_ports | dict(self._other_bindings()), []
        for name, node in self._needed.items():
            text = self.prediction.steps[name].difference or others.get(name)
            if text:
                faults.append((self._needed[node.inputs[0]] if node.operation == MARKER else node, text))
        return faults

    def miscomputes(self) -> bool:
        """Whether some node gives other values, and not only another binding."""
        differing = [node for name, node in self._needed.items() if self.prediction.steps[name].difference]
        return any(node.operation != MARKER for node in differing) or bool(self._wrong_ports.keys() & self._needed)

    def mends_ports(self) -> bool:
        """Whether the file's readers do not get the outputs that they were meant to."""
        is_lost = any(spec_of(node).ports_lost for node in self.translation.graph.nodes.values())
        return is_lost or bool(self._wrong_ports)

    @cached_property
    def _needed(self) -> dict[str, Node]:
        nodes = self.prediction.needed_by([port.node for port, _ in self.translation.graph.outputs])
        return {node.id: node for node in nodes}

    @cached_property
    def _wrong_ports(self) -> dict[str, str]:
        if all(len(node.outputs) <= 1 for node in self.translation.graph.nodes.values()):
            return {}
        stored = {node.id: node for node in self.prediction.nodes}
        graph, found = self.model.read(), {}
        for node in graph.nodes.values():
            name, ports = name_of(node), [port_of(value) for value in inputs(node)]
            if name not in stored or stored[name].operation == MARKER:
                continue
            for source in dict.fromkeys(port.node for port in ports if port.number):
                numbers = [port.number for port in ports if port.node == source]
                count = len(graph.nodes[source].outputs)
                takes_all = numbers == list(range(count)) and stored[name].inputs.count(source) == 1
                if not (takes_all and stored[name].operation == "Concat"):
                    read = f"output {' and '.join(map(str, numbers))} of {source}"
                    found[name] = f"in the graph it reads {read}; on the UFF parser it cannot choose"
        return found

    def _other_bindings(self) -> Iterator[tuple[str, str]]:
        ends = [port.node for port, _ in self.translation.graph.outputs]
        for (port, _), binding in zip(self.translation.graph.outputs, self.translation.outputs(), strict=True):
            tensor = self.prediction.binding(port)
            if tensor is None:
                continue
            if tensor.is_int and binding.dtype == "int64":
                yield port.node, NARROWED
            elif tensor.name != port.tensor_name and tensor.name not in ends and not port.number:
                yield port.node, f"in the graph it is an output; on the UFF parser that is named {tensor.name}"
            elif port.node not in self.prediction.marked and not self.prediction.lies_in_order(port):
                as_it_lies = f"it is not marked as an output, and so is bound as it lies, {list(tensor.dims)}"
                yield port.node, f"in the graph it gives {list(binding.shape or ())}; on the UFF parser {as_it_lies}"


def registrations_to_try(model: SourceModel, translation: Translation) -> list[dict[str, Registration]]:
    """The application's own calls, where --uff-input states them. Else the usual ones, planar first."""
    given = {Port.parse(name).node for name in model.options.get("uff_inputs") or {}}
    stated = {name: call for name, call in registrations_of(translation.bound).items() if name in given}
    candidates = [usual | stated for usual in usual_registrations(translation.bound)]
    return [each for at, each in enumerate(candidates) if each not in candidates[:at]]


def old_run(
    model: SourceModel, translation: Translation, registered: Mapping[str, Registration], version: Version
) -> OldRun:
    meanings = meanings_of(translation.facts(), translation.bound, translation.graph)
    nodes = model.stored_nodes()
    for node in nodes:  # the graph's reading has looked through what it takes to be idle
        if node.operation == "Identity" and node.inputs and Port(node.inputs[0]) in meanings:
            meanings.setdefault(Port(node.id), replace(meanings[Port(node.inputs[0])], takes_planar=()))
    return OldRun(predict(nodes, registered, meanings, version), model, translation)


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
    shapes = {port: binding.shape for (port, _), binding in zip(meant.graph.outputs, meant.outputs(), strict=True)}
    try:
        for port in meant.chosen_outputs:  # `--nms none` has replaced those of its graph
            graph.outputs.append(_output(layers, run, port, shapes.get(port)))
    except (NodeError, UnknownSizeError, KeyError):
        return replace(meant, graph=replace(meant.graph, blockers=[Finding(message=_UNKNOWN), *meant.graph.blockers]))
    settle_plugins(graph, run.model.options, keep_plugins=True)
    return Translation(
        graph, bound, lower(graph, bound), meant.map_notes, run.model.options, [], meant.differences, meant.suspects
    )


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
    if meant and len(item) + 1 == len(meant) and without_ones(item) == without_ones(tensor.dims):
        value = layers.reshape(value, item)
    is_taken = tensor.name in {other.tensor_name for other in run.translation.chosen_outputs}
    return (port if is_taken else Port(tensor.name)), layers.op("Identity", value)


def old_bindings(run: OldRun) -> tuple[dict[str, Binding], dict[Port, Binding]]:
    """The inputs whose calls are known, and the outputs in the engine's order, which is that of their layers."""
    given = {Port.parse(name).node for name in run.model.options.get("uff_inputs") or {}}
    steps = run.prediction.steps
    inputs = {name: _binding(name, next(iter(steps[name].made))) for name in given if name in steps}
    found = {port: run.prediction.binding(port) for port in run.translation.chosen_outputs}
    known = {port: tensor for port, tensor in found.items() if tensor and tensor.known_dims is not None}
    outputs = {}
    for port, tensor in sorted(known.items(), key=lambda item: (item[1].layer.number, item[0].number)):
        outputs[port] = outputs[Port(tensor.name)] = _binding(tensor.name, tensor)
    return inputs, outputs


def _binding(name: str, tensor: Tensor) -> Binding:
    return Binding(name=name, dtype="int32" if tensor.is_int else "float32", shape=("batch", *tensor.dims))
