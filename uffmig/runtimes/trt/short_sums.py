"""Split each long sum of products into short ones, to round less.

On a GPU's tensor cores the rounding error of a float32 sum grows in step with its length. A network
that subtracts nearly equal values can amplify it past the tolerance. Partial results that are added
by plain `Sum` nodes do not have that error.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx_ir as ir
from google.protobuf.message import DecodeError

from uffmig.core.errors import InputError
from uffmig.core.tensors import Array
from uffmig.formats.onnx_editor import Editor, Replacement
from uffmig.formats.onnx_graphs import op_of

_CHANNELS = 8  # in each part
_MOST_PARTS = 32  # of one op, which bounds the build time
_SLICE_TAKES_INPUTS = 10  # the opset


def write_with_short_sums(source: Path, destination: Path) -> None:
    try:
        model = ir.external_data.load_to_model(ir.load(source, format="protobuf"))
    except (DecodeError, OSError, ValueError, ir.serde.SerdeError) as error:
        raise InputError(f"Cannot read {source} or its external data ({error}). Copy it again.") from error
    editor = Editor(model)
    if editor.opset >= _SLICE_TAKES_INPUTS:
        for node in list(model.graph):
            if op_of(node) in ("Conv", "MatMul") and node.attributes.get_int("group", 1) == 1:
                _split(editor, node)
    ir.save(model, destination, format="protobuf")


def _split(editor: Editor, node: ir.Node) -> None:
    data, weights, *bias = node.inputs
    if weights is None or weights.const_value is None or len(weights.const_value.shape) < 2:
        return
    array = weights.const_value.numpy()
    data_axis, weight_axis = (1, 1) if node.op_type == "Conv" else (-1, -2)
    length = array.shape[weight_axis]
    step = max(_CHANNELS, math.ceil(length / _MOST_PARTS))
    if length <= step:
        return

    writer, parts = Replacement(editor, node), list[ir.Value]()

    def constant(values: Array) -> ir.Value:
        return editor.constant(f"{writer.origin}/short_sum", values)

    for start in range(0, length, step):
        end = min(start + step, length)
        cut = writer.op("Slice", data, *(constant(np.array([bound], np.int64)) for bound in (start, end, data_axis)))
        parts += writer.again(cut, constant(array.take(range(start, end), weight_axis)), *bias)
        bias = []  # only the first part adds it
    writer.replace(writer.op("Sum", *parts))
