"""Run the model of the old parser on a user's UFF file, with what the graph says of each tensor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from uffmig.api.steps.loading import Model
from uffmig.api.steps.pipeline import Translation
from uffmig.core.targets import Version
from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.graph import name_of, port_of, spec_of
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.plugins import REGISTERED
from uffmig.frontend.old_parser.prediction import Prediction, predict
from uffmig.frontend.old_parser.registration import Registration, registrations_of, usual_registrations
from uffmig.lowering.uff.meanings import meanings_of

Faults = list[tuple[Node, str]]

NARROWED = "in the graph it gives int64; on the UFF parser it gives int32"


@dataclass(frozen=True)
class OldRun:
    """What the parser makes of a file. `translation` is of the file as TensorFlow's graph."""

    prediction: Prediction
    model: Model
    translation: Translation

    def missing_plugins(self) -> list[Node]:
        """The custom nodes for which TensorRT itself has no plugin."""
        return [node for node in self.prediction.nodes if node.plugin and node.plugin not in REGISTERED]

    def differences(self) -> Faults:
        """Of the nodes that the chosen outputs need, in the parser's order."""
        ends = [port.node for port, _ in self.translation.graph.outputs]
        nodes = self.prediction.needed_by(ends)
        found = {node.id: text for node in nodes if (text := self.prediction.steps[node.id].difference)}
        found = dict(self._wrong_ports(nodes)) | dict(self._other_bindings(ends)) | found
        by_id = {node.id: node for node in nodes}
        faults = [(node, found[node.id]) for node in nodes if node.id in found]
        return [(by_id[node.inputs[0]] if node.operation == MARKER else node, text) for node, text in faults]

    def miscomputes(self) -> bool:
        """Whether some node gives other values, and not only another binding."""
        nodes = self.prediction.needed_by([port.node for port, _ in self.translation.graph.outputs])
        differing = [node for node in nodes if self.prediction.steps[node.id].difference]
        return any(node.operation != MARKER for node in differing) or any(self._wrong_ports(nodes))

    def mends_ports(self) -> bool:
        """Whether the file's readers do not get the outputs that they were meant to."""
        is_lost = any(spec_of(node).ports_lost for node in self.translation.graph.nodes.values())
        return is_lost or any(self._wrong_ports(self.prediction.nodes))

    def _wrong_ports(self, nodes: Sequence[Node]) -> Iterator[tuple[str, str]]:
        stored = {node.id: node for node in nodes}
        graph = (
            self.model.read() if any(len(node.outputs) > 1 for node in self.translation.graph.nodes.values()) else None
        )
        for node in graph.nodes.values() if graph else ():
            name, ports = name_of(node), [port_of(value) for value in inputs(node)]
            if name not in stored or stored[name].operation == MARKER:
                continue
            for source in dict.fromkeys(port.node for port in ports if port.number):
                numbers = [port.number for port in ports if port.node == source]
                count = len(graph.nodes[source].outputs) if graph else 0
                takes_all = numbers == list(range(count)) and stored[name].inputs.count(source) == 1
                if not (takes_all and stored[name].operation == "Concat"):
                    listed = " and ".join(map(str, numbers))
                    yield name, f"in the graph it reads output {listed} of {source}; on the UFF parser it cannot choose"

    def _other_bindings(self, ends: Sequence[str]) -> Iterator[tuple[str, str]]:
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


def registrations_to_try(model: Model, translation: Translation) -> list[dict[str, Registration]]:
    """The application's own calls, where --uff-input states them. Else the usual ones, planar first."""
    given = {Port.parse(name).node for name in model.options.get("uff_inputs") or {}}
    stated = {name: call for name, call in registrations_of(translation.bound).items() if name in given}
    candidates = [usual | stated for usual in usual_registrations(translation.bound)]
    return [each for at, each in enumerate(candidates) if each not in candidates[:at]]


def old_run(model: Model, translation: Translation, registered: Mapping[str, Registration], version: Version) -> OldRun:
    meanings = meanings_of(translation.facts(), translation.bound, translation.graph)
    nodes = model.stored_nodes()
    for node in nodes:  # the graph's reading has looked through what it takes to be idle
        if node.operation == "Identity" and node.inputs and Port(node.inputs[0]) in meanings:
            meanings.setdefault(Port(node.id), replace(meanings[Port(node.inputs[0])], takes_planar=()))
    return OldRun(predict(nodes, registered, meanings, version), model, translation)
