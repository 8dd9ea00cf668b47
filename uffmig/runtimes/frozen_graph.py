"""The original frozen graph, run by TensorFlow on the CPU."""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from uffmig.errors import InputError, MissingComponentError
from uffmig.graph import Port, name_of
from uffmig.reading import formats
from uffmig.reading.graphdef import describe, read_graphdef, type_code
from uffmig.runtimes.base import Feed, Results, RunError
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
        file = formats.open_frozen_graph(path)
        proto = file.parse(pb.GraphDef)
        self.input_types = {}
        for node in proto.node:
            if (entry := fed.get(node.name)) is not None:
                is_input = node.op.startswith("Placeholder")
                dtype = node.attr["dtype"].type if is_input else type_code(entry.dtype)
                node.CopyFrom(pb.NodeDef(name=node.name, op="Placeholder", attr={"dtype": pb.AttrValue(type=dtype)}))
                self.input_types[entry.name] = describe(node).attrs["dtype"]
        graph = read_graphdef(proto, path, file.format)
        self._outputs = [f"{port.node}:{port.number}" for port in outputs]
        select_outputs(graph, self._outputs)
        mode = prepare_for_inference(graph)
        needed = [name_of(node) for node in graph.live_nodes() if node.op_type == "Placeholder"]
        if set(needed) != fed.keys():
            raise InputError(f"{path} has the inputs {needed}, not {list(fed)}. Is it the model's frozen graph?")
        self._graph = _for_inference(proto, mode, outputs)
        self._fed, self._written_batch = fed, written_batch

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        if importlib.util.find_spec("tensorflow") is None:
            raise MissingComponentError('TensorFlow is not installed: pip install ".[tf]" in the uffmig folder')
        if (size := self._written_batch) is None:
            return self._run(feeds)
        # Items are independent, or the batch would not have been freed: run them in groups of the written size.
        counts = [len(next(iter(feed.values()))) for feed in feeds]
        groups = [
            {name: array[np.arange(start, start + size) % count] for name, array in feed.items()}
            for feed, count in zip(feeds, counts, strict=True)
            for start in range(0, count, size)
        ]
        done = iter(self._run(groups))
        return [
            [np.concatenate(parts)[:count] for parts in zip(*(next(done) for _ in range(0, count, size)), strict=True)]
            for count in counts
        ]

    def _environment(self) -> dict[str, str]:
        """The CPU keeps TF32 out. oneDNN has the only NCHW kernels there, but its fusions break some graphs."""
        layouts = {node.attr["data_format"].s for node in self._graph.node if "data_format" in node.attr}
        needs_onednn = any(layout.startswith(b"NC") for layout in layouts)
        return os.environ | {"CUDA_VISIBLE_DEVICES": "-1", "TF_ENABLE_ONEDNN_OPTS": str(int(needs_onednn))}

    def _run(self, feeds: Sequence[Feed]) -> list[Results]:
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            folder = Path(scratch)
            job = {"inputs": [f"{name}:0" for name in self._fed], "outputs": self._outputs, "runs": len(feeds)}
            (folder / "job.json").write_text(json.dumps(job))
            (folder / "graph.pb").write_bytes(self._graph.SerializeToString())
            np.savez(folder / "feeds.npz", *(e.for_graph(feed[e.name]) for feed in feeds for e in self._fed.values()))
            command = [sys.executable, os.fspath(Path(__file__).with_name("tf_worker.py")), scratch]
            ended = subprocess.run(command, env=self._environment(), capture_output=True, check=False)
            if ended.returncode:
                log = folder / "error.txt"
                cause = log.read_text(encoding="utf-8") if log.exists() else f"it exited with {ended.returncode}"
                raise RunError(f"TensorFlow could not run the frozen graph: {' '.join(cause.split())[:400]}")
            with np.load(folder / "results.npz") as stored:
                arrays = [stored[f"arr_{index}"] for index in range(len(stored.files))]
        count = len(self._outputs)
        return [arrays[start : start + count] for start in range(0, len(arrays), count)]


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
    result = pb.GraphDef(versions=proto.versions, node=[node for name, node in nodes.items() if name in needed])
    for node in result.node:
        node.device = ""
        for hint in ("_class", "_output_shapes"):
            node.attr.pop(hint, None)
    return result
