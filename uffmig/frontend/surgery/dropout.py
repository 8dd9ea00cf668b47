"""Remove dropout that was frozen into a graph without a switch.

Dropout multiplies its input by a random mask, and by 1 over the share of values that the mask keeps. Any other factor
is part of the model. Rates are often fed, so the arithmetic is tried on a few numbers in place of each unknown tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import permutations

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array, Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, constant_of, name_of, origin, port_of

_ARITHMETIC: dict[tuple[str, int], Callable[..., Array]] = {  # by op and number of inputs
    ("Add", 2): np.add,
    ("AddV2", 2): np.add,
    ("Cast", 1): np.positive,
    ("Div", 2): np.divide,
    ("Enter", 1): np.positive,
    ("Fill", 2): lambda _, value: value,
    ("Identity", 1): np.positive,
    ("Mul", 2): np.multiply,
    ("RealDiv", 2): np.divide,
    ("Reciprocal", 1): np.reciprocal,
    ("Sub", 2): np.subtract,
    ("ZerosLike", 1): np.zeros_like,
}
_POWERS = {"Mul": 1, "Div": -1, "RealDiv": -1}  # of the second operand
_NOISE = np.array([0.11, 0.93, 0.38, 0.64])  # stands for all uniform noise

_Trials = dict[ir.Value, Array]
_Factor = tuple[ir.Value, int]  # with its power


def remove_dropout(graph: Graph) -> dict[str, Port]:
    """Returns, for the last node of each dropout, the tensor that now stands in for it."""
    nodes = graph.live_nodes()
    if not any("RandomUniform" in node.op_type for node in nodes):
        return {}
    replacements: dict[ir.Value, ir.Value] = {}
    with np.errstate(all="ignore"):
        trials = _try_arithmetic(nodes)
        for node in nodes:
            kept = _dropout_input(node, trials)
            if kept is not None:
                replacements[node.outputs[0]] = replacements.get(kept, kept)
                graph.notes.append((name_of(node), "Dropout is removed: inference keeps every value."))
    graph.reroute(replacements)
    return {name_of(producer(old)): port_of(new) for old, new in replacements.items()}


def _try_arithmetic(nodes: list[ir.Node]) -> _Trials:
    random = np.random.default_rng(0)
    trials: _Trials = {}
    for node in nodes:
        trials |= {value: random.uniform(size=_NOISE.size) for value in node.outputs}
        result, compute = node.outputs[0], _ARITHMETIC.get((node.op_type, len(node.inputs)))
        if compute:
            trials[result] = compute(*(trials[value] for value in inputs(node)))
        elif "RandomUniform" in node.op_type:
            trials[result] = _NOISE
        elif (array := constant_of(result)) is not None and array.size and array.min() == array.max():
            trials[result] = np.array(array.min(), float)
    return trials


def _agree(one: Array, other: Array | int) -> bool:
    return np.allclose(one, other, rtol=5e-3)  # the graph may be in float16


def _dropout_input(node: ir.Node, trials: _Trials) -> ir.Value | None:
    for factors in _three_factors(node, trials):
        for (x, x_power), (mask, mask_power), (scale, power) in permutations(factors):
            share = _kept_share(origin(mask), trials)
            if share is None or x_power < 0 or mask_power < 0 or not _agree(share * trials[scale] ** power, 1):
                continue
            constant = constant_of(x)
            if constant is None or constant.size > 1:  # else the result has the mask's shape
                return x
    return None


def _three_factors(node: ir.Node, trials: _Trials) -> Iterator[list[_Factor]]:
    """Each way to take the node for a product of three. To select between a tensor and zero is to multiply."""
    outer = _two_factors(node)
    if node.op_type in ("Select", "SelectV2") and len(node.inputs) == 3 and not trials[inputs(node)[2]].any():
        outer = [(value, 1) for value in inputs(node)[:2]]
    for (product, sign), other in permutations(outer, 2):
        inner = [(value, sign * power) for value, power in _two_factors(producer(product))]
        if inner:
            yield [*inner, other]


def _two_factors(node: ir.Node) -> list[_Factor]:
    if node.op_type not in _POWERS or len(node.inputs) != 2:
        return []
    return list(zip(inputs(node), (1, _POWERS[node.op_type]), strict=True))


def _kept_share(mask: ir.Node, trials: _Trials) -> Array | None:
    """A mask is floor(keep + noise) up to TensorFlow 1.13, and noise >= rate since."""
    is_floored = mask.op_type == "Floor"
    if mask.op_type in ("Floor", "Cast") and mask.inputs:
        mask = origin(inputs(mask)[0])
    if len(mask.inputs) != 2:
        return None
    left, right = (trials[value] for value in inputs(mask))
    if mask.op_type in ("Add", "AddV2") and is_floored and (_agree(left, _NOISE) or _agree(right, _NOISE)):
        return np.asarray(left + right - _NOISE)
    if mask.op_type in ("Greater", "GreaterEqual") and _agree(left, _NOISE):
        return 1 - right
    if mask.op_type in ("Less", "LessEqual") and _agree(left, _NOISE):
        return right
    return None
