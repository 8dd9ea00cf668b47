"""Write FP16 into a model. Its bindings and the names of its tensors stay."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from uffmig.core.findings import Finding
from uffmig.core.tensors import Array, Feed, Results
from uffmig.formats.onnx_editor import Editor, infer_types
from uffmig.formats.onnx_graphs import FLOAT, HALF, names_of, op_of, operands, uses_of
from uffmig.runtimes.base import RunError
from uffmig.transforms.precision.budget import choose, end_before_jumps
from uffmig.transforms.precision.ranges import drawn_feeds, measure_peaks, run_copy
from uffmig.transforms.precision.regions import (
    LARGEST,
    READ_ONLY_SIZES,
    SMALLEST,
    data_inputs,
    find_regions,
    peak_of,
    stored_inputs,
)

_TRIED_RUNS = 4  # of drawn inputs, these leave out [0, 255), where most networks saturate
_HEADROOM = 4  # real inputs can drive a tensor further than the samples did
_OUTER = "Kept in FP32: before the first layer with weights, or after the last, as box decoding and NMS are."
_EXACT = "Kept in FP32: part of arithmetic that needs its digits, such as that of boxes, indices, sizes or norms."
_UNFIT = "Kept in FP32: its weights, or its values on {}, are too large or too small for FP16."
_BRANCHED = "Kept in FP32: TensorRT-RTX can fail to build an FP16 layer that feeds an If."


def to_half(model: ir.Model, source: Path, feeds: Sequence[Feed], may_spare: bool) -> list[Finding]:
    infer_types(model)
    regions = find_regions(model.graph)
    if not regions.layers:
        return [Finding(message=f"{source.name} has no float32 layer with weights, so FP16 changes nothing.")]
    samples = "the sample inputs" if feeds else "random inputs"
    feeds, branched = feeds or drawn_feeds(model), _feeding_a_branch(model.graph, regions.half)
    kept = {_OUTER: regions.outer, _EXACT: regions.exact, _BRANCHED: [n for n in regions.half if n in branched]}
    try:
        peaks, obstacle = measure_peaks(model, feeds), "it follows a plugin, which cannot run here"
    except RunError as error:
        peaks, obstacle = {}, f"ONNX Runtime cannot run the model ({error})"
    fits = {node: _fits(node, peaks) for node in regions.half if node not in branched}
    kept[_UNFIT.format(samples)] = [node for node in fits if not fits[node]]
    nodes, effect = [node for node in fits if fits[node]], ""
    if peaks and nodes:
        with contextlib.suppress(RunError):
            simulate = functools.partial(_simulate, model, feeds[:_TRIED_RUNS])
            chosen = choose(simulate, nodes, regions.layers, "fp16", may_spare)
            nodes, kept[chosen.reason], effect = nodes[len(chosen.spared) :], chosen.spared, chosen.effect(samples)

    half = dict.fromkeys(nodes)
    count = sum(node in half for node in regions.layers)
    notes = [Finding(message=f"FP16: {count} of {len(regions.layers)} layers with weights.{effect}")]
    notes += [Finding(message=message, nodes=names_of(group)) for message, group in kept.items() if group]
    unchecked = names_of(node for node in half if node.outputs[0].name not in peaks)
    if unchecked:
        notes.append(Finding(message=f"In FP16, and not checked for overflow: {obstacle}.", nodes=unchecked))
    _rewrite(Editor(model), half)
    return notes


def _feeding_a_branch(graph: ir.Graph, half: Iterable[ir.Node]) -> set[ir.Node]:
    """The last of `half` on each way to an If. An FP16 convolution of few channels there trips an internal check."""
    narrow, reached = set(half), set[ir.Node | None]()
    for node in reversed(graph):
        if op_of(node) == "If" or (node in reached and node not in narrow):
            reached.update(value.producer() for value in operands(node))
    return narrow & reached


def _fits(node: ir.Node, peaks: Mapping[str, float]) -> bool:
    stored = stored_inputs(node)
    computed = [value for index, value in data_inputs(node).items() if index not in stored]
    measured = [peaks.get(value.name or "", 0) for value in (*computed, *node.outputs)]
    if any(peak * _HEADROOM > LARGEST or 0 < peak < SMALLEST * _HEADROOM for peak in measured):
        return False
    if 1 in stored and 0 < peak_of(stored[1]) < SMALLEST * _HEADROOM:  # the weights or factors. A bias may vanish
        return False
    return all(peak_of(array) <= LARGEST for array in stored.values())


def _rewrite(editor: Editor, half: Mapping[ir.Node, None]) -> None:
    graph = editor.graph
    plans = {node: (data_inputs(node), stored_inputs(node)) for node in half}
    narrowed: dict[ir.Value, ir.Value] = {}

    def narrow(value: ir.Value, array: Array | None, reader: ir.Node) -> ir.Value:
        if array is not None:
            return editor.constant(f"{value.name}/fp16", np.asarray(array, np.float16))
        cast = editor.node("Cast", [value], "fp16", HALF, to=int(HALF))
        graph.insert_before(reader, cast)
        return cast.outputs[0]

    for node, (given, stored) in plans.items():
        is_norm = node.op_type == "BatchNormalization"
        if is_norm:
            node.attributes["epsilon"] = ir.AttrFloat32("epsilon", 0.0)
        for index, value in given.items():
            if is_norm and index:  # these were computed for this node, and cannot be shared
                node.replace_input_with(index, narrow(value, stored[index], node))
                continue
            if value not in narrowed:
                narrowed[value] = narrow(value, stored.get(index), node)
            node.replace_input_with(index, narrowed[value])
        for value in node.outputs:
            if value.dtype == FLOAT:
                value.type, narrowed[value] = ir.TensorType(HALF), value
                _widen_for_others(editor, node, value, half)
    editor.drop_replaced_weights()


def _widen_for_others(editor: Editor, node: ir.Node, value: ir.Value, half: Mapping[ir.Node, None]) -> None:
    uses = [(user, at) for user, at in uses_of(value) if user not in half and op_of(user) not in READ_ONLY_SIZES]
    if not uses and not value.is_graph_output():
        return
    cast = editor.node("Cast", [value], "fp32", FLOAT, to=int(FLOAT))
    editor.graph.insert_after(node, cast)
    wide = cast.outputs[0]
    for reader, index in uses:
        reader.replace_input_with(index, wide)
    if value.is_graph_output():
        editor.graph.outputs[:] = [wide if output is value else output for output in editor.graph.outputs]
        wide.name, value.name = value.name, editor.fresh(f"{value.name}/fp16")


def _simulate(model: ir.Model, feeds: Sequence[Feed], half: Sequence[ir.Node]) -> list[Results]:
    """ONNX Runtime computes an FP16 model in float32 and skips most of the roundings, so each is spelled out."""
    copy = model.clone()
    twins = dict(zip(model.graph, copy.graph, strict=True))
    end_before_jumps(copy)
    graph, editor, rounded = copy.graph, Editor(copy), dict[ir.Value, ir.Value]()

    def there_and_back(value: ir.Value) -> list[ir.Node]:
        down = editor.node("Cast", [value], "fp16", HALF, to=int(HALF))
        up = editor.node("Cast", down.outputs, "fp32", FLOAT, to=int(FLOAT))
        rounded[value] = rounded[up.outputs[0]] = up.outputs[0]
        return [down, up]

    for original in half:
        node = twins[original]
        if node.graph is None:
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
                steps = there_and_back(value)
                graph.insert_after(node, steps)
                value.replace_all_uses_with(rounded[value], replace_graph_outputs=True)
                steps[0].replace_input_with(0, value)
    editor.drop_replaced_weights()
    return run_copy(copy, feeds) if graph.outputs else []
