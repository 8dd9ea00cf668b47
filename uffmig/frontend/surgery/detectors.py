"""Tell the plugins of single-shot detectors what the UFF parser knew of them, and how to suppress."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.core.findings import Task
from uffmig.core.stock import (
    BATCHED_NMS,
    DYNAMIC_TWINS,
    FLATTEN_CONCATS,
    GRID_ANCHORS,
    MASK_RCNN_FIELDS,
    NMS,
    PROPOSALS,
    TF_SUPPRESSIONS,
)
from uffmig.core.targets import Target
from uffmig.core.tensors import Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, Spec, constant_of, name_of, spec_of
from uffmig.frontend.surgery.layouts import is_channels_last_map, takes_planar
from uffmig.frontend.surgery.plugin_options import DEFAULTS
from uffmig.frontend.user_plugins import USER_LOWERINGS

SUPPRESSORS = (*NMS, *BATCHED_NMS, "SsdPostprocessor")
# These suppress too, but end no single-shot detector, so that `efficient` and `none` do not apply.
INNER_SUPPRESSORS = (*PROPOSALS, *MASK_RCNN_FIELDS, *TF_SUPPRESSIONS)
_SLOW_LOOP = (
    "On TensorRT 8, exact suppression can take a millisecond longer unless the application holds a small "
    "page-locked buffer. Call cudaMallocHost(&pointer, 4) once and keep it, or use --nms unrolled."
)


def state_defaults(graph: Graph) -> None:
    """Spell out what a map may omit, so that --plugin-option finds it."""
    for node in graph.nodes.values():
        spec = spec_of(node)
        if spec.op in NMS:
            spec.attrs = {"inputOrder": [0, 2, 1], "codeType": 3, "isBatchAgnostic": 1} | spec.attrs
        elif spec.op in BATCHED_NMS:
            spec.attrs = {"clipBoxes": 1, "caffeSemantics": 1} | spec.attrs


def settle_detectors(graph: Graph, nms: str, target: Target, *, for_uff: bool) -> None:
    """`for_uff` leaves the wiring as it is, since that is what will be written."""
    nms = "exact" if for_uff else nms
    has_slow_loops = nms == "exact" and not for_uff and not target.is_default and target.is_before((9, 0))
    for node in graph.live_nodes():
        spec = spec_of(node)
        if spec.op in USER_LOWERINGS:
            continue
        if spec.op in GRID_ANCHORS and not for_uff:
            node.resize_inputs(0)  # the parser wanted some, and the plugin never read them
        elif spec.op in FLATTEN_CONCATS:
            spec.attrs["channels_last"] = takes_planar(node)
        elif spec.op in ("PriorBox_TRT", "Normalize_TRT"):
            spec.attrs["channels_last"] = list(map(is_channels_last_map, inputs(node)))
        elif spec.op in SUPPRESSORS:
            spec.attrs["nms"] = nms
            if nms == "plugin":
                spec.attrs["nms"], why = _plugin_form(spec, target)
                graph.notes.append((spec.name, why))
            elif nms == "none":
                _end_at_boxes(graph, node)
        elif spec.op == "NonMaxSuppressionV5" and _is_soft(node):
            # Refused here, so that tf2onnx is not tried: it takes a sigma below 1 for none.
            spec.refusal = "soft suppression is not supported. End the graph before it with -O."
        elif spec.op in INNER_SUPPRESSORS and nms != "exact":
            _settle_inner(graph, node, nms, target)
        if has_slow_loops and spec.op in (*SUPPRESSORS, *INNER_SUPPRESSORS):
            graph.notes.append((spec.name, _SLOW_LOOP))


def _settle_inner(graph: Graph, node: ir.Node, nms: str, target: Target) -> None:
    spec = spec_of(node)
    if nms == "unrolled":
        spec.attrs["nms"] = nms
    elif nms != "plugin":
        graph.notes.append((spec.name, f"--nms {nms} does not apply to {spec.op}, which suppresses in standard ops."))
    elif obstacle := _obstacle_to_keeping(node, target):
        graph.notes.append((spec.name, f"{obstacle}, so this is exact suppression in standard ops."))
    else:
        spec.attrs["nms"] = nms
        if spec.op in PROPOSALS:
            graph.notes.append((spec.name, _staying(DYNAMIC_TWINS[spec.op], target)))


def _obstacle_to_keeping(node: ir.Node, target: Target) -> str | None:
    spec = spec_of(node)
    op = DYNAMIC_TWINS.get(spec.op, spec.op)
    if op in TF_SUPPRESSIONS:
        return f"No plugin computes {op}"
    if not target.has_plugin(op):
        return f"{target.label} has no {op}"
    if op not in MASK_RCNN_FIELDS:
        return None
    if target.is_before((8, 0)):
        return "Mask R-CNN's plugins all take their sizes as fields only since TensorRT 8.0"
    if op == "MultilevelProposeROI_TRT" and len(node.inputs) != 10:
        return f"The stock {op} takes five levels"
    for name, stock in DEFAULTS[op].items():
        if name not in MASK_RCNN_FIELDS[op] and spec.attrs.get(name, stock) != stock:
            return f"The stock {op} has another {name} compiled in"
    return None


def _staying(op: str, target: Target) -> str:
    if target.is_default:
        return f"This stays a node of {op}, which TensorRT 11 and TensorRT-RTX do not have."
    return f"This stays a node of {op}, which {target.label} has."


def _is_soft(node: ir.Node) -> bool:
    sigmas = map(constant_of, inputs(node)[5:])
    return any(sigma is None or sigma.any() for sigma in sigmas)


def _plugin_form(spec: Spec, target: Target) -> tuple[str, str]:
    """The nearest that the target has to the old plugin, and a note that says why."""
    twin = DYNAMIC_TWINS.get(spec.op)
    if twin and target.has_plugin(twin):
        return "plugin", _staying(twin, target)
    lack = f"{target.label} has no {twin}" if twin else "The graph has no plugin to keep"
    threshold = spec.attrs.get("confidenceThreshold", spec.attrs.get("scoreThreshold", 0))
    is_expressible = spec.attrs.get("isNormalized", 1) and not np.any(np.less(threshold, 0))
    if not target.has_plugin("EfficientNMS_TRT"):
        return "exact", f"{lack}, and EfficientNMS_TRT is missing too. So this is exact suppression in standard ops."
    if not is_expressible:
        return "exact", f"{lack}, and EfficientNMS_TRT cannot take its settings. So this is in standard ops."
    return "efficient", f"{lack}, so EfficientNMS_TRT suppresses."


def _end_at_boxes(graph: Graph, node: ir.Node) -> None:
    name, others = name_of(node), [(port, value) for port, value in graph.outputs if producer(value) is not node]
    graph.outputs = others
    if node in graph.live_nodes():
        spec_of(node).refusal = "--nms none ends the graph here, but other nodes read its detections. Use --nms exact."
    graph.outputs = [*others, (Port(f"{name}_boxes"), node.outputs[0]), (Port(f"{name}_scores"), node.outputs[1])]
    task = Task("The model ends at decoded boxes and scores. The application must suppress and clip.")
    graph.notes.append((name, task))
