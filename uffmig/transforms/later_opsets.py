"""Restate a model in a later opset, with ONNX's converter."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from uffmig.formats.onnx_native import in_opset
from uffmig.formats.onnx_outline import Outline

TRANSFORM = "coordinate_transformation_mode"


def restate(model: ir.Model, opset: int) -> None:
    """The weights are not copied. Raises ValueError or SerdeError, and changes nothing, if the converter cannot."""
    outline = Outline(model)
    graph = ir.serde.deserialize_graph(in_opset(outline.proto, opset).graph)
    for inner in (graph, *graph.subgraphs()):
        for value in inner.initializers.values():
            if isinstance(value.const_value, ir.ExternalTensor):
                value.const_value = outline.tensors[str(value.const_value.location)]
    for node in graph.all_nodes():
        for name, attr in node.attributes.items():
            if isinstance(attr.value, ir.ExternalTensor):
                node.attributes[name] = ir.AttrTensor(name, outline.tensors[str(attr.value.location)])
        # Older releases of the converter forget what a Resize meant before opset 11.
        if node.op_type == "Resize" and model.opset_imports.get("", 1) < 11:
            node.attributes.add(ir.AttrString(TRANSFORM, "asymmetric"))
            node.attributes.add(ir.AttrString("nearest_mode", "floor"))
    graph.opset_imports.update(model.opset_imports | {"": opset})
    model.graph = graph
    model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)]))
