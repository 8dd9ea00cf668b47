"""Find the layers that run once for each region of an R-CNN.

Plugin maps delete the reshapes around those layers, because the UFF parser took the axis of regions
as more batch. Such a graph is invalid by TensorFlow's rules, so lowering must be told.
"""

from __future__ import annotations

import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import Graph, name_of, new_node, spec_of
from uffmig.frontend.surgery.layouts import CROPPERS, reaches_plugin_channels_last

_OWN_OPS = {"Flatten": "FlattenRegions", "BiasAdd": "BiasAddRegions", "Pad": "PadRegions"}
_MOVE_AXES = ("Reshape", "Transpose", "Squeeze", "ExpandDims")


def mark_region_heads(graph: Graph) -> None:
    """Layers behind a crop get `region_channels`, the axis that holds channels at rank 5."""
    channel_axes: dict[ir.Value, int] = {}
    dense: set[ir.Value] = set()
    swaps: dict[ir.Value, ir.Value] = {}
    for node in graph.live_nodes():
        if not channel_axes and node.op_type not in CROPPERS:
            continue
        spec, given = spec_of(node), inputs(node)
        if spec.op in CROPPERS and len(given) > CROPPERS[spec.op]:
            channel_axes[node.outputs[0]] = 4 if reaches_plugin_channels_last(given[CROPPERS[spec.op]]) else 2
            continue
        axis = next((channel_axes[value] for value in given if value in channel_axes), None)
        if spec.op == "Shape" or axis is None:
            continue
        channel_axes.update(dict.fromkeys(node.outputs, axis))
        if spec.op == "MatMul" or (spec.op not in _MOVE_AXES and not dense.isdisjoint(given)):
            dense.update(node.outputs)
        if spec.op.startswith(("MatMul", "Softmax", "FusedBatchNorm")):
            spec.attrs |= {"region_channels": axis, "after_dense": given[0] in dense}
        elif spec.op == "Conv2DBackpropInput" and len(given) == 3 and given[0] in channel_axes:
            # NVIDIA's Mask R-CNN map reconnects the data as first input, and patches the converter to match.
            for index, value in enumerate([*given[1:], given[0]]):
                node.replace_input_with(index, value)
        elif spec.op in _OWN_OPS and not spec.refusal and not spec.plugin:
            arguments = [swaps.get(value, value) for value in given]
            swaps[node.outputs[0]] = new_node(name_of(node), _OWN_OPS[spec.op], arguments, **spec.attrs)
    graph.reroute(swaps)
