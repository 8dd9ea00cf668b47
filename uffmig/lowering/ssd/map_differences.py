"""Compare what a plugin map says of an SSD with the graph's own values. Most maps are copies of NVIDIA's sample."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError, NodeError
from uffmig.core.findings import Finding
from uffmig.core.stock import GRID_ANCHORS, NMS
from uffmig.core.tensors import Array, Port
from uffmig.core.text import shell_word
from uffmig.formats.onnx_graphs import producer
from uffmig.frontend.graph import Graph, attr, name_of
from uffmig.frontend.reading.graphdef import read_graphdef
from uffmig.frontend.reference.original_graph import OriginalGraph
from uffmig.frontend.surgery.inference_mode import prepare_for_inference
from uffmig.frontend.surgery.inputs import Input, bind_inputs
from uffmig.frontend.surgery.ssd_export import SsdExport, cut_ssd, find_ssd
from uffmig.lowering.boxes import TF_CENTER
from uffmig.lowering.lower import lower
from uffmig.lowering.ssd.anchors import grid_of, stated_grid

_ALIKE = 1.5e-4  # relative: 0.3333 is a third, and 0.333 is not
_ALIKE_NEAR_ZERO = 1e-6
_WITHOUT_MAP = "Or convert the frozen graph without a map, which takes all values from the graph."


@dataclass(frozen=True)
class OriginalSsd:
    """An export as it was before its map."""

    path: Path
    export: SsdExport
    anchors: Array | None  # corners, x first, unless they depend on the input


def original_ssd(original: OriginalGraph) -> OriginalSsd | None:
    if not original.has_detections():
        return None
    try:
        graph = read_graphdef(original.proto, original.path, original.format)
        export = find_ssd(graph)
    except InputError:  # a map may mend what cannot be read without it
        return None
    if export is None:
        return None
    cut_ssd(graph, export)
    graph.outputs = [(Port("anchors"), export.anchors)]
    prepare_for_inference(graph)
    found = lower(graph, bind_inputs(graph, {}, {}, False)).tensors.get(graph.outputs[0][1])
    if found is None or found.const is None or found.const.size % 4:
        return OriginalSsd(original.path, export, None)
    return OriginalSsd(original.path, export, found.const.reshape(-1, 4)[:, [1, 0, 3, 2]])


def map_differences(ssd: OriginalSsd, mapped: Graph, bound: Sequence[Input]) -> Iterator[Finding]:
    live = mapped.live_nodes()
    for node in live:
        if node.op_type in GRID_ANCHORS:
            yield from _anchor_differences(ssd, node)
        elif node.op_type in NMS:
            yield from _suppression_differences(ssd, node, set(map(name_of, live)))
    size = ssd.export.preprocessing.size
    for entry in bound:
        shape = entry.shape or ()
        stated = shape[1:3] if entry.is_interleaved else shape[2:]
        if size and len(shape) == 4 and min(stated) > 0 and tuple(stated) != tuple(size):
            found = f"This input is {_show(stated, 'x')}, and {ssd.path.name} resizes images to {_show(size, 'x')}."
            yield _task(entry.name, f"{found} Correct the map's Placeholder. {_WITHOUT_MAP}")


def _suppression_differences(ssd: OriginalSsd, node: ir.Node, kept_nodes: set[str]) -> Iterator[Finding]:
    rules, converter = ssd.export.rules, producer(ssd.export.scores)
    values = {
        "confidenceThreshold": rules["score_threshold"],
        "nmsThreshold": rules["iou_threshold"],
        "topK": rules["kept_per_class"],
        "keepTopK": rules["keepTopK"],
        "codeType": TF_CENTER,
        "isNormalized": 1,
    }
    if name_of(converter) in kept_nodes:
        values["confSigmoid"] = 0
    elif converter.op_type == "Sigmoid":
        values["confSigmoid"] = 1
    else:
        found = f"{ssd.path.name} takes a softmax of its scores, which the map drops and {node.op_type} cannot do."
        yield _task(name_of(node), f"{found} Keep {name_of(converter)}. {_WITHOUT_MAP}")
    has_no_background = (attr(node, "numClasses", 0), attr(node, "backgroundLabelId", 0)) == (rules["classes"], -1)
    if not has_no_background:
        values |= {"numClasses": rules["classes"] + 1, "backgroundLabelId": 0}
    candidates = attr(node, "topK", None)
    if isinstance(candidates, int) and candidates >= min(values["topK"], values["keepTopK"]):
        del values["topK"]  # the graph lets all boxes compete, so more are only nearer to it
    yield from _differences(ssd, node, values)


def _anchor_differences(ssd: OriginalSsd, node: ir.Node) -> Iterator[Finding]:
    y, x, height, width = ssd.export.rules["scales"]
    values: dict[str, Any] = {"variance": [1 / x, 1 / y, 1 / width, 1 / height]}
    grid = None if ssd.anchors is None else grid_of(ssd.anchors)
    if grid is None:
        if ssd.anchors is not None:
            found = f"No attributes of {node.op_type} give the {len(ssd.anchors)} anchors of {ssd.path.name}."
            yield _task(name_of(node), f"{found} Convert the frozen graph without a map.")
    elif not _makes(node, grid.anchors()):
        is_rect = node.op_type == "GridAnchorRect_TRT"
        if not is_rect and any(rows != columns for rows, columns in grid.maps):
            found = f"The feature maps of {ssd.path.name} are {', '.join(_show(pair, 'x') for pair in grid.maps)}"
            yield _task(name_of(node), f"{found}, which takes a GridAnchorRect_TRT. {_WITHOUT_MAP}")
        else:
            values["featureMapShapes"] = [size for pair in grid.maps for size in pair[: 1 + is_rect]]
        values |= {"numLayers": len(grid.maps), "minSize": grid.smallest, "aspectRatios": grid.ratios}
        if len(grid.maps) > 1:
            values["maxSize"] = grid.largest
    yield from _differences(ssd, node, values)


def _makes(node: ir.Node, anchors: Array) -> bool:
    try:
        made = stated_grid(node).anchors()
    except (NodeError, TypeError, ValueError):  # lowering reports what is wrong with its attributes
        return False
    return made.shape == anchors.shape and bool(np.allclose(made, anchors, 0, _ALIKE_NEAR_ZERO))


def _differences(ssd: OriginalSsd, node: ir.Node, values: Mapping[str, Any]) -> Iterator[Finding]:
    for name, own in values.items():
        stated, wanted = np.ravel(attr(node, name, [])), np.ravel(own)
        if not stated.size or stated.dtype.kind not in "biuf":
            continue
        if stated.shape != wanted.shape or not np.allclose(stated, wanted, _ALIKE, _ALIKE_NEAR_ZERO):
            found = f"The map's {name} is {_show(stated)}, and that of {ssd.path.name} is {_show(wanted)}."
            flag = f"--plugin-option {shell_word(name_of(node))}.{name}={_show(wanted)}"
            remedy = f"For the graph's, correct the map or give {flag}."
            if name == "numLayers":
                remedy, flag = "Correct the map.", ""
            yield _task(name_of(node), f"{found} {remedy}", flag)


def _task(name: str, message: str, flags: str = "") -> Finding:
    return Finding(message=message, nodes=(name,), flags=flags, is_task=True)


def _show(numbers: Any, between: str = ",") -> str:
    return between.join(f"{number:.5g}" for number in numbers)
