"""Tell from a graph's structure which nodes can work in FP16.

The layers with weights gain from it, and so do the plain ops between them. Anything else may need all of float32:
it, and the arithmetic that joins it to the layers on both sides, stay as they are. That takes in box decoding,
suppression and indices computed as floats, whatever their names and whoever wrote them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import FLOAT, array_of, inputs, live_values, op_of, operands

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
READ_ONLY_SIZES = ("Shape", "Size")
_RESIZES = ("Resize", "Upsample")
_PLAIN = {
    *("Abs", "Add", "Div", "Max", "Mean", "Min", "Mul", "Neg", "Sub", "Sum", "Where", "MatMul", "Einsum"),
    *("BatchNormalization", "Clip", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "PRelu"),
    *("Relu", "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"),
    *("Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze", *_RESIZES),
}
_BOX_MATRIX = 16  # elements: a product with so few, after a layer, is likely a change of box format


@dataclass(frozen=True)
class Regions:
    """The nodes that compute float32 from an input, in the graph's order."""

    layers: list[ir.Node]
    half: list[ir.Node]  # the layers too
    outer: list[ir.Node]  # before the first layer or after the last
    exact: list[ir.Node]


def find_regions(graph: ir.Graph) -> Regions:
    live, nodes = live_values(graph), list(graph)
    layers: dict[ir.Node, None] = {}
    after, before = set[ir.Node | None](), set[ir.Node | None]()
    for node in nodes:
        follows_a_layer = any(value.producer() in after for value in operands(node))
        if _is_layer(node, live, follows_a_layer):
            layers[node] = None
        if follows_a_layer or node in layers:
            after.add(node)
    for node in reversed(nodes):
        if node in layers or node in before:
            before.update([node, *(value.producer() for value in operands(node))])

    others = {node for node in nodes if node not in layers and op_of(node) not in READ_ONLY_SIZES}
    others = {node for node in others if not live.isdisjoint(node.outputs)}
    seeds = {node for node in others if not _is_plain(node, live)}
    sources = reach(seeds, lambda node: others.intersection(_float_sources(node)))
    exact = reach(sources, lambda node: others.intersection(_float_readers(node)))
    floats = [node for node in nodes if (node in layers or node in others) and node.outputs[0].dtype == FLOAT]
    return Regions(
        layers=list(layers),
        half=[node for node in floats if node in after and node in before and node not in exact],
        outer=[node for node in floats if node not in after or node not in before],
        exact=[node for node in floats if node in after and node in before and node in exact],
    )


def data_inputs(node: ir.Node) -> dict[int, ir.Value]:
    """The float32 inputs that must have the type of the result. Resize's scales are always float32."""
    given = node.inputs[:1] if node.op_type in _RESIZES else node.inputs
    return {index: value for index, value in enumerate(given) if value is not None and value.dtype == FLOAT}


def stored_inputs(node: ir.Node) -> dict[int, Array]:
    """The constants among them. A batch norm's become a factor and an offset, since variances outgrow FP16."""
    found = {index: array_of(value) for index, value in data_inputs(node).items()}
    arrays = {index: array for index, array in found.items() if array is not None}
    if node.op_type != "BatchNormalization":
        return arrays
    scale, offset, mean, variance = (arrays[index].astype(np.float64) for index in range(1, 5))
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.attributes.get_float("epsilon", 1e-5))
        return {1: factor, 2: offset - mean * factor, 3: np.zeros_like(mean), 4: np.ones_like(variance)}


def peak_of(array: Array) -> float:
    return float(np.abs(array).max(initial=0, where=np.isfinite(array)))


def _is_layer(node: ir.Node, live: set[ir.Value], follows_a_layer: bool) -> bool:
    op, given = op_of(node), inputs(node)[:2]
    if op not in ("Conv", "ConvTranspose", "Gemm", "MatMul") or live.isdisjoint(given):
        return False
    if any(value.dtype != FLOAT or op_of(value.producer()) == "DequantizeLinear" for value in given):
        return False
    if op != "MatMul":
        return True
    is_tiny = any(array is not None and array.size <= _BOX_MATRIX for array in map(array_of, given))
    return not live.issuperset(given) and not (is_tiny and follows_a_layer)


def _is_plain(node: ir.Node, live: set[ir.Value]) -> bool:
    op, given = op_of(node), inputs(node)
    if op not in _PLAIN or any(value.dtype is None for value in (*given, *node.outputs)):
        return False
    if op == "BatchNormalization" and any(v.dtype != FLOAT or array_of(v) is None for v in given[1:]):
        return False
    if op in ("Div", *_RESIZES) and any(value in live and value.dtype == FLOAT for value in given[1:]):
        return False
    # Sentinels and epsilons.
    peaks = [(peak_of(array), array.size) for array in stored_inputs(node).values()]
    return not any(peak > LARGEST or (0 < peak < SMALLEST and size == 1) for peak, size in peaks)


def _float_sources(node: ir.Node) -> Iterable[ir.Node | None]:
    return (value.producer() for value in operands(node) if value.dtype in (FLOAT, None))


def _float_readers(node: ir.Node) -> Iterable[ir.Node | None]:
    return (use.node for value in node.outputs if value.dtype in (FLOAT, None) for use in value.uses())
