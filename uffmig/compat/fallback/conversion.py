"""Have tf2onnx convert a GraphDef, and give the result our bindings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass, ShapeInferencePass

from uffmig.core.limits import TF2ONNX_SECONDS, TF2ONNX_SECONDS_PER_BYTE, TF2ONNX_SECONDS_PER_NODE
from uffmig.formats.onnx_model import every_node, plugin_nodes
from uffmig.formats.onnx_native import invalidity
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.lowering.folding import OPSET
from uffmig.runtimes.base import RunError
from uffmig.runtimes.tf_process import worked
from uffmig.transforms.repair.shapes import infer_shapes
from uffmig.transforms.repair.trip_counts import state_trip_counts


def convert_graphdef(proto: pb.GraphDef, inputs: Sequence[str], outputs: Mapping[str, str]) -> ir.Model:
    """`inputs` are placeholders, and `outputs` maps bindings to tensors. Raises RunError with tf2onnx's reason."""
    fetched = list(dict.fromkeys(outputs.values()))
    job = {"task": "convert", "inputs": [f"{name}:0" for name in inputs], "outputs": fetched, "opset": OPSET}
    count = len(proto.node) + sum(len(function.node_def) for function in proto.library.function)
    seconds = TF2ONNX_SECONDS + TF2ONNX_SECONDS_PER_NODE * count + TF2ONNX_SECONDS_PER_BYTE * proto.ByteSize()
    with worked(job, proto, seconds=seconds) as done:
        model = ir.from_proto(onnx.load(done / "model.onnx"))
    for node in plugin_nodes(model):
        if (node.domain, node.op_type) == ("com.microsoft", "Range"):  # from before ONNX had the same op
            node.domain, node.version = "", None
    left = sorted({node.op_type for node in plugin_nodes(model)})
    if left:
        raise RunError(f"it has no ONNX form for {', '.join(left)}")
    NameFixPass()(model)  # a loop's body may repeat a name from around it
    fault = invalidity(ir.to_proto(model).SerializeToString())
    if fault:  # an op that it left alone may share its name with one of ONNX's
        raise RunError(f"its result is no valid ONNX: {' '.join(fault.split())[:400]}")
    for domain in model.opset_imports.keys() - {"", *(node.domain for node in every_node(model))}:
        del model.opset_imports[domain]
    _name_bindings(model, inputs, outputs)
    RemoveUnusedNodesPass()(model)
    infer_shapes(model)
    state_trip_counts(model)
    RemoveUnusedNodesPass()(model)
    _name_sizes(model)
    return model


def _name_sizes(model: ir.Model) -> None:
    """tf2onnx numbers every free size. Ours are `batch`, as far as ONNX's inference can follow it, or nameless."""
    graph = model.graph
    for value in (*graph.inputs, *(value for node in graph.all_nodes() for value in node.outputs)):
        _forget_numbered_sizes(value)
    for value in graph.inputs:
        if value.shape and not isinstance(value.shape[0], int):
            value.shape = ir.Shape(["batch", *value.shape[1:]])
    ShapeInferencePass(strict_mode=False)(model)
    for value in (*graph.inputs, *graph.outputs):
        _forget_numbered_sizes(value)


def _forget_numbered_sizes(value: ir.Value) -> None:
    if value.shape is not None:
        value.shape = ir.Shape([None if str(size).startswith("unk__") else size for size in value.shape])


def _name_bindings(model: ir.Model, inputs: Sequence[str], outputs: Mapping[str, str]) -> None:
    """Inner tensors all end in `:N`, so only the rare binding that does too can clash with one."""
    graph = model.graph
    given = {value.name: value for value in graph.inputs}
    unused = [name for name in inputs if f"{name}:0" not in given]
    if unused:
        raise RunError(f"it dropped the input {unused[0]}")
    graph.inputs[:] = [given[f"{name}:0"] for name in inputs]
    results = {value.name: value for value in graph.outputs}
    bound: dict[ir.Value, str] = dict(zip(graph.inputs, inputs, strict=True))
    for name, tensor in outputs.items():
        value = results[tensor]
        if value in bound or value.producer() is None:  # a binding needs a value of its own
            copy = ir.Value(name=name, shape=value.shape, type=value.type)
            graph.append(ir.node("Identity", [value], outputs=[copy]))
            value = copy
        bound[value] = name
    graph.outputs[:] = list(bound)[len(inputs) :]
    for value in (value for node in graph for value in node.outputs if value.name in outputs):
        value.name = f"{value.name}/inner"
    for value, name in bound.items():
        value.name = name
