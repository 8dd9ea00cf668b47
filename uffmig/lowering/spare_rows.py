"""Follow the rows that a suppression selects. A fixed shape adds spare ones, so each reader must treat rows alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import name_of, spec_of
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.registry import HANDLERS
from uffmig.lowering.tensor import BATCH, Tensor


@dataclass(frozen=True)
class SpareRows:
    selector: str  # the node that made them
    count: Tensor
    axis: int = 0


def follow_spare_rows(
    nodes: Sequence[ir.Node], tensors: Mapping[ir.Value, Tensor], row_counts: Mapping[ir.Value, Tensor]
) -> tuple[dict[ir.Value, SpareRows], list[tuple[str, str]]]:
    """The source graph's values that have spare rows, and a blocker at the first reader that they would mislead."""
    found: dict[ir.Value, SpareRows] = {}
    blockers: dict[str, str] = {}
    for node in nodes:
        results = [value for value in node.outputs if value in tensors]
        given = [found[value] for value in inputs(node) if value in found]
        if not given:
            for value in results:
                count = row_counts.get(tensors[value].value)
                if count:
                    found[value] = SpareRows(name_of(node), count)
            continue
        axes = _axes_after(node, tensors, found)
        if axes:
            found |= {value: replace(given[0], axis=axis) for value, axis in zip(results, axes, strict=False)}
        elif results:
            cause = f"{name_of(node)} ({node.op_type}) depends on how many boxes this selects, which has no fixed shape"
            blockers.setdefault(given[0].selector, f"{cause}. End the graph before that node with -O.")
    return found, list(blockers.items())


def _axes_after(node: ir.Node, tensors: Mapping[ir.Value, Tensor], found: Mapping[ir.Value, SpareRows]) -> list[int]:
    """Where each result has the rows, or nothing. They pass for a batch here, whose items a builder keeps apart."""
    padded = {value: found[value] for value in inputs(node) if value in found}
    is_lowered = node.outputs[0] in tensors and node.op_type in HANDLERS and not spec_of(node).plugin
    if not is_lowered or len({rows.selector for rows in padded.values()}) > 1:
        return []
    probe = Builder(freed_batch=max(tensors[value].shape[rows.axis] for value, rows in padded.items()))
    try:
        arguments = [_stand_in(probe, tensors[value], padded.get(value)) for value in inputs(node)]
        lowered = HANDLERS[node.op_type](probe, node, *arguments)
    except (BatchIsFixedError, NodeError):
        return []
    shapes = [x.shape for x in ([lowered] if isinstance(lowered, Tensor) else lowered)]
    if all(shape.count(BATCH) == 1 for shape in shapes):
        return [shape.index(BATCH) for shape in shapes]
    return []


def _stand_in(probe: Builder, x: Tensor, rows: SpareRows | None) -> Tensor:
    if x.const is not None:
        return probe.weights(x.const)
    shape = [size if isinstance(size, int) else probe.free_size() for size in x.shape]
    if rows:
        shape[rows.axis] = BATCH
    return probe.tensor(x.dtype, shape, "rows")
