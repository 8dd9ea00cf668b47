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

_CHANNELS = 8  # in each part
_MOST_PARTS = 32  # of one op, which bounds the build time
_SLICE_TAKES_INPUTS = 10  # the opset


def write_with_short_sums(source: Path, destination: Path) -> None:
    try:
        model = ir.external_data.load_to_model(ir.load(source, format="protobuf"))
    except (DecodeError, OSError, ValueError, ir.serde.SerdeError) as error:
        raise InputError(f"Cannot read {source} or its external data ({error}). Copy it again.") from error
    for node in list(model.graph) if model.opset_imports.get("", 0) >= _SLICE_TAKES_INPUTS else []:
        if node.op_type in ("Conv", "MatMul") and not node.domain and node.attributes.get_int("group", 1) == 1:
            _split(model.graph, node)
    ir.save(model, destination, format="protobuf")


def _split(graph: ir.Graph, node: ir.Node) -> None:
    data, weights, *bias = node.inputs
    if weights is None or weights.const_value is None or (array := weights.const_value.numpy()).ndim < 2:
        return
    data_axis, weight_axis = (1, 1) if node.op_type == "Conv" else (-1, -2)
    length, result = array.shape[weight_axis], node.outputs[0]
    step = max(_CHANNELS, math.ceil(length / _MOST_PARTS))
    if length <= step:
        return

    def constant(values: Array) -> ir.Value:
        name = f"{result.name}/short_sum_{len(graph.initializers)}"
        graph.register_initializer(value := ir.val(name, const_value=ir.tensor(values, name=name)))
        return value

    parts = []
    for start in range(0, length, step):
        end = min(start + step, length)
        cut = ir.node("Slice", [data, *(constant(np.array([bound], np.int64)) for bound in (start, end, data_axis))])
        own = constant(array.take(range(start, end), weight_axis))
        parts.append(ir.node(node.op_type, [cut.outputs[0], own, *(bias if not start else ())], node.attributes))
        graph.insert_before(node, [cut, parts[-1]])
    total = ir.node("Sum", [part.outputs[0] for part in parts])
    ir.convenience.replace_nodes_and_values(graph, node, [node], [total], [result], total.outputs)
