"""Try FP16's rounding on the CPU, and spare the first layers if the network amplifies it past the tolerance.

ONNX Runtime computes an FP16 model in float32 and skips most of the roundings, so here each one is spelled out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.graph import Array
from uffmig.precision.editing import FLOAT, HALF, Editor, live_values, op_of, operands
from uffmig.precision.ranges import is_plugin, run_copy
from uffmig.precision.regions import READ_ONLY_SIZES, data_inputs, stored_inputs
from uffmig.runtimes.base import Feed, Results
from uffmig.verification.judging import HALF_TOLERANCE

_BUDGET = 0.7 * HALF_TOLERANCE  # other inputs and other kernels round differently
_SHARES = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)  # of the layers, from the first on: their errors grow the most
_JUMPING = ("Ceil", "Floor", "Hardmax", "If", "Loop", "Round", "Scan", "Sign", "TopK")


@dataclass(frozen=True)
class Trial:
    spared: list[ir.Node]
    error: float  # as a fraction of a result's peak


def try_rounding(
    model: ir.Model, half: Sequence[ir.Node], layers: Sequence[ir.Node], feeds: Sequence[Feed]
) -> tuple[Trial, Trial]:
    """The trial with all of `half` in FP16, and the one to use. Both lists are in the graph's order."""
    expected, trials = _simulate(model, [], feeds), []
    places = {node: place for place, node in enumerate(half)}
    starts = [0, *[places[layer] for layer in layers if layer in places][1:]]
    for start in dict.fromkeys(starts[int(share * len(starts))] for share in _SHARES):
        runs = zip(_simulate(model, half[start:], feeds), expected, strict=True)
        errors = [_error(*pair) for run in runs for pair in zip(*run, strict=True)]
        trials.append(Trial(list(half[:start]), max(errors, default=0)))
        if trials[-1].error <= _BUDGET:
            return trials[0], trials[-1]
    return trials[0], trials[0]  # the cause lies elsewhere, so sparing would only cost speed


def _error(got: Array, expected: Array) -> float:
    known = np.isfinite(expected)
    if not np.isfinite(got[known]).all():
        return math.inf
    peak = np.abs(expected[known]).max(initial=0)
    return float(np.abs(got[known] - expected[known]).max() / peak) if peak else 0.0


def _simulate(model: ir.Model, half: Sequence[ir.Node], feeds: Sequence[Feed]) -> list[Results]:
    copy = model.clone()
    twins = dict(zip(model.graph, copy.graph, strict=True))
    _end_before_jumps(copy)
    graph, editor, rounded = copy.graph, Editor(copy), dict[ir.Value, ir.Value]()

    def there_and_back(value: ir.Value) -> list[ir.Node]:
        down = editor.node("Cast", [value], "fp16", HALF, to=int(HALF))
        up = editor.node("Cast", down.outputs, "fp32", FLOAT, to=int(FLOAT))
        rounded[value] = rounded[up.outputs[0]] = up.outputs[0]
        return [down, up]

    for original in half:
        if (node := twins[original]).graph is None:
            continue
        stored = stored_inputs(original)
        if node.op_type == "BatchNormalization":
            node.attributes["epsilon"] = ir.AttrFloat32("epsilon", 0.0)
        for index, value in data_inputs(node).items():
            if index in stored:
                array = np.asarray(stored[index], np.float16).astype(np.float32)
                node.replace_input_with(index, editor.constant(f"{node.outputs[0].name}/{index}", array))
                continue
            if value not in rounded:
                graph.insert_before(node, there_and_back(value))
            node.replace_input_with(index, rounded[value])
        for value in node.outputs:
            if value.dtype == FLOAT:
                graph.insert_after(node, steps := there_and_back(value))
                value.replace_all_uses_with(rounded[value], replace_graph_outputs=True)
                steps[0].replace_input_with(0, value)
    editor.drop_unread_constants()
    return run_copy(copy, feeds) if graph.outputs else []


def _end_before_jumps(model: ir.Model) -> None:
    """Past a ranking or a threshold the least rounding can change everything, so what goes into them is judged."""
    graph, live = model.graph, live_values(model.graph)
    jumps, ends, dropped = set[ir.Value](), list(graph.outputs), []
    for node in graph:
        given = operands(node)
        reads_floats = any(value in live and value.dtype == FLOAT for value in given)
        decides = op_of(node) in _JUMPING or any(v.dtype and not v.dtype.is_floating_point() for v in node.outputs)
        if (
            is_plugin(model, node)
            or not jumps.isdisjoint(given)
            or (reads_floats and decides and op_of(node) not in READ_ONLY_SIZES)
        ):
            jumps.update(node.outputs)
            ends += given
            dropped.append(node)
    computed = {value for node in graph for value in node.outputs if value in live and value.dtype == FLOAT}
    graph.outputs[:] = [value for value in dict.fromkeys(ends) if value in computed and value not in jumps]
    graph.remove(dropped)
