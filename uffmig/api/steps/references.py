"""TensorFlow as a model's reference: its outputs, its detections and its inner tensors, before any plugin map."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.comparison.candidate import Candidate
from uffmig.comparison.checks import PASS_SOURCE
from uffmig.comparison.detections import Detector
from uffmig.comparison.images import CENTRED, USUAL_SCALINGS, Scaling
from uffmig.comparison.layers import Layer, unambiguous
from uffmig.core.errors import InputError
from uffmig.core.stock import BATCHED_NMS, DETECTIONS, GRID_ANCHORS, TF_SUPPRESSIONS
from uffmig.core.tensors import Array, Feed, Port, Results
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_names import source_names
from uffmig.frontend.graph import Graph, attr, name_of, port_of, spec_of
from uffmig.frontend.maps.edges import short
from uffmig.frontend.reading.graphdef import read_graphdef
from uffmig.frontend.reference.frozen_graph import FrozenGraph
from uffmig.frontend.reference.original_graph import OriginalGraph
from uffmig.frontend.reference.signature import Signature
from uffmig.frontend.surgery.detectors import SUPPRESSORS
from uffmig.frontend.surgery.inputs import Input
from uffmig.frontend.surgery.ssd_export import SsdExport, find_ssd
from uffmig.lowering.lower import output_names
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.tensor import BATCH, Tensor
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import Absent, Runtime
from uffmig.runtimes.refitted import items_in

_NO_FROZEN_GRAPH = f"no frozen graph to compare with; if you have it, {PASS_SOURCE}"
_AT_ONCE = 2**27  # elements. TensorFlow takes seconds to start and fuses nothing here, so one run reads all that fit


def candidate_of(translation: Translation, detects: Detecting | None, runtime: Runtime) -> Candidate:
    """With all that the graph says of how to feed and to judge it, whatever runs it."""
    graph, precision = translation.graph, "fp16" if translation.lowering.uses_half() else "fp32"
    candidate = Candidate(graph.path, graph.format, precision, translation.inputs(), translation.outputs(), runtime)
    if not translation.blockers:
        candidate.constant_outputs = translation.constant_outputs()
    if isinstance(runtime, FrozenGraph):
        candidate.input_types = runtime.input_types
    if detects:
        candidate.detector, candidate.scalings = detects.detector, detects.scalings
    return candidate


def on_tensorflow(model: SourceModel, translation: Translation, detects: Detecting | None) -> Candidate:
    if detects:
        return candidate_of(translation, detects, detects.tensorflow)
    written_batch = translation.lowering.builder.freed_batch
    return candidate_of(translation, None, tensorflow_at(model, translation.graph, translation.bound, written_batch))


def without_tensorflow(why: str) -> Absent:
    return Absent("TensorFlow", why)


def tensorflow_at(model: SourceModel, graph: Graph, bound: Sequence[Input], written_batch: int | None) -> Runtime:
    """TensorFlow on the graph as it was before any plugin map."""
    mapped, original = model.frozen, model.original
    if mapped is None or original is None:
        return without_tensorflow(_NO_FROZEN_GRAPH)
    path, count = mapped.path, len(bound)
    wanted = [*(Port(entry.name) for entry in bound), *(port for port, _ in graph.outputs)]
    saved = original.saved
    if saved and not model.options.get("plugin_map"):
        fed_keys, fetched_keys = ({Port(entry.name) for entry in side} for side in (saved.inputs, saved.outputs))
        if set(wanted[:count]) == fed_keys and set(wanted[count:]) <= fetched_keys:
            return Signature(path, saved.signature, bound, [port.node for port in wanted[count:]], written_batch)
    ports = []
    for port in wanted:
        before_map = _original(path, mapped, port)
        if before_map is None:
            why = f"the plugin map leaves {port.node} with no one tensor of {path.name} to compare with"
            return without_tensorflow(why)
        ports.append(before_map)
    fed = {short(port): entry for port, entry in zip(ports, bound, strict=False)}
    return FrozenGraph(original, fed, ports[count:], written_batch)


def _original(path: Path, mapped: Graph, port: Port) -> Port | None:
    if port.node not in mapped.nodes:  # a node that binding added to a UFF file
        found = re.fullmatch(r"(.+?)(?:/output)?_(\d+)", port.node)
        port = Port(found[1], int(found[2])) if found else Port(source_names(port.node, None)[-1], port.number)
    if port.node not in mapped.nodes:
        raise InputError(f"{path} has no node {port.node}. Is it the model's frozen graph, and does it need -p?")
    spec = spec_of(mapped.nodes[port.node])
    if spec.stands_for or spec.replaced is None:
        return spec.stands_for or port
    return _nth(spec.replaced.outputs, port.number)


def _nth(tensors: Sequence[str], number: int) -> Port | None:
    return Port.parse(tensors[number]) if number < len(tensors) else None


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
        limit = attr(self.nms, "topK")
        if _kept_of_a_class(rules) <= limit < ranked.shape[1]:
            floors = np.maximum(floors, ranked[:, -limit - 1])
        floors = np.pad(floors[:, -rules["classes"] :], [(0, 0), (first, 0)])
        return [rows[:, None], counts.astype(np.int32), floors]


@dataclass(frozen=True)
class Detecting:
    detector: Detector | None  # None if the model stops short of detections
    tensorflow: ExportedDetections | Absent
    scalings: Sequence[Scaling]


def detecting(model: SourceModel, translation: Translation) -> Detecting | None:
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
        return Detecting(detector, without_tensorflow(_NO_FROZEN_GRAPH), scalings)
    path = stored.path
    original = read_graphdef(stored.inlined(), path, stored.format)
    export = find_ssd(original)
    if export is None or is_batched or len(translation.bound) != 1:
        why = f"{path.name} has no detections in the form of an SSD export"
        return Detecting(detector, without_tensorflow(why), scalings)
    before, entry = export.preprocessing, translation.bound[0]
    if nms.op_type == "SsdPostprocessor":
        entry = replace(entry, permutation=(0, 2, 3, 1))
    elif not _is_cut_at(before.result, mapped, entry):
        why = f"{entry.name} does not stand for {before.result.name}, where {path.name} ends its preprocessing"
        return Detecting(detector, without_tensorflow(why), USUAL_SCALINGS)
    scalings = [(before.scale, before.offset)]
    if detector is None:
        return Detecting(
            None, without_tensorflow("--nms none leaves no detections to compare with TensorFlow's"), scalings
        )
    if export.rules["clips_first"] and nms.op_type != "SsdPostprocessor":
        detector = replace(detector, clips_later=True)
    settings = list(_other_settings(detector, attr(nms, "topK"), export.rules))
    mismatched = dict.fromkeys(name for finding in translation.differences for name in finding.nodes)
    if mismatched:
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
    counts, outputs = set(), output_names(translation.graph, translation.bound)
    for name, value in outputs.items():
        source = _behind_identities(value)
        ports = TF_SUPPRESSIONS.get(producer(source).op_type, 1)
        if ports > 1 and source.index() == ports - 1:
            counts.add(name)
    return counts if len(counts) < len(outputs) else set()  # alone, they are all the evidence


def _behind_identities(value: ir.Value) -> ir.Value:
    while producer(value).op_type in ("Identity", "IdentityN"):
        value = inputs(producer(value))[value.index() or 0]
    return value


def _kept_of_a_class(rules: Mapping[str, Any]) -> int:
    return int(min(rules["kept_per_class"], rules["keepTopK"]))


def _other_settings(detector: Detector, candidates: int, rules: Mapping[str, Any]) -> Iterator[str]:
    """Where the model's suppression is set otherwise than the graph's."""
    for name, own in (("score", detector.score_threshold), ("IoU", detector.iou_threshold)):
        graphs = rules[f"{name.lower()}_threshold"]
        if not math.isclose(own, graphs, abs_tol=1e-6):
            yield f"its {name} threshold is {own:g}, and the graph's {graphs:g}"
    yield f"its topK lets {candidates} boxes of a class compete, and the graph all, to keep {_kept_of_a_class(rules)}"


def _stated(node: ir.Node, *spellings: str) -> float:
    values = (attr(node, name, None) for name in spellings)
    return float(next((value for value in values if value is not None), 0))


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


@dataclass
class FrozenLayers:
    original: OriginalGraph
    translation: Translation
    _values: dict[str, ir.Value] = field(default_factory=dict)
    _ports: dict[str, Port] = field(default_factory=dict)
    _feed: Feed = field(default_factory=dict)
    _read: dict[str, Array] = field(default_factory=dict)

    @functools.cached_property
    def all(self) -> Sequence[Layer]:
        graph, known = self.translation.graph, self.translation.lowering.tensors
        in_file = {node.name for node in self.original.proto.node}
        nodes, ends = graph.live_nodes(), {value for _, value in graph.outputs}
        has_loops = any(node.op_type == "Enter" for node in nodes)
        places = {entry.value: place for place, entry in enumerate(self.translation.bound)}
        for node in nodes:
            if node.op_type != "Shape" and any(value in places for value in inputs(node)):
                places |= {value: len(places) + at for at, value in enumerate(node.outputs[: spec_of(node).port_count])}
        # What stands for an expanded plugin may have the name of a node inside it.
        names = unambiguous(["" if producer(value).op_type == "IdentityN" else value.name or "" for value in places])
        layers = []
        for value, name in zip(places, names, strict=True):
            node, port = producer(value), _original_of_value(value)
            reads = [inputs(node)[value.index() or 0]] if node.op_type == "IdentityN" else inputs(node)
            is_readable = self._is_plain(known[value], value in ends) if value in known else not has_loops
            if name and reads and is_readable and port and port.node in in_file:
                self._values[name], self._ports[name] = value, port
            sources = tuple(places[each] for each in reads if each in places)
            layers.append(Layer(name if name in self._ports else None, node.op_type, sources, is_input=not sources))
        return layers

    def read(self, names: Sequence[str], feed: Feed) -> list[Array]:
        if feed.keys() != self._feed.keys() or any(array is not self._feed[name] for name, array in feed.items()):
            self._feed, self._read = feed, {}
        if not self._read.keys() >= set(names):
            # The last tensor keeps every input in use.
            readable = list(self._ports)
            wanted = readable if self._all_fit(feed) else list(dict.fromkeys([*names, *readable[-1:]]))
            fed = {
                short(_original_of_value(entry.value) or Port(entry.name)): entry for entry in self.translation.bound
            }
            written_batch = self.translation.lowering.builder.freed_batch
            graph = FrozenGraph(self.original, fed, [self._ports[name] for name in wanted], written_batch)
            self._read = dict(zip(wanted, graph.run([feed])[0], strict=True))
        return [self._read[name] for name in names]

    def _is_plain(self, tensor: Tensor, is_output: bool) -> bool:
        """A graph that is written for one batch size runs in groups, which are joined along the first axis."""
        can_be_joined = self.translation.lowering.builder.freed_batch is None or tensor.shape[:1] == (BATCH,)
        return can_be_joined and (is_output or tensor.dtype.kind == "f")

    def _all_fit(self, feed: Feed) -> bool:
        known = self.translation.lowering.tensors
        shapes = [known[value].shape if value in known else (1, None) for value in self._values.values()]
        if not all(isinstance(size, int) for shape in shapes for size in shape[1:]):
            return False
        return max(items_in(feed), 1) * sum(math.prod(shape[1:]) for shape in shapes) <= _AT_ONCE


def _original_of_value(value: ir.Value) -> Port | None:
    """None for a plugin's output that stands for no one tensor. An expanded plugin's own nodes have their names."""
    port, spec = port_of(value), spec_of(producer(value))
    if spec.replaced is not None:
        return _nth(spec.replaced.outputs, port.number)
    return None if spec.plugin else spec.stands_for or port
