"""The flags that make trtexec keep the precision that an ONNX file states. From TensorRT 11 on it needs none."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from uffmig.formats.onnx_editor import infer_types
from uffmig.formats.onnx_graphs import FLOAT, HALF, live_values, op_of, operands

NAMES_LAYERS = (8, 4)  # the first trtexec with --layerPrecisions
_PAIR = ("QuantizeLinear", "DequantizeLinear")


@dataclass(frozen=True)
class StatedPrecision:
    has_fp16: bool = False
    has_int8: bool = False
    fp32_layers: tuple[str, ...] = ()  # beside FP16 ones; --fp16 alone lets the builder narrow them too

    def flags(self) -> list[str]:
        flags = []
        if self.has_fp16:
            flags.append("--fp16")
        if self.has_int8:
            flags.append("--int8")
        if self.fp32_layers:
            listed = ",".join(f"{name}:fp32" for name in self.fp32_layers)
            flags += ["--precisionConstraints=obey", f"--layerPrecisions={listed}"]
        return flags


def stated_precision(path: Path) -> StatedPrecision:
    model = ir.load(path, format="protobuf")
    infer_types(model)
    nodes = list(model.graph.all_nodes())
    has_fp16 = any(value.dtype == HALF for node in nodes for value in node.outputs)
    has_int8 = any(op_of(node) == "DequantizeLinear" for node in nodes)
    if not has_fp16:
        return StatedPrecision(has_int8=has_int8)
    live = live_values(model.graph)
    names = []
    for node in nodes:
        is_constant = node.graph is model.graph and live.isdisjoint(operands(node))
        if not is_constant and _computes_in_fp32(node):
            names.append(node.name or f"node_of_{node.outputs[0].name}")  # as the parser names its layer
    return StatedPrecision(True, has_int8, tuple(dict.fromkeys(names)))


def _computes_in_fp32(node: ir.Node) -> bool:
    inputs = [value for value in node.inputs if value is not None]
    if op_of(node) in ("Shape", "Size", *_PAIR) or any(op_of(value.producer()) in _PAIR for value in inputs):
        return False
    if any(value.dtype == HALF for value in (*inputs, *node.outputs)):
        return False
    return bool(inputs) and inputs[0].dtype == FLOAT
