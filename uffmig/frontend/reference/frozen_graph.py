"""The original frozen graph, run by TensorFlow on the CPU."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.tensors import Feed, Port, Results
from uffmig.core.walks import reach
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.functions import TF_TRT, inline_calls
from uffmig.frontend.graph import name_of
from uffmig.frontend.maps.edges import full, port_among, source, sources_of
from uffmig.frontend.maps.nodes import create_node
from uffmig.frontend.reading.graphdef import describe, read_graphdef, type_code
from uffmig.frontend.reference.original_graph import OriginalGraph
from uffmig.frontend.surgery.inference_mode import InferenceMode, prepare_for_inference
from uffmig.frontend.surgery.inputs import Input
from uffmig.frontend.surgery.outputs import select_outputs
from uffmig.runtimes.base import RunError
from uffmig.runtimes.refitted import in_groups
from uffmig.runtimes.tf_process import INSTALL_TF, is_installed, results_in, worked

# Freezing leaves the updates of a batch norm's averages without their variables, and TensorFlow then refuses the graph.
_ON_CONSTANTS = {"AssignAdd": "Add", "AssignSub": "Sub", "RefSwitch": "Switch"}


class FrozenGraph:
    """Takes feeds that fit the new bindings. `written_batch` is the batch size, if the graph has only one."""

    name = "TensorFlow"

    def __init__(
        self, original: OriginalGraph, fed: Mapping[str, Input], outputs: Sequence[Port], written_batch: int | None
    ) -> None:
        """`fed` maps tensors of the graph, as `name` or `name:N`, to the bindings that feed them."""
        path, stored = original.path, original.copy()
        proto = copy.deepcopy(stored) if stored.library.function else stored
        inline_calls(proto, path)
        stored_names, has_engines = {node.name for node in stored.node}, any(n.op == TF_TRT for n in stored.node)
        self._fed, self._written_batch = _with_placeholders(proto, fed), written_batch
        placeholders = [node for node in proto.node if node.name in self._fed]
        self.input_types = {self._fed[node.name].name: describe(node).attrs["dtype"] for node in placeholders}
        graph = read_graphdef(proto, path, original.format)
        self._outputs = list(map(full, outputs))
        select_outputs(graph, self._outputs)
        mode = prepare_for_inference(graph)
        needed = [name_of(node) for node in graph.live_nodes() if node.op_type == "Placeholder"]
        if set(needed) != self._fed.keys() or len(self._fed) < len(fed):
            raise InputError(f"{path} has the inputs {needed}, not {list(fed)}. Is it the model's frozen graph?")
        # TensorFlow makes the calls itself wherever it can, and so checks our reading of them.
        touched = {*(Port.parse(text).node for text in fed), *(port.node for port in outputs), *mode.dropouts}
        if proto is not stored and not has_engines and touched | mode.flags.keys() <= stored_names:
            proto = stored
            _with_placeholders(proto, fed)
        self._graph = _for_inference(proto, mode, outputs)

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        if not is_installed("tensorflow"):
            raise MissingComponentError(f"TensorFlow is not installed: {INSTALL_TF}")
        return in_groups(self._run, feeds, self._written_batch)

    def _run(self, feeds: Sequence[Feed]) -> list[Results]:
        inputs = [f"{name}:0" for name in self._fed]
        job = {"task": "run_graph", "inputs": inputs, "outputs": self._outputs, "runs": len(feeds)}
        arrays = [entry.for_graph(feed[entry.name]) for feed in feeds for entry in self._fed.values()]
        try:
            with worked(job, self._graph, arrays) as done:
                return results_in(done, len(self._outputs))
        except RunError as error:
            raise RunError(f"TensorFlow could not run the frozen graph: {error}") from error


def _with_placeholders(proto: pb.GraphDef, fed: Mapping[str, Input]) -> dict[str, Input]:
    """Edit the graph, and return the binding for each placeholder. A node stays if its other outputs are read."""
    nodes, placeholders = {node.name: node for node in proto.node}, {}
    has_ports = {port.node for node in proto.node for port in map(source, node.input) if port.number}
    for text, entry in fed.items():
        port = port_among(text, nodes)
        if port.node not in nodes:
            continue
        name, node = port.node, nodes[port.node]
        dtype = node.attr["dtype"].type if node.op.startswith("Placeholder") else type_code(entry.dtype)
        if port.node in has_ports:
            name = f"{port.node}/fed_{port.number}"
            for reader in proto.node:
                reader.input[:] = [name if Port.parse(read) == port else read for read in reader.input]
            node = proto.node.add()
        node.CopyFrom(pb.NodeDef(name=name, op="Placeholder", attr={"dtype": pb.AttrValue(type=dtype)}))
        placeholders[name] = entry
    return placeholders


def _for_inference(proto: pb.GraphDef, mode: InferenceMode, outputs: Sequence[Port]) -> pb.GraphDef:
    """The nodes that the outputs need, as they are in the file but for flags and dropout."""
    nodes = {node.name: node for node in proto.node}
    for name, value in mode.flags.items():
        nodes[name] = create_node(name, "Const", value=np.array(value, describe(nodes[name]).attrs["dtype"]))
    for name, kept in mode.dropouts.items():
        nodes[name] = pb.NodeDef(name=name, op="Identity", input=[full(kept)], attr={"T": nodes[name].attr["T"]})
    needed = reach([port.node for port in outputs], lambda name: sources_of(nodes[name]))
    kept_nodes = [node for name, node in nodes.items() if name in needed]
    result = pb.GraphDef(versions=proto.versions, library=proto.library, node=kept_nodes)
    for node in result.node:
        node.device, node.op = "", _ON_CONSTANTS.get(node.op, node.op)
        for hint in ("_class", "_output_shapes", "use_locking"):
            node.attr.pop(hint, None)
    return result
