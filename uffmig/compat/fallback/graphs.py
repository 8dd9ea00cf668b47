"""Write the source graph, after the surgery that keeps TensorFlow's ops, as a GraphDef for tf2onnx."""

from __future__ import annotations

from collections.abc import Sequence

import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.graph import Graph, after, as_source, attr, name_of, port_of, spec_of, through_stand_ins
from uffmig.frontend.maps.dtypes import make_tensor_proto, shape_proto
from uffmig.frontend.reading.graphdef import type_code
from uffmig.frontend.surgery.cuts import UNCUT
from uffmig.frontend.surgery.inputs import Input

# Control edges from these place a constant in a loop or a branch. The others only lead to asserts.
_PIVOTS = ("Identity", "Merge", "NoOp")
_SHAPES = "_output_shapes"  # tf2onnx needs at least the ranks inside a loop


def as_graphdef(graph: Graph, bound: Sequence[Input], source: pb.GraphDef) -> tuple[pb.GraphDef, list[str]]:
    """The GraphDef, and the tensors that are its outputs. `source` is what `graph` was read from."""
    stored, fed = _stored_nodes(source), {producer(entry.value): entry for entry in bound}
    adapters = {producer(entry.adapted): entry for entry in bound if entry.adapted is not None}

    def tensor(value: ir.Value) -> str:
        return "{}:{}".format(*port_of(through_stand_ins(value)))

    for node in graph.live_nodes(controls=True):
        as_source(node).controls = [control for control in after(node) if control.op_type in _PIVOTS]
    keeps_sizes = all(map(_is_as_declared, bound)) and not any(spec_of(n).replaced for n in graph.nodes.values())
    result = pb.GraphDef(versions=source.versions, library=source.library)
    for node in graph.live_nodes(controls=True):
        if node.op_type == "IdentityN":
            continue
        written = result.node.add(name=name_of(node), op=node.op_type)
        if node in fed:
            entry = fed[node]
            written.op = "Placeholder"
            written.attr["dtype"].type = pb.DT_STRING if entry.dtype == object else type_code(entry.dtype)
            written.attr["shape"].shape.CopyFrom(shape_proto(entry.shape or ()))
            continue
        # TensorFlow's constant folding takes `name:0` in a control edge for the name of a node.
        data = [tensor(value).removesuffix(":0") for value in inputs(node)]
        written.input[:] = [*data, *(f"^{name_of(control)}" for control in after(node))]
        if node in adapters:
            written.attr["T"].type = type_code(adapters[node].dtype)
        elif node.op_type == "Const" and not spec_of(node).stored_attrs and not spec_of(node).refusal:
            constant = make_tensor_proto(attr(node, "value"))
            written.attr["dtype"].type = constant.dtype
            written.attr["value"].tensor.CopyFrom(constant)
        else:
            for name, value in stored[written.name.removesuffix(UNCUT), written.op].attr.items():
                if name == _SHAPES or not name.startswith("_"):  # other hints may name nodes that are gone
                    written.attr[name].CopyFrom(value)
            if _SHAPES in written.attr and not keeps_sizes:
                _forget_sizes(written.attr[_SHAPES])
    return result, [tensor(value) for _, value in graph.outputs]


def _is_as_declared(entry: Input) -> bool:
    """Whether the sizes that the file records for inner tensors still hold."""
    if entry.declared is None or entry.shape is None:
        return not spec_of(producer(entry.value)).stands_for
    shape = tuple(entry.shape[axis] for axis in entry.permutation or range(len(entry.shape)))
    if entry.item_shape is not None:
        shape = (shape[0], *entry.item_shape)
    pairs = zip(entry.declared, shape, strict=False)
    return len(shape) == len(entry.declared) and all(declared in (-1, size) for declared, size in pairs)


def _forget_sizes(shapes: pb.AttrValue) -> None:
    for shape in shapes.list.shape:
        for dim in shape.dim:
            dim.size = -1


def _stored_nodes(source: pb.GraphDef) -> dict[tuple[str, str], pb.NodeDef]:
    """By name and op, with those that a plugin map collapsed."""
    nodes = list(source.node)
    for node in nodes:
        replaced = Replaced.load(node)
        if replaced:
            nodes += replaced.nodes
    return {(node.name, node.op): node for node in reversed(nodes)}
