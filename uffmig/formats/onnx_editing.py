"""What changes of precision ask of an ONNX graph, and do to it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import subgraphs

FLOAT, HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


def infer_types(model: ir.Model) -> None:
    if any(value.dtype is None for node in model.graph for value in node.outputs):
        ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)


def op_of(node: ir.Node | None) -> str:
    """Empty for a plugin, which may share an op's name."""
    return node.op_type if node is not None and not node.domain else ""


def array_of(value: ir.Value | None) -> Array | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def operands(node: ir.Node) -> list[ir.Value]:
    """Its inputs, and whatever its branches or its loop body read."""
    nodes = [node, *(inner for graph in subgraphs(node) for inner in graph.all_nodes())]
    return [value for reader in nodes for value in reader.inputs if value is not None]


def uses_of(value: ir.Value) -> list[tuple[ir.Node, int]]:
    """`Value.uses` also counts the nodes that lowering made and then left out."""
    return [(node, index) for node, index in value.uses() if node.graph is not None]


def live_values(graph: ir.Graph) -> set[ir.Value]:
    """The tensors that depend on an input."""
    live = {value for value in graph.inputs if not value.is_initializer()}
    for node in graph:
        if not live.isdisjoint(operands(node)):
            live.update(node.outputs)
    return live


def names_of(nodes: Iterable[ir.Node]) -> tuple[str, ...]:
    return tuple(node.outputs[0].name or node.op_type for node in nodes)


class Editor:
    """Adds tensors under names that nothing else has."""

    def __init__(self, model: ir.Model) -> None:
        model.ir_version = max(model.ir_version, 4)  # before it, each constant had to be an input too
        self.graph = model.graph
        graphs = list(model.graphs())
        self._taken = {name for graph in graphs for name in graph.initializers}
        self._taken |= {value.name or "" for graph in graphs for value in graph.inputs}
        self._taken |= {value.name or "" for node in self.graph.all_nodes() for value in node.outputs}
        self._taken |= {node.name or "" for node in self.graph}

    def fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def constant(self, name: str, array: Array) -> ir.Value:
        tensor = ir.Tensor(array, name=self.fresh(name))
        value = ir.Value(name=tensor.name, shape=tensor.shape, type=ir.TensorType(tensor.dtype), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def node(self, op: str, inputs: Sequence[ir.Value], suffix: str, dtype: ir.DataType, **attrs: Any) -> ir.Node:
        """A node, not yet in the graph, whose result has the shape of its first input."""
        name = self.fresh(f"{inputs[0].name}/{suffix}")
        result = ir.Value(name=name, shape=inputs[0].shape, type=ir.TensorType(dtype))
        return ir.node(op, inputs, attrs, outputs=[result], name=name)

    def drop_unread_constants(self) -> None:
        def is_unread(value: ir.Value) -> bool:
            return not uses_of(value) and not value.is_graph_output()

        self.graph.remove([node for node in self.graph if op_of(node) == "Constant" and is_unread(node.outputs[0])])
        unread = {value for value in self.graph.initializers.values() if is_unread(value)}
        self.graph.inputs[:] = [value for value in self.graph.inputs if value not in unread]
        for value in unread:
            del self.graph.initializers[value.name or ""]
