"""Remove dropout that was frozen into a graph without a switch."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.core.tensors import Port
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, constant_of, name_of, origin, port_of

_ARITHMETIC = ("Add", "AddV2", "Cast", "Div", "Identity", "Mul", "RealDiv", "Reciprocal", "Sub")


def remove_dropout(graph: Graph) -> dict[str, Port]:
    """Returns, for the last node of each dropout, the tensor that now stands in for it."""
    replacements: dict[ir.Value, ir.Value] = {}
    for node in graph.live_nodes():
        kept = _dropout_input(node)
        if kept is not None:
            replacements[node.outputs[0]] = replacements.get(kept, kept)
            graph.notes.append((name_of(node), "Dropout is removed: inference keeps every value."))
    graph.reroute(replacements)
    return {name_of(producer(old)): port_of(new) for old, new in replacements.items()}


def _dropout_input(node: ir.Node) -> ir.Value | None:
    """Every TensorFlow writes dropout as a rescaled input, masked by uniform noise."""
    if node.op_type == "Mul" and len(node.inputs) == 2:
        scaled, mask = inputs(node)
    elif node.op_type in ("Select", "SelectV2") and len(node.inputs) == 3:
        mask, scaled, _ = inputs(node)
    else:
        return None
    scaling, rate = producer(scaled), _rate_of(origin(mask))
    if rate is None or scaling.op_type not in ("Div", "RealDiv", "Mul") or len(scaling.inputs) != 2:
        return None
    left, right = inputs(scaling)
    if _is_scale(right, rate):
        return left
    if scaling.op_type == "Mul" and _is_scale(left, rate):
        return right
    return None


def _rate_of(mask: ir.Node) -> ir.Value | None:
    """A mask is floor(keep + noise) up to TensorFlow 1.13, and noise >= rate since."""
    if mask.op_type in ("Floor", "Cast") and mask.inputs:
        mask = origin(inputs(mask)[0])
    elif mask.op_type != "GreaterEqual":
        return None
    if mask.op_type not in ("Add", "AddV2", "GreaterEqual") or len(mask.inputs) != 2:
        return None
    left, right = inputs(mask)
    if _is_uniform_noise(origin(left)):
        return right
    if mask.op_type != "GreaterEqual" and _is_uniform_noise(origin(right)):
        return left
    return None


def _is_scale(factor: ir.Value, rate: ir.Value) -> bool:
    """Whether it is worked out from the rate and single numbers. Any other factor is part of the model."""
    arrays = map(constant_of, _terms(factor) - _terms(rate))
    return all(array is not None and array.size == 1 for array in arrays)


def _terms(result: ir.Value) -> set[ir.Value]:
    """The tensors from which plain arithmetic makes this one."""

    def operands(value: ir.Value) -> list[ir.Value]:
        return inputs(producer(value)) if producer(value).op_type in _ARITHMETIC else []

    return {value for value in reach([result], operands) if not operands(value)}


def _is_uniform_noise(node: ir.Node) -> bool:
    for step in (("Add", "AddV2"), ("Mul",)):  # noise * (high - low) + low
        if node.op_type in step and node.inputs:
            node = origin(inputs(node)[0])
    return "RandomUniform" in node.op_type
