"""Give a model's tensors their scales from a cache that names them as the UFF parser did."""

from __future__ import annotations

import re
from collections.abc import Mapping

import onnx_ir as ir

from uffmig.formats.onnx_graphs import array_of, inputs, op_of

LEVELS = 127
_SAME_VALUES = {"DepthToSpace", "Flatten", "Identity", "Reshape", "SpaceToDepth", "Squeeze", "Transpose", "Unsqueeze"}
_NO_LARGER = {
    *_SAME_VALUES,
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean"),
    *("Expand", "Gather", "Relu", "Resize", "Slice", "Split", "Tile"),
}


def match_scales(graph: ir.Graph, cache: Mapping[str, float]) -> dict[ir.Value, float]:
    """By name first. A tensor that the cache does not name takes the range that its neighbours imply."""
    values = [*graph.inputs, *(value for node in graph for value in node.outputs)]
    by_node = {name.removesuffix(":0"): scale for name, scale in cache.items()} | dict(cache)
    own_names = {(value.name or "").removesuffix(":0") for value in values}
    scales = {}
    for value in values:
        name = (value.name or "").removesuffix(":0")
        # Output k of a node was `name_k`, which can also be the name of another node.
        if name not in by_node and (numbered := re.sub(r":(\d+)$", r"_\1", name)) not in own_names:
            name = numbered
        if name in by_node:
            scales[value] = by_node[name]
    for node in reversed(graph):
        if _keeps_the_range(node) and node.outputs[0] in scales:
            scales.setdefault(inputs(node)[0], scales[node.outputs[0]])
    for node in graph:
        if (implied := _implied(node, scales)) is not None:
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
    if op == "Concat":
        return max(scales[value] for value in given) if all(value in scales for value in given) else None
    if op == "Clip":
        low, high = (array_of(value) for value in (*node.inputs, None, None)[1:3])
        if low is None or high is None or not low.item() <= 0 < high.item():
            return None
        return min(scales[given[0]], float(max(-low.item(), high.item())) / LEVELS)
    is_leaky = op == "LeakyRelu" and abs(node.attributes.get_float("alpha", 0.01)) <= 1
    return scales[given[0]] if op in _NO_LARGER or is_leaky or _keeps_the_range(node) else None
