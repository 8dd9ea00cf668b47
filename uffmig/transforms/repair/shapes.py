"""Give every tensor of a model its type and shape, as far as ONNX's inference can."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from uffmig.core.isolation import CrashError, isolated
from uffmig.formats.onnx_graphs import inputs, subgraphs
from uffmig.formats.onnx_outline import Outline
from uffmig.transforms.repair.constants import Constants, sizes_of


def infer_shapes(model: ir.Model) -> None:
    """Unlike onnx-ir's pass, this takes linear time and copies no weights."""
    try:
        inferred = onnx.shape_inference.infer_shapes(Outline(model).encoded, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return  # TensorRT takes some models that ONNX does not; the types in the file must do
    pairs = [(model.graph, inferred.graph)]
    for graph, proto in pairs:  # grows while it is read
        known = {info.name: info.type for info in (*proto.value_info, *proto.input, *proto.output)}
        for value in graph.initializers.values():
            if value.const_value is not None and not value.is_graph_input():
                value.dtype, value.shape = value.const_value.dtype, ir.Shape(value.const_value.shape.numpy())
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
            found = known.get(value.name or "")
            if found is not None and found.tensor_type.elem_type:
                value.type = ir.TensorType(ir.DataType(found.tensor_type.elem_type))
                if found.tensor_type.HasField("shape"):
                    value.shape = _merged(value.shape, found.tensor_type.shape)
        for node, stored in zip(graph, proto.node, strict=True):
            pairs += [
                (node.attributes[attr.name].as_graph(), attr.g) for attr in stored.attribute if attr.HasField("g")
            ]


def refine_shapes(model: ir.Model, opset: int) -> bool:
    """Follow the sizes that are computed from other sizes, where ONNX's inference gives up. True if any was found."""
    try:
        shapes = isolated(lambda: _refined(model, opset))  # computed values can crash the inference of an op
    except CrashError:
        return False
    for value, shape in zip(_computed(model), shapes, strict=False):
        value.shape = shape
    return bool(shapes)


def _computed(model: ir.Model) -> list[ir.Value]:
    return [value for node in model.graph.all_nodes() for value in node.outputs]


def _refined(model: ir.Model, opset: int) -> list[ir.Shape | None]:
    """The shapes of all computed tensors, or nothing if none is better than before. It edits the model."""
    constants, is_better = Constants(opset), False
    for node in model.graph.all_nodes():
        given = inputs(node)
        is_plain = not node.domain and not subgraphs(node)
        if not is_plain or None not in map(sizes_of, node.outputs) or any(value.type is None for value in given):
            continue
        types = {value.name or "": ir.serde.serialize_value(value).type for value in given}
        known = {value.name or "": constants.of(value) for value in given}
        data = {name: onnx.numpy_helper.from_array(array) for name, array in known.items() if array is not None}
        try:
            schema = onnx.defs.get_schema(node.op_type, opset)
            inferred = onnx.shape_inference.infer_node_outputs(schema, ir.to_proto(node), types, data)
        except (onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            continue
        for value in node.outputs:
            found = inferred.get(value.name or "")
            if found is not None and found.tensor_type.HasField("shape"):
                before, value.shape = _fixed_count(value.shape), _merged(value.shape, found.tensor_type.shape)
                is_better |= _fixed_count(value.shape) > before
    return [value.shape for value in _computed(model)] if is_better else []


def _fixed_count(shape: ir.Shape | None) -> int:
    return -1 if shape is None else sum(isinstance(size, int) for size in shape)


def _merged(old: ir.Shape | None, new: onnx.TensorShapeProto) -> ir.Shape:
    """Where nothing new is known, a size keeps the value or the name that it had."""
    kept: Sequence[int | str | ir.SymbolicDim | None] = [dim.dim_param or None for dim in new.dim]
    if old is not None and len(old) == len(new.dim):
        kept = old.dims
    fixed = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in new.dim]
    return ir.Shape([size if size >= 0 else other for size, other in zip(fixed, kept, strict=True)])
