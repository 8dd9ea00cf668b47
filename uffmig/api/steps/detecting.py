"""Find how a detector is to be judged, and TensorFlow's own detections as its reference."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.api.steps.loading import Model
from uffmig.api.steps.pipeline import Translation
from uffmig.api.steps.reference import NO_FROZEN_GRAPH
from uffmig.comparison.verification.detections import Detector
from uffmig.comparison.verification.images import CENTRED, USUAL_SCALINGS, Scaling
from uffmig.core.stock import BATCHED_NMS, GRID_ANCHORS, TF_SUPPRESSIONS
from uffmig.core.tensors import Feed, Port, Results
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, attr, name_of, port_of, spec_of
from uffmig.frontend.reading.graphdef import read_graphdef
from uffmig.frontend.reference.freezing import OriginalGraph
from uffmig.frontend.reference.frozen_graph import FrozenGraph
from uffmig.frontend.surgery.detectors import SUPPRESSORS
from uffmig.frontend.surgery.inputs import Input
from uffmig.frontend.surgery.ssd_export import DETECTIONS, SsdExport, find_ssd
from uffmig.lowering.lower import output_names


@dataclass
class ExportedDetections:
    """TensorFlow's detections, packed as `Detector` reads them."""

    graph: FrozenGraph
    export: SsdExport
    nms: ir.Node  # of the converted model
    name = "TensorFlow"

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        return [self._packed(*results) for results in self.graph.run(feeds)]

    def _packed(self, *results: np.ndarray) -> Results:
        boxes, scores, classes, counts, candidates = results
        rules, items = self.export.rules, len(boxes)
        # NMS_TRT numbers a class by its column among the scores, where the background comes first.
        first = max(attr(self.nms, "numClasses", rules["first_class"] + rules["classes"]) - rules["classes"], 0)
        classes = classes - rules["first_class"] + first
        rows = np.concatenate([np.stack([0 * scores, classes, scores], -1), boxes[..., [1, 0, 3, 2]]], -1)

        ranked = np.sort(candidates.reshape(items, -1, candidates.shape[-1]), axis=1)
        floors = np.full_like(ranked[:, 0], max(rules["score_threshold"], attr(self.nms, "confidenceThreshold", 0)))
        # Fewer candidates than the graph keeps detections of one class is no difference of rules, but a loss.
        if _kept_of_a_class(rules) <= (limit := attr(self.nms, "topK")) < ranked.shape[1]:
            floors = np.maximum(floors, ranked[:, -limit - 1])
        floors = np.pad(floors[:, -rules["classes"] :], [(0, 0), (first, 0)])
        return [rows[:, None], counts.astype(np.int32), floors]


@dataclass(frozen=True)
class Detecting:
    detector: Detector | None  # None if the model stops short of detections
    reference: ExportedDetections | str
    scalings: Sequence[Scaling]


def detecting(model: Model, translation: Translation) -> Detecting | None:
    """None unless all outputs are those of one suppression."""
    nms = producer(translation.graph.outputs[0][1])
    outputs = [value for _, value in translation.graph.outputs]
    is_stopped = any(attr(producer(value), "nms", None) == "none" for value in outputs)
    if not is_stopped and (nms.op_type not in SUPPRESSORS or outputs != list(nms.outputs)):
        return None
    is_batched = nms.op_type in BATCHED_NMS
    score = _stated(nms, "confidenceThreshold", "scoreThreshold", "score_threshold")
    overlap = _stated(nms, "nmsThreshold", "iouThreshold", "iou_threshold")
    detector = None if is_stopped else Detector(is_batched, score, overlap)
    # GridAnchor_TRT was made for exports that centre their pixels.
    scalings = [CENTRED] if set(GRID_ANCHORS) & set(translation.graph.plugins) else USUAL_SCALINGS
    mapped, stored = model.frozen, model.original
    if mapped is None or stored is None:
        return Detecting(detector, NO_FROZEN_GRAPH, scalings)
    path = stored.path
    original = read_graphdef(stored.inlined(), path, stored.format)
    if (export := find_ssd(original)) is None or is_batched or len(translation.bound) != 1:
        return Detecting(detector, f"{path.name} has no detections in the form of an SSD export", scalings)
    before, entry = export.preprocessing, translation.bound[0]
    if nms.op_type == "SsdPostprocessor":
        entry = replace(entry, permutation=(0, 2, 3, 1))
    elif not _is_cut_at(before.result, mapped, entry):
        why = f"{entry.name} does not stand for {before.result.name}, where {path.name} ends its preprocessing"
        return Detecting(detector, why, USUAL_SCALINGS)
    scalings = [(before.scale, before.offset)]
    if detector is None:
        return Detecting(None, "--nms none leaves no detections to compare with TensorFlow's", scalings)
    if export.rules["clips_first"] and nms.op_type != "SsdPostprocessor":
        detector = replace(detector, clips_later=True)
    settings = list(_other_settings(detector, attr(nms, "topK"), export.rules))
    if mismatched := dict.fromkeys(name for finding in translation.differences for name in finding.nodes):
        settings.insert(0, f"the map differs from the graph at {' and '.join(mismatched)}, as the notes tell")
    detector = replace(detector, settings=tuple(settings))
    return Detecting(detector, ExportedDetections(_frozen(stored, original, export, entry), export, nms), scalings)


def combined_detector(translation: Translation) -> Detector | None:
    """None unless the outputs are the four of one CombinedNonMaxSuppression, in any order."""
    outputs = [_behind_identities(value) for _, value in translation.graph.outputs]
    nms = producer(outputs[0])
    if nms.op_type != "CombinedNonMaxSuppression" or len(outputs) != 4 or set(outputs) != set(nms.outputs):
        return None
    overlap, score = (np.asarray(translation.lowering.tensors[value].const).item() for value in inputs(nms)[4:])
    return Detector(
        True, score, overlap, has_classes_first=outputs.index(nms.outputs[2]) < outputs.index(nms.outputs[1])
    )


def count_outputs(translation: Translation) -> set[str]:
    """Those that count what TensorFlow's suppression keeps. A full list has the same count for every input."""
    counts = set()
    for name, value in output_names(translation.graph, translation.bound).items():
        source = _behind_identities(value)
        ports = TF_SUPPRESSIONS.get(producer(source).op_type, 1)
        if ports > 1 and source.index() == ports - 1:
            counts.add(name)
    return counts


def _behind_identities(value: ir.Value) -> ir.Value:
    while (node := producer(value)).op_type in ("Identity", "IdentityN"):
        value = inputs(node)[value.index() or 0]
    return value


def _kept_of_a_class(rules: Mapping[str, Any]) -> int:
    return int(min(rules["kept_per_class"], rules["keepTopK"]))


def _other_settings(detector: Detector, candidates: int, rules: Mapping[str, Any]) -> Iterator[str]:
    """Where the model's suppression is set otherwise than the graph's."""
    for name, own in (("score", detector.score_threshold), ("IoU", detector.iou_threshold)):
        if not math.isclose(own, graphs := rules[f"{name.lower()}_threshold"], abs_tol=1e-6):
            yield f"its {name} threshold is {own:g}, and the graph's {graphs:g}"
    yield f"its topK lets {candidates} boxes of a class compete, and the graph all, to keep {_kept_of_a_class(rules)}"


def _stated(node: ir.Node, *spellings: str) -> float:
    return float(next((value for name in spellings if (value := attr(node, name, None)) is not None), 0))


def _is_cut_at(result: ir.Value, mapped: Graph, entry: Input) -> bool:
    """A UFF file's source may come without its map. The usual cut is then tried, and the comparison tells."""
    if entry.name not in mapped.nodes:
        return True
    replaced = spec_of(mapped.nodes[entry.name]).replaced
    return replaced is not None and port_of(result).node not in mapped.nodes.keys() - {entry.name}


def _frozen(stored: OriginalGraph, original: Graph, export: SsdExport, entry: Input) -> FrozenGraph:
    before = export.preprocessing
    ports = [*map(Port, DETECTIONS), port_of(export.scores)]
    original.outputs = [(port, original.value(port)) for port in ports]
    producer(before.result).resize_inputs(0)
    # Newer exports also read the image itself, for its size alone.
    live = original.live_nodes()
    fed = {name_of(node): entry for node in map(producer, (before.image, before.result)) if node in live}
    return FrozenGraph(stored, fed, ports, before.batch)
