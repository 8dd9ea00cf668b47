"""Remove dropout that was frozen into a graph without a switch."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, name_of, origin, port_of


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
    scaling = producer(scaled)
    if scaling.op_type in ("Div", "RealDiv", "Mul") and scaling.inputs and _is_random_mask(origin(mask)):
        return inputs(scaling)[0]
    return None


def _is_random_mask(node: ir.Node) -> bool:
    """floor(keep + noise) up to TensorFlow 1.13, and noise >= rate since."""
    if node.op_type in ("Floor", "Cast") and node.inputs:
        node = origin(inputs(node)[0])
        if node.op_type in ("Add", "AddV2"):
            return any(_is_uniform_noise(origin(value)) for value in inputs(node))
    return node.op_type == "GreaterEqual" and any(_is_uniform_noise(origin(value)) for value in inputs(node)[:1])


def _is_uniform_noise(node: ir.Node) -> bool:
    for step in (("Add", "AddV2"), ("Mul",)):  # noise * (high - low) + low
        if node.op_type in step and node.inputs:
            node = origin(inputs(node)[0])
    return "RandomUniform" in node.op_type
