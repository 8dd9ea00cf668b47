"""The original frozen graph, run by TensorFlow on the CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from uffmig.errors import InputError, MissingComponentError
from uffmig.graph import Port, name_of
from uffmig.reading.graphdef import describe, read_graphdef, type_code
from uffmig.runtimes.base import Feed, Results, RunError
from uffmig.runtimes.freezing import original_graph
from uffmig.runtimes.refitting import in_groups
from uffmig.runtimes.tf_process import INSTALL_TF, is_installed, results_in, worked
from uffmig.schema import graphdef_pb2 as pb
from uffmig.surgery.inputs import Input
from uffmig.surgery.outputs import select_outputs
from uffmig.surgery.prepare import InferenceMode, prepare_for_inference


class FrozenGraph:
    """Takes feeds that fit the new bindings. `written_batch` is the batch size, if the graph has only one."""

    name = "TensorFlow"

    def __init__(
        self, path: Path, fed: Mapping[str, Input], outputs: Sequence[Port], written_batch: int | None
    ) -> None:
        """`fed` maps nodes of the graph to the bindings that feed them. A plugin map may cut in past the inputs."""
        proto, file_format = original_graph(path)
        self.input_types = {}
        for node in proto.node:
            if (entry := fed.get(node.name)) is not None:
                is_input = node.op.startswith("Placeholder")
                dtype = node.attr["dtype"].type if is_input else type_code(entry.dtype)
                node.CopyFrom(pb.NodeDef(name=node.name, op="Placeholder", attr={"dtype": pb.AttrValue(type=dtype)}))
                self.input_types[entry.name] = describe(node).attrs["dtype"]
        graph = read_graphdef(proto, path, file_format)
        self._outputs = [f"{port.node}:{port.number}" for port in outputs]
        select_outputs(graph, self._outputs)
        mode = prepare_for_inference(graph)
        needed = [name_of(node) for node in graph.live_nodes() if node.op_type == "Placeholder"]
        if set(needed) != fed.keys():
            raise InputError(f"{path} has the inputs {needed}, not {list(fed)}. Is it the model's frozen graph?")
        self._graph = _for_inference(proto, mode, outputs)
        self._fed, self._written_batch = fed, written_batch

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


def _for_inference(proto: pb.GraphDef, mode: InferenceMode, outputs: Sequence[Port]) -> pb.GraphDef:
    """The nodes that the outputs need, as they are in the file but for flags and dropout."""
    nodes = {node.name: node for node in proto.node}
    for name, value in mode.flags.items():
        dtype = nodes[name].attr["dtype"].type
        tensor = pb.TensorProto(
            dtype=dtype, tensor_content=np.array(value, describe(nodes[name]).attrs["dtype"]).tobytes()
        )
        attrs = {"dtype": pb.AttrValue(type=dtype), "value": pb.AttrValue(tensor=tensor)}
        nodes[name] = pb.NodeDef(name=name, op="Const", attr=attrs)
    for name, kept in mode.dropouts.items():
        source = f"{kept.node}:{kept.number}"
        nodes[name] = pb.NodeDef(name=name, op="Identity", input=[source], attr={"T": nodes[name].attr["T"]})
    needed, pending = set(), [port.node for port in outputs]
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += [Port.parse(text.lstrip("^")).node for text in nodes[name].input]
    kept_nodes = [node for name, node in nodes.items() if name in needed]
    result = pb.GraphDef(versions=proto.versions, library=proto.library, node=kept_nodes)
    for node in result.node:
        node.device = ""
        for hint in ("_class", "_output_shapes"):
            node.attr.pop(hint, None)
    return result
