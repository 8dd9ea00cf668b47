"""Finish a list of ONNX nodes into a model: layout, types, dead code, and names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import onnx_ir as ir

from uffmig.core.collector import collector_paused
from uffmig.formats.onnx_graphs import inputs as inputs_of
from uffmig.lowering.batch_norms import fold_batch_norms
from uffmig.lowering.bodies import bodies_of
from uffmig.lowering.folding import IR_VERSION, OPSET
from uffmig.lowering.layout import sink_transposes
from uffmig.lowering.merges import absorb_concats, absorb_pad
from uffmig.lowering.whole_windows import flatten_whole_windows

_BYTE, _FLOAT = ir.DataType.UINT8, ir.DataType.FLOAT


@dataclass
class Parts:
    """What lowering made. It holds nothing of the source graph."""

    nodes: Sequence[ir.Node]
    inputs: Sequence[ir.Value]
    outputs: dict[str, ir.Value]
    domains: Sequence[str]  # besides ONNX's own

    def assembled(self) -> ir.Model:
        """Call this once: it spends the nodes."""
        model = assemble(self.nodes, self.inputs, self.outputs, "main")
        model.opset_imports.update(dict.fromkeys(self.domains, 1))
        return model


@collector_paused()
def assemble(nodes: Sequence[ir.Node], inputs: Sequence[ir.Value], outputs: dict[str, ir.Value], name: str) -> ir.Model:
    nodes, results = _widen_bytes(*_simplified(nodes, list(outputs.values())))

    bound = set(inputs)
    for index, (binding, value) in enumerate(zip(outputs, results, strict=True)):
        if value in bound or value.producer() is None:  # a binding needs a value of its own
            results[index] = ir.Value(shape=value.shape, type=value.type)
            nodes.append(ir.node("Identity", [value], outputs=[results[index]]))
        results[index].name = binding
        bound.add(results[index])

    every_node, body_inputs = list(nodes), []
    for node in every_node:  # grows while it is read
        for body in _opened_bodies(node):
            every_node += list(body)
            body_inputs += list(body.inputs)
    constants = list(dict.fromkeys(v for node in every_node for v in node.inputs if v and v.const_value is not None))
    inner = [value for node in every_node for value in node.outputs if value not in bound]
    _make_unique([*inputs, *results, *inner, *body_inputs, *constants])
    for node in every_node:
        node.name = node.outputs[0].name
    graph = ir.Graph(inputs, results, nodes=nodes, initializers=constants, opset_imports={"": OPSET}, name=name)
    return ir.Model(graph, ir_version=IR_VERSION, producer_name="uffmig")


def _simplified(nodes: Sequence[ir.Node], outputs: list[ir.Value]) -> tuple[list[ir.Node], list[ir.Value]]:
    nodes = [step for node in nodes for step in absorb_pad(node)]
    nodes, results = sink_transposes(_needed(nodes, outputs), outputs)
    nodes, results = fold_batch_norms(_needed(nodes, results), results)
    return flatten_whole_windows(absorb_concats(nodes, results)), results


def _opened_bodies(node: ir.Node) -> list[ir.Graph]:
    """Make subgraphs of a node's bodies, which then read the outer values themselves."""
    graphs = []
    for attribute, body in reversed(bodies_of(node).items()):
        own = len(node.inputs) - len(body.stand_ins)
        outer = dict(zip(body.stand_ins.values(), inputs_of(node)[-len(body.stand_ins) :], strict=False))
        node.resize_inputs(own)
        for value in (*body.inputs, *outer):
            if value.dtype == _BYTE:
                value.type = ir.TensorType(_FLOAT)
        copies = [ir.node("Identity", [value], outputs=[_like(value)]) for value in body.outputs]
        nodes, results = _simplified([*body.nodes, *copies], [copy.outputs[0] for copy in copies])
        nodes, _ = _widen_bytes(nodes, [])
        for reader in nodes:
            for index, given in enumerate(reader.inputs):
                if given in outer:
                    reader.replace_input_with(index, outer[given])
        graphs.append(ir.Graph(body.inputs, results, nodes=nodes, name=attribute))
        node.attributes[attribute] = ir.AttrGraph(attribute, graphs[-1])
    return graphs


def _like(value: ir.Value) -> ir.Value:
    return ir.Value(name=f"{value.name}/result", shape=value.shape, type=value.type)


def _needed(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> list[ir.Node]:
    wanted: set[ir.Value | None] = set(outputs)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _widen_bytes(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> tuple[list[ir.Node], list[ir.Value]]:
    """TensorRT has uint8 only at the bindings, cast from or to a float. Between them, bytes travel as float32."""
    result: list[ir.Node] = []
    widened: dict[ir.Value, ir.Value] = {}
    are_bytes = [value.dtype == _BYTE for value in outputs]

    def converted(value: ir.Value, dtype: ir.DataType) -> ir.Value:
        new = ir.Value(name=f"{value.name}/Cast", shape=value.shape, type=ir.TensorType(dtype))
        if value.const_value is not None:
            new.const_value = ir.Tensor(value.const_value.numpy().astype(dtype.numpy()))
        else:
            result.append(ir.node("Cast", [value], {"to": int(dtype)}, outputs=[new]))
        return new

    for node in nodes:
        target = node.attributes.get_int("to") if node.op_type == "Cast" else None
        for index, value in enumerate(node.inputs):
            if value is not None and value.dtype == _BYTE and target != _FLOAT:
                if value not in widened:
                    widened[value] = converted(value, _FLOAT)
                node.replace_input_with(index, widened[value])
        if target == _BYTE:
            node.replace_input_with(0, converted(inputs_of(node)[0], ir.DataType.INT32))  # drops the fraction
            node.attributes["to"] = ir.AttrInt64("to", int(_FLOAT))
        for value in node.outputs:
            if value.dtype == _BYTE:
                value.type = ir.TensorType(_FLOAT)
        result.append(node)
    pairs = zip(outputs, are_bytes, strict=True)
    return result, [converted(value, _BYTE) if is_byte and value.producer() else value for value, is_byte in pairs]


def _make_unique(values: Sequence[ir.Value]) -> None:
    """The first value to claim a name keeps it."""
    taken = {value.name for value in values}
    repeats: dict[str | None, int] = {}
    for value in values:
        wanted = value.name
        if wanted not in repeats:
            repeats[wanted] = 0
            continue
        while value.name in taken:
            repeats[wanted] += 1
            value.name = f"{wanted}__{repeats[wanted]}"
        taken.add(value.name)
