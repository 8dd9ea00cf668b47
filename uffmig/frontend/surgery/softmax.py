"""Undo the reshapes that TensorFlow up to 1.10 put around every Softmax of rank above 2."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, constant_of, name_of, new_node, readers


def unwrap_softmaxes(graph: Graph) -> None:
    """The reshapes need a Slice of the shape, which the UFF parser lacks."""
    nodes = graph.live_nodes()
    if not any(node.op_type == "Softmax" for node in nodes):
        return
    users, outputs = readers(nodes), {value for _, value in graph.outputs}
    for outer in nodes:
        if (x := _wrapped_input(outer)) is None:
            continue
        result = inputs(outer)[0]
        if len(users[result]) == 1 and result not in outputs:
            producer(result).replace_input_with(0, x)
            graph.reroute({outer.outputs[0]: new_node(name_of(outer), "Identity", [result])})


def _wrapped_input(outer: ir.Node) -> ir.Value | None:
    """The x of reshape(softmax(reshape(x, [-1, shape(x)[rank - 1]])), shape(x))."""
    try:
        result, old_shape = _arguments(outer.outputs[0], "Reshape")
        (flat,) = _arguments(result, "Softmax")
        x, target = _arguments(flat, "Reshape")
        rows, columns, _ = _arguments(target, "ConcatV2")
        shape, begin, _ = _arguments(columns, "Slice")
        (last,) = _arguments(begin, "Pack")
        _, one = _arguments(last, "Sub")
    except ValueError:
        return None
    numbers = [array.ravel().tolist() for value in (rows, one) if (array := constant_of(value)) is not None]
    is_its_own = _arguments(shape, "Shape") == [x] == _arguments(old_shape, "Shape")
    return x if is_its_own and numbers == [[-1], [1]] else None


def _arguments(value: ir.Value, op: str) -> list[ir.Value]:
    return inputs(producer(value)) if producer(value).op_type == op else []
