"""Write INT8 into a model as Q/DQ pairs, placed as TensorRT's guide to explicit quantization advises.

The data and the weights of each layer are quantized, and its result is not: TensorRT fuses the layer with the batch
norm, bias and activation after it, and with the next pair. A residual input is quantized so that its Add fuses too.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.targets import Target
from uffmig.core.tensors import Array, Feed, Results
from uffmig.formats.calibration_caches import read_cache
from uffmig.formats.onnx_editor import Editor, infer_types
from uffmig.formats.onnx_graphs import FLOAT, array_of, inputs, live_values, names_of, op_of, uses_of
from uffmig.runtimes.base import RunError
from uffmig.runtimes.trt.int8_convolutions import round_convolution_weights
from uffmig.transforms.later_opsets import restate
from uffmig.transforms.precision.budget import choose, end_before_jumps
from uffmig.transforms.precision.ranges import run_copy
from uffmig.transforms.precision.regions import find_regions

_PER_CHANNEL_OPSET = 13
_TRIED_RUNS = 8
_ROUNDED_ONLY = (
    "TensorRT-RTX has no INT8 convolution, so this one rounds as INT8 does but runs no faster than FP32. "
    "For INT8 speed on TensorRT itself, name its version with --target."
)
_LEVELS = 127
_SAME_VALUES = {"DepthToSpace", "Flatten", "Identity", "Reshape", "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"}
_NO_LARGER = {
    *_SAME_VALUES,
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean"),
    *("Expand", "Gather", "Relu", "Resize", "Slice", "Split", "Tile"),
}


def to_int8(
    model: ir.Model, source: Path, cache_path: Path, target: Target, feeds: Sequence[Feed], may_spare: bool
) -> list[Finding]:
    cache = read_cache(cache_path)
    if any(op_of(node) == "DequantizeLinear" for node in model.graph):
        raise InputError(f"{source} is quantized already. Leave --precision and --calibration out.")
    notes = _raise_opset(model, source)
    infer_types(model)
    scales, layers = match_scales(model.graph, cache), find_regions(model.graph).layers
    weights = {node: array for node, array in _stored_weights(layers).items() if array.ndim > 1}
    if not weights:
        raise InputError(f"{source} has no float32 layer with stored weights to quantize. Leave --precision out.")
    covered = {node: array for node, array in weights.items() if node.inputs[0] in scales}
    uncovered = tuple(dict.fromkeys(inputs(node)[0].name or "" for node in weights if node not in covered))
    if not covered:
        named = [name for name in cache if not name.startswith("(Unnamed ")]
        raise InputError(
            f"The calibration cache {cache_path} covers no layer of {source}. "
            f"It has {', '.join(named[:3]) or 'no names'}, and the layers read {', '.join(uncovered[:3])}. "
            "Give the cache that was made for this model."
        )
    effect = " `migrate` with --inputs or --images measures what that costs in accuracy."
    if feeds:  # random inputs would leave the calibrated ranges, and tell nothing
        with contextlib.suppress(RunError):
            simulate = functools.partial(_simulate, model, feeds[:_TRIED_RUNS], scales)
            chosen = choose(simulate, list(covered), layers, "int8", may_spare)
            covered, effect = dict(list(covered.items())[len(chosen.spared) :]), chosen.effect("the sample inputs")
            if chosen.spared:
                notes.append(Finding(message=chosen.reason, nodes=names_of(chosen.spared)))
    _quantize(model, covered, scales)

    notes.insert(0, Finding(message=f"INT8: {len(covered)} of {len(layers)} layers with weights.{effect}"))
    rounded = round_convolution_weights(model) if target.includes_rtx else []
    if rounded:
        notes.append(Finding(message=_ROUNDED_ONLY, nodes=names_of(rounded)))
    if uncovered:
        message = f"{cache_path.name} has no range for this tensor, so the layers that read it stay FP32."
        notes.append(Finding(message=message, nodes=uncovered))
    computed = names_of(node for node in layers if node not in weights)
    if computed:
        message = "Kept in FP32: its second input is not a stored matrix or kernel."
        notes.append(Finding(message=message, nodes=computed))
    return notes


def _stored_weights(layers: Sequence[ir.Node]) -> dict[ir.Node, Array]:
    arrays = {node: array_of(node.inputs[1]) for node in layers}
    return {node: array for node, array in arrays.items() if array is not None}


def _quantize(model: ir.Model, layers: Mapping[ir.Node, Array], scales: Mapping[ir.Value, float]) -> None:
    """`layers` have their weights with them."""
    residuals, pairs = _residual_inputs(model.graph, layers), _Pairs(Editor(model))
    for node in list(model.graph):
        if node in layers:
            pairs.insert(node, 0, np.array(scales[inputs(node)[0]]))
            pairs.insert(node, 1, *_weight_scales(node, layers[node]))
        elif node in residuals:
            value = inputs(node)[residuals[node]]
            if value in scales:
                pairs.insert(node, residuals[node], np.array(scales[value]))


def _simulate(
    model: ir.Model, feeds: Sequence[Feed], scales: Mapping[ir.Value, float], layers: Sequence[ir.Node]
) -> list[Results]:
    copy, chosen = model.clone(), {node.outputs[0].name for node in layers}
    end_before_jumps(copy)
    by_name = {value.name: scale for value, scale in scales.items()}
    values = (*copy.graph.inputs, *(value for node in copy.graph for value in node.outputs))
    weights = _stored_weights([node for node in copy.graph if node.outputs[0].name in chosen])
    _quantize(copy, weights, {value: by_name[value.name] for value in values if value.name in by_name})
    return run_copy(copy, feeds) if copy.graph.outputs else []


def _raise_opset(model: ir.Model, source: Path) -> list[Finding]:
    opset = model.opset_imports.get("", _PER_CHANNEL_OPSET)
    if opset >= _PER_CHANNEL_OPSET:
        return []
    try:
        restate(model, _PER_CHANNEL_OPSET)
    except (ValueError, ir.serde.SerdeError) as error:
        raise InputError(
            f"INT8 needs opset {_PER_CHANNEL_OPSET}, and {source} cannot be raised to it from {opset} ({error}). "
            "Export it again with that opset."
        ) from error
    return [Finding(message=f"The opset rises from {opset} to {_PER_CHANNEL_OPSET}, for a scale on each channel.")]


def _weight_scales(node: ir.Node, weights: Array) -> tuple[Array, int | None]:
    """A scale for each output channel, and their axis. One for all where no one axis holds those channels."""
    if node.op_type == "ConvTranspose":
        axis = 1 if node.attributes.get_int("group", 1) == 1 else None
    elif node.op_type == "Conv" or node.attributes.get_int("transB") == 1:
        axis = 0
    else:
        axis = 1 if weights.ndim == 2 else None
    peaks = np.abs(weights).max(axis=tuple(other for other in range(weights.ndim) if other != axis), initial=0)
    # A scale must be positive, also for a channel that training has pruned.
    return np.where(peaks > 1e-20, peaks, peaks.max() + 1e-20) / _LEVELS, axis


def _residual_inputs(graph: ir.Graph, layers: Collection[ir.Node]) -> dict[ir.Node, int]:
    """For each Add that a quantized layer can fuse with, the position of its other input."""
    live, fusable, residuals = live_values(graph), set[ir.Value](), {}
    for node in graph:
        op, data = op_of(node), [value for value in inputs(node) if value in live]
        fused = [value for value in data if value in fusable and len(uses_of(value)) == 1]
        if node in layers or (op in ("Add", "BatchNormalization", "Mul") and len(data) == 1 and fused):
            fusable.add(node.outputs[0])
        elif op == "Add" and len(data) == 2 and fused:
            residuals[node] = 1 - data.index(fused[0])
    return residuals


class _Pairs:
    """The readers of a tensor share its pair. Insert in the graph's order."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._made: dict[tuple[ir.Value, int | None], ir.Value] = {}

    def insert(self, reader: ir.Node, index: int, scale: Array, axis: int | None = None) -> None:
        editor, value = self._editor, inputs(reader)[index]
        if (value, axis) not in self._made:
            grid = [
                editor.constant(f"{value.name}/scale", np.asarray(scale, np.float32)),
                editor.constant(f"{value.name}/zero", np.zeros(scale.shape, np.int8)),
            ]
            attrs = {} if axis is None else {"axis": axis}
            down = editor.node("QuantizeLinear", [value, *grid], "int8", ir.DataType.INT8, **attrs)
            up = editor.node("DequantizeLinear", [down.outputs[0], *grid], "fp32", FLOAT, **attrs)
            editor.graph.insert_before(reader, [down, up])
            self._made[value, axis] = up.outputs[0]
        reader.replace_input_with(index, self._made[value, axis])


def match_scales(graph: ir.Graph, cache: Mapping[str, float]) -> dict[ir.Value, float]:
    """A cache names tensors as the UFF parser did. One that it lacks takes the range that its neighbours imply."""
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    by_node = {name.removesuffix(":0"): scale for name, scale in cache.items()} | dict(cache)
    own_names = {(value.name or "").removesuffix(":0") for value in values}
    scales = {}
    for value in values:
        name = (value.name or "").removesuffix(":0")
        # Output k of a node was `name_k`, which can also be the name of another node.
        numbered = re.sub(r":(\d+)$", r"_\1", name)
        if name not in by_node and numbered not in own_names:
            name = numbered
        if name in by_node:
            scales[value] = by_node[name]
    for node in reversed(graph):
        if _keeps_the_range(node) and node.outputs[0] in scales:
            scales.setdefault(inputs(node)[0], scales[node.outputs[0]])
    for node in graph:
        implied = _implied(node, scales)
        if implied is not None:
            scales |= {value: implied for value in node.outputs if value not in scales}
    return scales


def _keeps_the_range(node: ir.Node) -> bool:
    if op_of(node) != "Pad":
        return op_of(node) in _SAME_VALUES
    amounts, filler = (array_of(value) for value in (*node.inputs, None, None)[1:3])
    has_zeros = len(inputs(node)) < 3 or (filler is not None and not filler.any())
    return has_zeros and amounts is not None and bool((amounts >= 0).all())


def _implied(node: ir.Node, scales: Mapping[ir.Value, float]) -> float | None:
    op, given = op_of(node), inputs(node)
    if not given or given[0] not in scales:
        return None
    if op == "Concat" and all(value in scales for value in given):
        return max(scales[value] for value in given)
    if op == "Clip":
        low, high = (array_of(value) for value in (*node.inputs, None, None)[1:3])
        if low is None or high is None or not low.item() <= 0 < high.item():
            return None
        return min(scales[given[0]], float(max(-low.item(), high.item())) / _LEVELS)
    is_leaky = op == "LeakyRelu" and abs(node.attributes.get_float("alpha", 0.01)) <= 1
    return scales[given[0]] if op in _NO_LARGER or is_leaky or _keeps_the_range(node) else None
