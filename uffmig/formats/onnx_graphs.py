"""Small questions about ONNX models, which several stages ask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import onnx
import onnx_ir as ir

from uffmig.core.errors import InputError, suggest
from uffmig.core.results import Binding
from uffmig.core.tensors import Array

FLOAT, HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16
Bindings = tuple[tuple[Binding, ...], tuple[Binding, ...]]


def bindings_of(model: ir.Model) -> Bindings:
    """The inputs, without those that an initializer fills, and the outputs."""
    graph = model.graph
    inputs = [value for value in graph.inputs if value.name not in graph.initializers]
    return tuple(map(_binding, inputs)), tuple(map(_binding, graph.outputs))


def _binding(value: ir.Value) -> Binding:
    dtype = shape = None
    if value.dtype:  # which UNDEFINED is not
        dtype = value.dtype.numpy().name
    if value.shape is not None:
        shape = tuple(size if isinstance(size, int) else size.value or "?" for size in value.shape)
    return Binding(name=value.name or "", dtype=dtype, shape=shape)


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    attributes = node.attributes.data.values()  # a UserDict's own view is slow
    return [attr.as_graph() for attr in attributes if attr.type == ir.AttributeType.GRAPH]


def is_plugin(model: ir.Model, node: ir.Node) -> bool:
    """Neither ONNX nor the model itself defines its op."""
    return not onnx.defs.has(node.op_type, node.domain) and node.op_identifier() not in model.functions


def fix_input_sizes(model: ir.Model, shapes: Mapping[str, Sequence[int]], source: Path) -> None:
    """Apply `--shape` to the sizes that the model leaves free."""
    by_name = {value.name or "": value for value in model.graph.inputs if not value.is_initializer()}
    for name, shape in shapes.items():
        if name not in by_name:
            raise InputError(f"{source} has no input {name}, which --shape names.{suggest(name, by_name)}")
        stated = by_name[name].shape
        declared = list(ir.Shape([None] * len(shape)) if stated is None else stated)
        fits = len(declared) == len(shape) and all(
            new in (old, -1) if isinstance(old, int) else new == -1 or 0 < new < 2**31
            for old, new in zip(declared, shape, strict=True)
        )
        if not fits:
            raise InputError(
                f"{source}: --shape gives {name} the shape {list(shape)}, which does not fit {by_name[name].shape}."
            )
        by_name[name].shape = ir.Shape([old if new == -1 else new for old, new in zip(declared, shape, strict=True)])


def inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None]


def producer(value: ir.Value) -> ir.Node:
    node = value.producer()
    assert node is not None  # inputs and constants are nodes too
    return node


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


def moving_values(given: Iterable[ir.Value], nodes: Iterable[ir.Node]) -> dict[ir.Value, None]:
    """The inputs and all that their values reach, in order. A Loop or an If reads what its bodies do."""
    moving = dict.fromkeys(value for value in given if not value.is_initializer())
    for node in nodes:
        if node.op_type not in ("Shape", "Size") and any(value in moving for value in operands(node)):
            moving |= dict.fromkeys(node.outputs)
    return moving


def constant_outputs(graph: ir.Graph) -> set[str]:
    moving = moving_values(graph.inputs, graph)
    return {value.name or "" for value in graph.outputs if value not in moving}
