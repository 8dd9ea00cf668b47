"""NonMaxSuppression, whose number of rows depends on the data, as a loop with a fixed number and a count."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.limits import MAX_TABLE_ELEMENTS
from uffmig.core.text import shell_word
from uffmig.formats.onnx_editor import Writer
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of
from uffmig.transforms.repair.sites import BOOL, FLOAT, INT32, INT64, Fault, Site, rule
from uffmig.transforms.repair.spare_rows import CountsRowsError, follow_rows

_NATIVE_CANDIDATES = 5000
_MAX_PAIRS = 2**26  # of rows and classes, which are matched all against all
_MAX_SEARCHED = 2000
_GONE = -3e38  # the score of a box that was taken or suppressed
_OFFER = (
    "`uffmig fix --target rtx` writes a fixed-shape form that this release builds too, and `uffmig compare` times both"
)


@dataclass(frozen=True)
class _Job:
    batch: int
    classes: int
    boxes: int
    picks: int  # for each class of each item
    overlap: float
    least_score: float

    @property
    def rows(self) -> int:
        return self.batch * self.classes * self.picks


@rule(None, "NonMaxSuppression")
def _nms(site: Site) -> Fault | None:
    target = site.scene.target
    fact = next((fact for fact in (facts.NMS_MISSING, facts.NMS_ON_RTX, facts.NMS_PADDED) if fact.binds(target)), None)
    if fact is None:
        return None
    if (job := _job(site)) is None:
        return _declined(site, fact, "a fixed shape needs fixed sizes (see --shape), a fixed limit and thresholds")
    if not 0 < job.rows * job.batch * job.classes <= _MAX_PAIRS or job.boxes >= 2**24:
        return _declined(site, fact, f"a fixed shape would have {job.rows} rows; lower max_output_boxes_per_class")
    try:
        padded = follow_rows(site.scene, site.node.outputs[0], job.rows)
    except CountsRowsError as reader:
        return _declined(site, fact, f"{reader} depends on the number of rows")

    def mend() -> None:
        rows, count = _packed(site, job, _picks(site, job))
        for value in padded:
            value.shape = None
        site.replace(rows)
        count.name, count.dtype, count.shape = site.scene.fresh(f"{rows.name}_count"), INT32, ir.Shape([1])
        site.graph.outputs.append(count)
        names = {value.name: axis for value, axis in padded.items()}
        site.scene.padded |= {v.name or "": (names[v.name], count.name) for v in site.graph.outputs if v.name in names}

    remedy = f"gives {job.rows} rows always, the last true one repeated, and their count as a new output"
    return Fault(fact, remedy, mend)


def _declined(site: Site, fact: facts.Fact, why: str) -> Fault:
    """Offer the tensors at which to end the model: the nearest that have a row for each box."""
    for boxes, shape in _tables_before(site, site.input(0)):
        if shape[-1] == 4:
            fitting = (value for value, sizes in _tables_before(site, site.input(1)) if sizes[1] == shape[1])
            if scores := next((value for value in fitting if value is not boxes), None):
                flags = " ".join(f"-O {shell_word(value.name or '')}" for value in (boxes, scores))
                return Fault(fact, f"{why}. End the model at its boxes and scores with {flags}")
            break
    return Fault(fact, f"{why}. End the model before it with -O, or use TensorRT 8.5 or later")


def _tables_before(site: Site, start: ir.Value) -> Iterator[tuple[ir.Value, list[int]]]:
    """The user's float tensors with many rows for each item, nearest first. Indices and sizes lead elsewhere."""
    found, seen = [start], {start}
    for value in found:  # grows while it is read
        sizes, node = sizes_of(value) or [], value.producer()
        if value.name in site.scene.given_tensors and len(sizes) >= 3 and sizes[1] > 4:
            yield value, sizes
        for source in node.inputs if node and len(found) < _MAX_SEARCHED else ():
            if source is not None and source.dtype == FLOAT and source not in seen:
                seen.add(source)
                found.append(source)


@rule(facts.NMS_SLOW, "NonMaxSuppression")
def _slow(site: Site) -> Fault:
    return Fault(facts.NMS_SLOW, _OFFER)


@rule(facts.NMS_CANDIDATES, "NonMaxSuppression")
def _candidates(site: Site) -> Fault | None:
    sizes = sizes_of(site.input(1), slice(1, 3)) or []  # the classes and the boxes
    if len(sizes) < 2 or math.prod(sizes) <= _NATIVE_CANDIDATES:
        return None
    remedy = f"keep the score threshold high; or {_OFFER}"
    return Fault(facts.NMS_CANDIDATES, remedy, detail=f"it has {math.prod(sizes)}")


def _job(site: Site) -> _Job | None:
    sizes = sizes_of(site.input(1))
    given = [site.known(2, 0), site.known(3, 0.0), site.known(4, _GONE)]
    numbers = [array.item() for array in given if array is not None and array.size == 1]
    if sizes is None or len(sizes) != 3 or len(numbers) != 3 or len(site.input(0).shape or sizes) != 3:
        return None
    batch, classes, boxes = sizes
    if batch * classes * min(numbers[0], boxes) > MAX_TABLE_ELEMENTS:
        return None
    return _Job(batch, classes, boxes, min(numbers[0], boxes), numbers[1], max(numbers[2], _GONE))


def _picks(site: Site, job: _Job) -> ir.Value:
    """[batch, classes, picks]: the chosen boxes in order, then -1. Each trip takes every class's best box."""
    sides = [site.op("Gather", site.input(0), site.const(at), axis=2) for at in range(4)]
    sides = [site.along("Unsqueeze", side, [1]) for side in sides]
    if site.attr("center_point_box"):
        halves = [site.op("Mul", size, site.const(0.5, FLOAT)) for size in sides[2:]]
        corners = [site.op(op, *pair) for op in ("Sub", "Add") for pair in zip(sides, halves, strict=False)]
    else:  # either diagonal may be given
        corners = [site.op(op, sides[at], sides[at + 2]) for op in ("Min", "Max") for at in (0, 1)]
    passes = site.op("Greater", site.input(1), site.const(job.least_score, FLOAT))
    scores = site.op("Where", passes, site.input(1), site.const(_GONE, FLOAT))
    none = site.const(np.full((job.batch, job.classes, job.picks), -1), FLOAT)
    given = [site.const(job.picks), site.const(True, BOOL), scores, none, site.const([0], FLOAT)]
    return site.add(ir.node("Loop", given, {"body": _trip(site, job, corners)}, num_outputs=3))[1]


def _trip(site: Site, job: _Job, corners: list[ir.Value]) -> ir.Graph:
    groups = (job.batch, job.classes)
    kinds = [(INT64, ()), (BOOL, ()), (FLOAT, (*groups, job.boxes)), (FLOAT, (*groups, job.picks)), (FLOAT, (1,))]
    inputs = [ir.val(site.scene.fresh(f"{site.origin}/state"), dtype, shape) for dtype, shape in kinds]
    body = ir.Graph(inputs, [], nodes=[], name=site.scene.fresh(f"{site.origin}/pick"))
    w, (scores, picks, slot) = Writer(site.scene, body, None, site.origin), inputs[2:]
    zero, one, gone = (w.const(number, FLOAT) for number in (0, 1, _GONE))

    # Among equal scores the first box wins, which TensorRT's ArgMax does not promise.
    best, positions = w.along("ReduceMax", scores, [2]), w.const(np.arange(job.boxes), FLOAT)
    index = w.along("ReduceMin", w.op("Where", w.op("Equal", scores, best), positions, w.const(job.boxes, FLOAT)), [2])
    is_chosen = w.op("Equal", positions, index)
    chosen = [w.along("ReduceSum", w.op("Where", is_chosen, corner, zero), [2]) for corner in corners]

    def area(box: list[ir.Value]) -> ir.Value:
        return w.op("Mul", *(w.op("Relu", w.op("Sub", box[at + 2], box[at])) for at in (0, 1)))

    shared = area([w.op(op, a, b) for op, a, b in zip(("Max", "Max", "Min", "Min"), corners, chosen, strict=True)])
    union = w.op("Max", w.op("Sub", w.op("Add", area(corners), area(chosen)), shared), w.const(FLOAT.tiny, FLOAT))
    overlaps = w.op("Greater", w.op("Div", shared, union), w.const(job.overlap, FLOAT))
    left = w.op("Where", w.op("Or", is_chosen, overlaps), gone, scores)
    is_written = w.op("And", w.op("Equal", w.const(np.arange(job.picks), FLOAT), slot), w.op("Greater", best, gone))
    goes_on = w.op("Greater", w.op("ReduceMax", left, keepdims=0), gone)
    body.outputs.extend([goes_on, left, w.op("Where", is_written, index, picks), w.op("Add", slot, one)])
    for result, state in zip(body.outputs, inputs[1:], strict=True):
        result.type, result.shape = state.type, state.shape
    return body


def _packed(site: Site, job: _Job, picks: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The rows (item, class, box) with no gaps between the classes, and how many are true."""
    groups = job.batch * job.classes
    zero, one, half = (site.const(number, FLOAT) for number in (0, 1, 0.5))
    table = site.op("Reshape", picks, site.const([groups, job.picks]))
    counts = site.along("ReduceSum", site.op("Where", site.op("Less", table, zero), zero, one), [1], keepdims=0)
    order = site.const(np.arange(groups), FLOAT)
    is_later = site.op("Greater", order, site.const(np.arange(groups)[:, None], FLOAT))
    ends = site.along("ReduceSum", site.op("Where", is_later, zero, counts), [1], keepdims=0)
    total = site.along("ReduceSum", counts, [0])

    row = site.op("Min", site.const(np.arange(job.rows)[:, None], FLOAT), site.op("Sub", total, one))
    is_past = site.op("Less", ends, site.op("Add", row, half))
    group = site.along("ReduceSum", site.op("Where", is_past, one, zero), [1])
    place = site.op("Relu", site.op("Sub", row, site.along("ReduceSum", site.op("Where", is_past, counts, zero), [1])))
    at = site.op("Add", site.op("Mul", site.cast(group, INT32), site.const(job.picks, INT32)), site.cast(place, INT32))
    box = site.op("Relu", site.op("Gather", site.op("Reshape", picks, site.const([-1])), at))
    item = site.op("Floor", site.op("Div", site.op("Add", group, half), site.const(job.classes, FLOAT)))
    label = site.op("Sub", group, site.op("Mul", item, site.const(job.classes, FLOAT)))
    rows = site.cast(site.op("Concat", item, label, box, axis=1), INT64)
    rows.shape = ir.Shape([job.rows, 3])
    return rows, site.cast(total, INT32)
