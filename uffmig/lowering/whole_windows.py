"""Write a convolution whose one window covers its whole input as a 1x1 convolution of the flattened input.

TensorRT-RTX 1.6 can get the former wrong for every item but the first, if a context's first run had batch 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import inputs
from uffmig.lowering.tensor import constant_value


def flatten_whole_windows(nodes: Sequence[ir.Node]) -> list[ir.Node]:
    steps = []
    for node in nodes:
        kernel = _kernel_over_the_input(node)
        steps += [node] if kernel is None else _flattened(node, kernel)
    return steps


def _kernel_over_the_input(node: ir.Node) -> Array | None:
    """For such a convolution, the weights that meet the input and not its padding."""
    if node.domain or node.op_type != "Conv" or "auto_pad" in node.attributes:
        return None
    (data, weights), result = inputs(node)[:2], node.outputs[0]
    if data.shape is None or result.shape is None or weights.const_value is None or data.shape[0] == 1:
        return None
    sizes = [size for size in data.shape[1:] if isinstance(size, int)]
    is_dense = set(node.attributes.get_ints("dilations") or ()) <= {1}
    if len(sizes) < len(data.shape) - 1 or set(result.shape[2:]) != {1} or not is_dense:
        return None
    kernel = weights.const_value.numpy()
    starts = [0, *(node.attributes.get_ints("pads") or [0] * kernel.ndim)]
    part = kernel[(slice(None), *(slice(start, start + size) for start, size in zip(starts, sizes, strict=False)))]
    # The channels take part, which rules out groups.
    return part if list(part.shape[1:]) == sizes and math.prod(kernel.shape[2:]) > 1 else None


def _flattened(conv: ir.Node, kernel: Array) -> list[ir.Node]:
    data, weights = inputs(conv)[:2]
    assert data.shape is not None
    ones = [1] * (kernel.ndim - 2)
    item = [kernel[0].size, *ones]
    flat = ir.Value(name=f"{data.name}/Reshape", shape=ir.Shape([data.shape[0], *item]), type=data.type)
    conv.replace_input_with(0, flat)
    conv.replace_input_with(1, constant_value(kernel.reshape(-1, *item), weights.name))
    conv.attributes.pop("pads", None)
    for name in ("kernel_shape", "strides", "dilations"):
        conv.attributes[name] = ir.AttrInt64s(name, ones)
    target = constant_value(np.array([0, *item], np.int64), f"{flat.name}/shape")
    return [ir.node("Reshape", [data, target], outputs=[flat]), conv]
