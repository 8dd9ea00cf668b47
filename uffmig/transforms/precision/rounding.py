"""Try FP16's rounding on the CPU.

ONNX Runtime computes an FP16 model in float32 and skips most of the roundings, so here each one is spelled out.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Feed, Results
from uffmig.formats.onnx_editor import Editor
from uffmig.formats.onnx_graphs import FLOAT, HALF
from uffmig.transforms.precision.ranges import run_copy
from uffmig.transforms.precision.regions import data_inputs, stored_inputs
from uffmig.transforms.precision.sparing import end_before_jumps


def simulate_half(model: ir.Model, feeds: Sequence[Feed], half: Sequence[ir.Node]) -> list[Results]:
    copy = model.clone()
    twins = dict(zip(model.graph, copy.graph, strict=True))
    end_before_jumps(copy)
    graph, editor, rounded = copy.graph, Editor(copy), dict[ir.Value, ir.Value]()

    def there_and_back(value: ir.Value) -> list[ir.Node]:
        down = editor.node("Cast", [value], "fp16", HALF, to=int(HALF))
        up = editor.node("Cast", down.outputs, "fp32", FLOAT, to=int(FLOAT))
        rounded[value] = rounded[up.outputs[0]] = up.outputs[0]
        return [down, up]

    for original in half:
        if (node := twins[original]).graph is None:
            continue
        stored = stored_inputs(original)
        if node.op_type == "BatchNormalization":
            node.attributes["epsilon"] = ir.AttrFloat32("epsilon", 0.0)
        for index, value in data_inputs(node).items():
            if index in stored:
                array = np.asarray(stored[index], np.float16).astype(np.float32)
                node.replace_input_with(index, editor.constant(f"{node.outputs[0].name}/{index}", array))
                continue
            if value not in rounded:
                graph.insert_before(node, there_and_back(value))
            node.replace_input_with(index, rounded[value])
        for value in node.outputs:
            if value.dtype == FLOAT:
                graph.insert_after(node, steps := there_and_back(value))
                value.replace_all_uses_with(rounded[value], replace_graph_outputs=True)
                steps[0].replace_input_with(0, value)
    editor.drop_replaced_weights()
    return run_copy(copy, feeds) if graph.outputs else []
