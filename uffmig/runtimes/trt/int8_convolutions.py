"""TensorRT-RTX 1.6 builds no convolution whose data and weights both come from INT8."""

from __future__ import annotations

import mmap
from pathlib import Path

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.formats.onnx_editor import Editor
from uffmig.formats.onnx_graphs import array_of, inputs, op_of


def round_convolution_weights(model: ir.Model) -> list[ir.Node]:
    """Replace the Q/DQ pair on each convolution's weights by its result, and return those convolutions."""
    editor, changed = Editor(model), []
    for node in list(model.graph):
        if op_of(node) not in ("Conv", "ConvTranspose"):
            continue
        pair = inputs(node)[1]
        rounded = _dequantized(pair)
        if rounded is not None:
            node.replace_input_with(1, editor.constant(f"{pair.name}/rounded", rounded))
            changed.append(node)
    editor.drop_replaced_weights()
    return changed


def write_without_int8_convolutions(source: Path, destination: Path) -> bool:
    """For building a file that was written for TensorRT itself. Writes nothing if there is nothing to change."""
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b"DequantizeLinear") < 0:
            return False
    model = ir.load(source, format="protobuf")
    changed = bool(round_convolution_weights(model))
    if changed:
        ir.save(ir.external_data.load_to_model(model), destination, format="protobuf")
    return changed


def _dequantized(value: ir.Value) -> Array | None:
    """What a symmetric INT8 pair makes of a constant."""
    up = value.producer()
    if up is None or op_of(up) != "DequantizeLinear":
        return None
    down = inputs(up)[0].producer()
    if down is None or op_of(down) != "QuantizeLinear" or down.inputs[1:] != up.inputs[1:]:
        return None
    weights, scale, zero = map(array_of, (*down.inputs, None)[:3])
    if weights is None or scale is None or zero is None or zero.dtype != np.int8 or zero.any() or scale.ndim > 1:
        return None
    shape = [1] * weights.ndim
    shape[down.attributes.get_int("axis", 1)] = -1
    step = scale.reshape(shape)
    return np.asarray(np.rint(weights / step).clip(-128, 127) * step)
