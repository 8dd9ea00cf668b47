"""Give every tensor of a model its type and shape, as far as ONNX's inference can."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from uffmig.writing.onnx_outline import Outline


def infer_shapes(model: ir.Model) -> None:
    """Unlike onnx-ir's pass, this takes linear time and copies no weights."""
    try:
        inferred = onnx.shape_inference.infer_shapes(Outline(model).proto, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return  # TensorRT takes some models that ONNX does not; the types in the file must do
    pairs = [(model.graph, inferred.graph)]
    for graph, proto in pairs:  # grows while it is read
        known = {info.name: info.type for info in (*proto.value_info, *proto.input, *proto.output)}
        for value in graph.initializers.values():
            if value.const_value is not None and not value.is_graph_input():
                value.dtype, value.shape = value.const_value.dtype, ir.Shape(value.const_value.shape.numpy())
        for value in (*graph.inputs, *(value for node in graph for value in node.outputs)):
            if (found := known.get(value.name or "")) is not None and found.tensor_type.elem_type:
                value.type = ir.TensorType(ir.DataType(found.tensor_type.elem_type))
                if found.tensor_type.HasField("shape"):
                    value.shape = _merged(value.shape, found.tensor_type.shape)
        for node, stored in zip(graph, proto.node, strict=True):
            pairs += [
                (node.attributes[attr.name].as_graph(), attr.g) for attr in stored.attribute if attr.HasField("g")
            ]


def _merged(old: ir.Shape | None, new: onnx.TensorShapeProto) -> ir.Shape:
    """A free size keeps the name that it had, or its lack of one."""
    names = list(old) if old is not None and len(old) == len(new.dim) else [dim.dim_param or None for dim in new.dim]
    return ir.Shape(
        [
            dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _free(name)
            for dim, name in zip(new.dim, names, strict=True)
        ]
    )


def _free(size: int | str | ir.SymbolicDim | None) -> str | ir.SymbolicDim | None:
    return None if isinstance(size, int) else size
