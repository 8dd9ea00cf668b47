"""Whether spare rows can be added to a tensor: every reader must treat each row by itself."""

from __future__ import annotations

import math

import onnx_ir as ir

from uffmig.formats.onnx_editor import label_of
from uffmig.transforms.repair.constants import sizes_of
from uffmig.transforms.repair.sites import Scene, Site

_ELEMENTWISE = frozenset(
    (
        *("Abs", "Add", "And", "Cast", "Ceil", "Clip", "Div", "Equal", "Exp", "Floor", "Greater", "Identity", "Less"),
        *("Log", "Max", "Min", "Mul", "Neg", "Not", "Or", "Relu", "Round", "Sigmoid", "Sqrt", "Sub", "Tanh", "Where"),
    )
)


class CountsRowsError(Exception):
    """Names the node that spare rows would mislead."""


def follow_rows(scene: Scene, start: ir.Value, rows: int) -> dict[ir.Value, int]:
    """Every tensor that gets the spare rows of `start`, which is a matrix, with the axis that they lie along."""
    graph = scene.graph
    if start.graph is not graph:
        raise CountsRowsError("the loop or branch around it")
    axes = {start: 0}
    for node in graph:
        if any(value in axes for value in node.inputs):
            axis = _axis_after(Site(scene, node), axes, rows)
            if axis is None:
                raise CountsRowsError(f"{label_of(node)} ({node.op_type})")
            axes.update(dict.fromkeys(node.outputs, axis))
    for value in axes:
        for inner in value.consumers():
            if inner.graph is not graph:
                raise CountsRowsError(f"{label_of(inner)} ({inner.op_type})")
    return axes


def _axis_after(site: Site, axes: dict[ir.Value, int], rows: int) -> int | None:
    op, padded = site.node.op_type, [value for value in site.inputs if value in axes]
    ranks = [len(value.shape) for value in site.inputs if value.shape is not None]
    if len(ranks) < len(site.inputs) or site.node.domain:
        return None
    if op in _ELEMENTWISE:
        ends = {axes[value] - len(value.shape or ()) for value in padded}
        end = min(ends)
        fits = all(v in axes or v.shape is None or len(v.shape) < -end or v.shape[end] == 1 for v in site.inputs)
        return max(ranks) + end if len(ends) == 1 and fits else None
    if op == "Concat":
        along = {axes.get(value) for value in site.inputs}
        is_another_axis = len(along) == 1 and site.attr("axis", 0) % ranks[0] not in along
        return along.pop() if is_another_axis else None
    if op in ("Gather", "GatherND") and padded == [site.input(1)]:
        axis = axes[padded[0]]
        if op == "GatherND":
            return axis if axis < ranks[1] - 1 and not site.attr("batch_dims") else None
        return int(site.attr("axis", 0) % ranks[0] + axis)
    if padded != [site.input(0)]:
        return None
    return _moved(site, axes[padded[0]], ranks, rows)


def _moved(site: Site, axis: int, ranks: list[int], rows: int) -> int | None:
    """For an op that only rearranges its first input."""
    op, rank = site.node.op_type, ranks[0]
    if op == "Transpose":
        return list(site.attr("perm", range(rank)[::-1])).index(axis)
    if op in ("Gather", "Split"):
        other = site.attr("axis", 0) % rank
        if op == "Gather" and other < axis:
            return axis + ranks[1] - 1
        return None if other == axis else axis
    if op == "Slice":
        starts, ends, along, steps = (site.known(at) for at in range(1, 5))
        if starts is None or ends is None or any(site.optional(at) and site.known(at) is None for at in (3, 4)):
            return None
        for at, other in enumerate(range(starts.size) if along is None else along):
            if other % rank == axis and (starts[at] or ends[at] < rows or (steps is not None and steps[at] != 1)):
                return None
        return axis
    listed, known = site.attr("axes"), site.known(1)
    if not listed and known is not None:
        listed = known.ravel().tolist()
    if op == "Squeeze" and listed:
        gone = [other % rank for other in listed]
        return None if axis in gone else axis - sum(other < axis for other in gone)
    if op == "Unsqueeze" and listed:
        added = {other % (rank + len(listed)) for other in listed}
        return [other for other in range(rank + len(listed)) if other not in added][axis]
    if op == "Reshape" and listed and -1 in listed:
        free = listed.index(-1)
        before, after = sizes_of(site.input(0), slice(axis)), sizes_of(site.input(0), slice(axis + 1, None))
        if before is None or after is None:
            return None
        if math.prod(before) == math.prod(listed[:free]) and math.prod(after) == math.prod(listed[free + 1 :]):
            return int(free)
    return None
