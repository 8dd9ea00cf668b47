"""Write a convolution whose window is its whole input as a 1x1 convolution of the flattened input.

TensorRT-RTX 1.6 can get the former wrong for every item but the first, if a context's first run had batch 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.graph import inputs
from uffmig.lowering.layout import constant_value


def flatten_whole_windows(nodes: Sequence[ir.Node]) -> list[ir.Node]:
    return [step for node in nodes for step in (_flattened(node) if _is_whole_window(node) else [node])]


def _is_whole_window(node: ir.Node) -> bool:
    if node.domain or node.op_type != "Conv" or "auto_pad" in node.attributes:
        return False
    data, weights = inputs(node)[:2]
    if data.shape is None or weights.const_value is None or data.shape[0] == 1:
        return False
    window = list(weights.const_value.numpy().shape[1:])  # with the channels, which rules out groups
    is_padded = any(node.attributes.get_ints("pads") or ())
    return list(data.shape)[1:] == window and math.prod(window[1:]) > 1 and not is_padded


def _flattened(conv: ir.Node) -> list[ir.Node]:
    data, weights = inputs(conv)[:2]
    assert data.shape is not None and weights.const_value is not None
    kernel = weights.const_value.numpy()
    ones = [1] * (kernel.ndim - 2)
    item = [kernel[0].size, *ones]
    flat = ir.Value(name=f"{data.name}/Reshape", shape=ir.Shape([data.shape[0], *item]), type=data.type)
    conv.replace_input_with(0, flat)
    conv.replace_input_with(1, constant_value(kernel.reshape(-1, *item), weights.name))
    for name in ("kernel_shape", "strides", "dilations"):
        conv.attributes[name] = ir.AttrInt64s(name, ones)
    target = constant_value(np.array([0, *item], np.int64), f"{flat.name}/shape")
    return [ir.node("Reshape", [data, target], outputs=[flat]), conv]
