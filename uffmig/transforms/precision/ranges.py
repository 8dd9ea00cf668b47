"""Measure how large each tensor gets."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime

from uffmig.core.errors import WriteError
from uffmig.core.tensors import Array, Feed, Results
from uffmig.formats.onnx_editor import Editor
from uffmig.formats.onnx_graphs import FLOAT, bindings_of, is_plugin, operands
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.samples import random_samples

_FREE_SIZE = 256  # for an axis other than the batch; a multiple of the usual strides
_RUNS_PER_RANGE = 2


def drawn_feeds(model: ir.Model) -> list[Feed]:
    """In each of the usual scalings of an image, since nothing tells which the model expects."""
    inputs = []
    for entry in bindings_of(model)[0]:
        sizes = enumerate(entry.shape or ())
        inputs.append(replace(entry, shape=tuple(_FREE_SIZE if k and isinstance(s, str) else s for k, s in sizes)))
    return [feed for samples in random_samples(inputs, 1, {}) for feed in samples.feeds[:_RUNS_PER_RANGE]]


def measure_peaks(model: ir.Model, feeds: Sequence[Feed]) -> dict[str, float]:
    """The largest magnitude of each float32 tensor by name, up to the first plugin. Infinite if it held NaN."""
    probed = model.clone()
    names = _probe(probed)
    peaks: Array = np.nan_to_num(np.max(run_copy(probed, feeds), axis=0), nan=np.inf, posinf=np.inf, neginf=0)
    return dict(zip(names, peaks.tolist(), strict=True))


def run_copy(model: ir.Model, feeds: Sequence[Feed]) -> list[Results]:
    """Run an edited copy of a model exactly as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # In the file's order each probe runs right after its tensor, which can then be freed.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    options.enable_mem_pattern = False
    with tempfile.TemporaryDirectory(prefix="uffmig-") as folder:
        path = Path(folder, "probed.onnx")
        try:
            ir.save(model, path, external_data="weights", size_threshold_bytes=4096)
        except OSError as error:  # going on would give another model than a disk with room does
            raise WriteError(f"Cannot write in {folder}: {error}. Make room there, or set $TMPDIR.") from error
        except (ValueError, ir.serde.SerdeError) as error:
            raise RunError(" ".join(str(error).split())[:300]) from error
        return OnnxRuntime(path, options).run(feeds)


def _probe(model: ir.Model) -> list[str]:
    """Make one number for each tensor the model's only outputs, and leave out what cannot run."""
    graph, editor = model.graph, Editor(model)
    graph.outputs.clear()
    names, unknown, dropped = [], set[ir.Value](), []

    def probe(value: ir.Value) -> list[ir.Node]:
        size = editor.node("Abs", [value], "abs", FLOAT)
        peak = editor.node("ReduceMax", size.outputs, "peak", FLOAT, keepdims=0)
        peak.outputs[0].shape = ir.Shape([])
        graph.outputs.append(peak.outputs[0])
        names.append(value.name or "")
        return [size, peak]

    nodes = list(graph)
    for value in graph.inputs:
        if value.dtype == FLOAT and not value.is_initializer():
            graph.insert_before(nodes[0], probe(value))
    for node in nodes:
        if is_plugin(model, node) or not unknown.isdisjoint(operands(node)):
            unknown.update(node.outputs)
            dropped.append(node)
            continue
        floats = [value for value in node.outputs if value.dtype == FLOAT and value.name]
        graph.insert_after(node, [step for value in floats for step in probe(value)])
    graph.remove(dropped)
    return names
