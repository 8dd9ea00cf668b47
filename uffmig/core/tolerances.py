"""How far two results may differ, by precision."""

from __future__ import annotations

import onnx_ir as ir

# The largest difference allowed, as a fraction of the reference's largest magnitude. Finest first.
TOLERANCES = {
    "fp32": 2e-4,
    "tf32": 5e-3,  # rounds what it multiplies as FP16 does, but not what it stores: half as many roundings
    "fp16": 1e-2,  # 20 times its rounding error of 2^-11
    "int8": 8e-2,  # likewise 20 times its rounding error, which is half a step, or 1/254 of a tensor's range
}
_QUANTIZING = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul")


def coarsest(*precisions: str) -> str:
    return max(precisions, key=TOLERANCES.__getitem__)


def precision_of(model: ir.Model) -> str:
    """Weights that are only stored as float16, and cast up before use, round nothing."""
    nodes = list(model.graph.all_nodes())
    if any(node.op_type in _QUANTIZING for node in nodes):
        return "int8"
    for node in nodes:
        casts_down = node.op_type == "Cast" and node.attributes.get_int("to") == ir.DataType.FLOAT16
        reads_half = node.op_type != "Cast" and any(v and v.dtype == ir.DataType.FLOAT16 for v in node.inputs)
        if casts_down or reads_half:
            return "fp16"
    return "fp32"
