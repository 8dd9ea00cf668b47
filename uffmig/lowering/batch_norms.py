"""Fold an inference batch norm, fused or spelled out, into the convolution in front of it.

TensorRT-RTX does not do so itself: it compiles a kernel for each such layer, and copies the results into a Concat.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array, is_broadcast
from uffmig.formats.onnx_graphs import inputs, op_of
from uffmig.lowering.tensor import constant_value

Step = tuple[Array, Array]  # y = x * first + second, for each channel
_LARGEST = 3e38  # a product that float32 still holds


def fold_batch_norms(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> tuple[list[ir.Node], list[ir.Value]]:
    """The convolution's result takes the name of the run's last tensor, so no name changes its meaning."""
    reads = Counter([*outputs, *(value for node in nodes for value in node.inputs)])
    only_reader = {value: node for node in nodes for value in node.inputs if reads[value] == 1}
    folded: set[ir.Node] = set()
    stand_ins: dict[ir.Value, ir.Value] = {}
    for conv in nodes:
        weights = _weights(conv)
        if weights is None:
            continue
        (kernel, shift), scale, run, last = weights, np.ones(1), [], conv.outputs[0]
        with np.errstate(all="ignore"):
            while last in only_reader:
                node = only_reader[last]
                step = _step(node, last)
                if step is None:
                    break
                scale, shift, last = scale * step[0], shift * step[0] + step[1], node.outputs[0]
                run.append(node)
        # TensorRT fuses a plain bias by itself. Past these bounds, float16 might no longer hold the weights.
        if (scale == 1).all() or not (abs(scale).max() < 2**10 and abs(shift).max() < 2**15):
            continue
        if float(max(kernel.max(), -kernel.min())) * abs(scale).max() > _LARGEST:
            continue
        factors = scale.astype(np.float32).reshape(-1, *[1] * (kernel.ndim - 1))
        _rewrite(conv, last.name, _product(kernel, factors), shift)
        stand_ins[last] = conv.outputs[0]
        last.replace_all_uses_with(conv.outputs[0])
        folded.update(run)
    return [node for node in nodes if node not in folded], [stand_ins.get(value, value) for value in outputs]


def _floats(value: ir.Value) -> Array | None:
    tensor = value.const_value
    return tensor.numpy() if tensor is not None and tensor.dtype == ir.DataType.FLOAT else None


def _weights(conv: ir.Node) -> tuple[Array, Array] | None:
    if op_of(conv) != "Conv":
        return None
    kernel, *stated = map(_floats, inputs(conv)[1:])
    if kernel is None or not kernel.size or is_broadcast(kernel):
        return None
    bias = stated[0] if stated else np.zeros(len(kernel))
    return None if bias is None else (kernel, bias.astype(np.float64))


def _step(node: ir.Node, x: ir.Value) -> Step | None:
    if op_of(node) not in ("Add", "BatchNormalization", "Mul", "Sub") or x.shape is None:
        return None
    others = [array for array in map(_floats, inputs(node)) if array is not None]
    if len(others) != len(node.inputs) - 1 or node.outputs[0].shape != x.shape:
        return None
    if node.op_type == "BatchNormalization":
        gamma, beta, mean, variance = (array.astype(np.float64) for array in others)
        factor = gamma / np.sqrt(variance + np.float32(node.attributes.get_float("epsilon", 1e-5)))
        return factor, beta - mean * factor
    (array,), rank = others, len(x.shape)
    if array.size != ((1,) * rank + array.shape)[1 - rank] or (node.op_type == "Sub" and node.inputs[0] is not x):
        return None
    if node.op_type == "Mul":
        return array.ravel(), np.zeros(1)
    return np.ones(1), array.ravel() if node.op_type == "Add" else -array.ravel()


def _product(kernel: Array, factors: Array) -> ir.LazyTensor:
    """Computed whenever it is read, since keeping it would hold all of a network's weights twice."""
    return ir.LazyTensor(lambda: ir.Tensor(kernel * factors), ir.DataType.FLOAT, ir.Shape(kernel.shape))


def _rewrite(conv: ir.Node, name: str | None, kernel: ir.LazyTensor, bias: Array) -> None:
    weights = ir.Value(name=f"{name}/weights", shape=kernel.shape, type=ir.TensorType(kernel.dtype), const_value=kernel)
    conv.outputs[0].name = name
    conv.resize_inputs(3)
    conv.replace_input_with(1, weights)
    conv.replace_input_with(2, constant_value(bias.astype(np.float32), f"{name}/bias"))
