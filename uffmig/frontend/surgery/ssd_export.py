"""Recognise an SSD that the TensorFlow Object Detection API exported, and cut it as a plugin map would.

Inner node names changed from year to year, so only the wiring is read.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.findings import Task
from uffmig.core.stock import DETECTIONS, affordable_candidates
from uffmig.core.tensors import Array, Port
from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, attr, constant_of, new_multi_node, new_node

_RESHAPES = ("Identity", "Reshape", "Squeeze", "ExpandDims")
_SELECTS = (*_RESHAPES, "Gather", "GatherV2", "Slice", "StridedSlice", "Unpack", "Enter")
_SCALINGS = ("Mul", "RealDiv", "Div")
_ADDITIONS = ("Add", "AddV2")
_THROUGH_A_LOOP = ("TensorArrayReadV3", "TensorArrayScatterV3")  # their data is input 2
_RESIZES = ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")


class _OtherModelError(Exception):
    """The graph is not such an export."""


@dataclass(frozen=True)
class Preprocessing:
    """The graph resizes pixels of 0 to 255, multiplies them by `scale` and adds `offset`."""

    image: ir.Value  # as floats, before the resize
    result: ir.Value
    batch: int | None  # if it is fixed
    size: tuple[int, int] | None
    method: str
    scale: Array
    offset: Array

    def __str__(self) -> str:
        scale, offset = (" ".join(f"{item:.8g}" for item in np.ravel(array)) for array in (self.scale, self.offset))
        size = "x".join(map(str, self.size or ())) or "the binding's size"
        return (
            f"The application must resize each RGB image to {size} (height by width, {self.method}), multiply its "
            f"values of 0 to 255 by {scale}, add {offset}, and store it channels-first."
        )


@dataclass(frozen=True)
class SsdExport:
    preprocessing: Preprocessing
    offsets: ir.Value
    scores: ir.Value
    anchors: ir.Value
    rules: dict[str, Any]  # the attributes of SsdPostprocessor


def find_ssd(graph: Graph) -> SsdExport | None:
    if not all(name in graph.nodes for name in DETECTIONS):
        return None
    try:
        return _read(graph)
    except (_OtherModelError, IndexError):  # a node of the expected op may still lack an input
        return None


def cut_ssd(graph: Graph, export: SsdExport) -> None:
    """Give the graph the bindings of the usual plugin map: Input, NMS and NMS_1."""
    before, rules = export.preprocessing, export.rules
    shape = (before.batch or -1, 3, *(before.size or (-1, -1)))
    planes = new_node("Input", "Placeholder", dtype=np.dtype("float32"), shape=shape)
    order = new_node("Input/order", "Const", value=np.array([0, 2, 3, 1], np.int32))
    graph.reroute({before.result: new_node("Input/Transpose", "Transpose", [planes, order])})
    nms = new_multi_node("NMS", "SsdPostprocessor", [export.offsets, export.scores, export.anchors], 2, **rules)
    graph.nodes |= {"Input": producer(planes), "NMS": nms}
    graph.outputs = [(Port("NMS", number), value) for number, value in enumerate(nms.outputs)]
    found = (
        f"An SSD from the Object Detection API: {rules['classes']} classes counted from {rules['first_class']}, "
        f"score above {rules['score_threshold']:g}, IoU {rules['iou_threshold']:g}, at most {rules['keepTopK']} "
        "detections. The outputs are those of NMS_TRT: rows of item, class, score, xmin, ymin, xmax, ymax, and a count."
    )
    graph.notes += [("NMS", found), ("Input", Task(before))]


def _read(graph: Graph) -> SsdExport:
    nodes = _upstream(graph, graph.value(Port("detection_scores")))
    suppressions = [node for node in nodes if node.op_type.startswith("NonMaxSuppression")]
    scores, score_threshold, iou_threshold, per_class, clips_first = _only({*map(_suppression, suppressions)})
    offsets, anchors, scales = _decoder([node for node in nodes if node.op_type == "Exp"])
    sorted_nodes = _downstream(nodes, [node for node in nodes if node.op_type == "TopKV2"])
    limits = [_limit(node.outputs[0]) for node in sorted_nodes if node.op_type == "Minimum"]
    kept = min((limit for limit in limits if limit), default=per_class)
    numbering = _source(graph.value(Port("detection_classes")), ("Identity",))
    rules = {
        "classes": len(suppressions),
        "first_class": int(_number(inputs(numbering)[1])) if numbering.op_type in _ADDITIONS else 0,
        "scales": scales,
        "score_threshold": score_threshold,
        "iou_threshold": iou_threshold,
        "clips_first": clips_first,
        "kept_per_class": per_class,
        "keepTopK": kept,
        "topK": affordable_candidates(len(suppressions), kept),
    }
    before = _preprocessing(_upstream(graph, offsets))
    if isinstance(anchors, np.ndarray):  # which folding has repeated for each item
        anchors = new_node("NMS/anchors", "Const", value=anchors[: len(anchors) // (before.batch or 1)])
    return SsdExport(before, offsets, scores, anchors, rules)


def _suppression(node: ir.Node) -> tuple[ir.Value, float, float, int, bool]:
    """One class's: all scores, the two thresholds, the most that it keeps, and whether its boxes come clipped."""
    boxes, scores, limit, *numbers = inputs(node)
    iou, *others = [_number(value) for value in numbers] or [attr(node, "iou_threshold", 0.5)]
    path = _path(scores, (*_SELECTS, *_THROUGH_A_LOOP))
    # Older exports filter by score themselves, and give the op no threshold.
    filters = [reader for value in path for reader, at in value.uses() if reader.op_type == "Greater" and at == 0]
    thresholds = [*others[:1], *(_number(inputs(reader)[1]) for reader in filters)]
    is_soft, kept = any(others[1:]), _limit(limit)
    if is_soft or producer(path[-1]).op_type not in ("Sigmoid", "Softmax") or not kept:
        raise _OtherModelError
    join = _source(boxes, _SELECTS)
    clips = join.op_type == "ConcatV2" and producer(inputs(join)[0]).op_type == "Maximum"
    return path[-1], max([0.0, *thresholds]), iou, kept, clips


def _decoder(exponentials: Sequence[ir.Node]) -> tuple[ir.Value, ir.Value | Array, list[float]]:
    """The offsets, the anchors and the offsets' four divisors. A two-stage detector decodes more than once."""
    if len(exponentials) != 2:
        raise _OtherModelError
    rows = _only({_before_scaling(inputs(node)[0]) for node in exponentials})
    offsets = _unstacked(rows, ())
    factors, readers = zip(*map(_scaled, rows.outputs), strict=True)
    if {*readers[2:]} != {*exponentials}:
        raise _OtherModelError
    grown = _only(exponentials[0].outputs[0].consumers())
    side = _only([value for value in inputs(grown) if producer(value) is not exponentials[0]])
    if _constant(side) is None:
        return offsets, _unstacked(_source(side, ("Sub",)), ("Tile",)), [_divisor(factor) for factor in factors]

    # The graph was folded, and holds the anchors as their centres and sides.
    if any(node.op_type not in _ADDITIONS for node in readers[:2]):
        raise _OtherModelError
    centres = [_only([array for array in map(_constant, inputs(node)) if array is not None]) for node in readers[:2]]
    halves = [_scaled(node.outputs[0])[0] for node in readers[2:]]
    if len({array.shape for array in (*centres, *halves, *factors[:2])}) != 1 or not np.all(halves):
        raise _OtherModelError
    anchors = np.concatenate([np.subtract(centres, halves), np.add(centres, halves)]).reshape(4, -1).T
    shares = [factors[0] / (2 * halves[0]), factors[1] / (2 * halves[1]), *factors[2:]]
    return offsets, anchors.astype(np.float32), [_divisor(share) for share in shares]


def _factor(node: ir.Node, value: ir.Value) -> Array | None:
    """The constant by which a node multiplies this input, if that is what it does."""
    others = [given for given in inputs(node) if given is not value]
    if node.op_type not in _SCALINGS or len(others) != 1:
        return None
    array = _constant(others[0])
    if array is None:
        return None
    if node.op_type == "Mul":
        return array.astype(np.float64)
    if inputs(node)[0] is value and array.all():
        return 1 / array.astype(np.float64)
    return None


def _scaled(value: ir.Value) -> tuple[Array, ir.Node]:
    """The product of the constants that a tensor meets on its way, and the first node that does something else."""
    product = np.ones(())
    while True:
        reader = value.consumers()[0]
        factor = _factor(reader, value)
        if factor is None:
            return product, reader
        product, value = product * factor, reader.outputs[0]


def _before_scaling(value: ir.Value) -> ir.Node:
    node = producer(value)
    if node.op_type not in _SCALINGS:
        return node
    return producer(_only([given for given in inputs(node) if _constant(given) is None]))


def _divisor(factors: Array) -> float:
    """Rounded to what a float32 can mean: folding has turned a division by 10 into a product with 0.1."""
    first = float(factors.ravel()[0])
    if not first or not np.allclose(factors, first, rtol=1e-5, atol=0):
        raise _OtherModelError
    return float(f"{1 / first:.6g}")


def _unstacked(rows: ir.Node, also: Collection[str]) -> ir.Value:
    """The boxes whose four columns a node yields."""
    turn = producer(inputs(rows)[0])
    if (rows.op_type, turn.op_type, len(rows.outputs)) != ("Unpack", "Transpose", 4):
        raise _OtherModelError
    return _path(inputs(turn)[0], (*_RESHAPES, "Unpack", *also))[-1]


def _preprocessing(nodes: Sequence[ir.Node]) -> Preprocessing:
    """`nodes` are those that the offsets need."""
    source = _only([node for node in nodes if node.op_type == "Placeholder"])
    declared = attr(source, "shape", None) or (-1, -1, -1, 3)
    if len(declared) != 4:  # it takes encoded images, or examples
        raise _OtherModelError
    inside = set(nodes)
    casts = [node for node in source.outputs[0].consumers() if node.op_type == "Cast"]
    image = value = (_only(casts) if casts else source).outputs[0]
    first = next((at for at, node in enumerate(nodes) if "Conv" in node.op_type), 0)
    # The order cuts a loop at its back edge, so a resize inside one comes last.
    looped = _downstream(nodes, [node for node in nodes if node.op_type == "TensorArrayReadV3"], "TensorArrayWriteV3")
    resizes = [node for node in dict.fromkeys([*nodes[:first], *looped]) if node.op_type in _RESIZES]
    gathers = [node for node in nodes if node.op_type == "TensorArrayGatherV3"]
    size, method = None, "any method"
    if min(declared[1:3]) > 0:
        size = declared[1:3]
    if resizes:
        resize = _only(resizes)
        stated = _constant(inputs(resize)[1])
        if stated is None:  # it keeps the aspect ratio, and the padding then moves the boxes
            raise _OtherModelError
        size, method, value = tuple(stated.tolist()), resize.op_type.removeprefix("Resize").lower(), resize.outputs[0]
    if gathers:
        value = _only(gathers).outputs[0]

    scale, offset = np.ones(()), np.zeros(())
    while True:
        readers = [node for node in value.consumers() if node in inside]
        if len(readers) != 1 or len(inputs(readers[0])) != 2:
            break
        op, (left, right) = readers[0].op_type, inputs(readers[0])
        other = _constant(right if left is value else left)
        if other is None or other.size not in (1, 3):
            break
        if op == "RealDiv" and left is value:
            op, other = "Mul", 1 / other
        elif op == "Sub" and left is value:
            op, other = "Add", -other
        if op == "Mul":
            scale, offset = scale * other.ravel(), offset * other.ravel()
        elif op in _ADDITIONS:
            offset = offset + other.ravel()
        else:
            break
        value = readers[0].outputs[0]
    return Preprocessing(image, value, declared[0] if declared[0] > 0 else None, size, method, scale, offset)


def _upstream(graph: Graph, value: ir.Value) -> list[ir.Node]:
    return replace(graph, outputs=[(Port(""), value)]).live_nodes()


def _downstream(nodes: Sequence[ir.Node], starts: Iterable[ir.Node], end: str = "NextIteration") -> set[ir.Node]:
    """The starts, and those of `nodes` that they lead to without passing an op `end`."""
    allowed = {node for node in nodes if node.op_type != end}
    return reach(starts, lambda node: allowed.intersection(node.successors()))


def _path(value: ir.Value, through: Collection[str]) -> list[ir.Value]:
    """The tensor, and what it is made from for as long as that is by one of these ops."""
    path = {value: None}
    while (node := producer(value)).op_type in through:
        value = inputs(node)[2 if node.op_type in _THROUGH_A_LOOP else 0]
        if value in path:
            raise _OtherModelError
        path[value] = None
    return list(path)


def _source(value: ir.Value, through: Collection[str]) -> ir.Node:
    return producer(_path(value, through)[-1])


def _constant(value: ir.Value) -> Array | None:
    return constant_of(_path(value, ("Identity", "Enter"))[-1])


def _number(value: ir.Value) -> float:
    array = _constant(value)
    if array is None or array.size != 1:
        raise _OtherModelError
    return float(array.item())


def _limit(value: ir.Value) -> int | None:
    """An integer constant, or the one that a Minimum holds."""
    node = producer(value)
    arrays = map(_constant, inputs(node) if node.op_type == "Minimum" else [value])
    return min((int(x.item()) for x in arrays if x is not None and x.size == 1 and x.dtype.kind == "i"), default=None)


def _only(items: Collection[Any]) -> Any:
    if len(items) != 1:
        raise _OtherModelError
    return next(iter(items))
