"""Refuse an ONNX model whose tensors or loops no machine could run."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir

from uffmig.core.errors import InputError, NodeError
from uffmig.core.findings import group_findings
from uffmig.core.limits import MAX_TRIPS, check_tensor
from uffmig.formats.onnx_editor import label_of
from uffmig.formats.onnx_graphs import op_of
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.trip_counts import origin


def check_sizes(model: ir.Model, source: Path) -> None:
    """Only the shapes that are stated or were inferred count."""
    faults = group_findings(_excesses(model))
    if faults:
        raise InputError(f"{source} is too large for any machine to run:", faults)


def _excesses(model: ir.Model) -> Iterator[tuple[str, str]]:
    nodes = list(model.graph.all_nodes())
    for value in (*model.graph.inputs, *(value for node in nodes for value in node.outputs)):
        sizes = [size if isinstance(size, int) else str(size) for size in value.shape or ()]
        try:
            check_tensor(tuple(sizes), 2 if value.dtype == ir.DataType.FLOAT16 else 4)
        except NodeError as error:
            yield value.name or "", str(error)
    for node in nodes:
        trips = _certain_trips(node) if op_of(node) == "Loop" else 0
        if trips > MAX_TRIPS:
            yield label_of(node), f"this loop makes {trips} trips, and the limit is {MAX_TRIPS}. Export it again."


def _certain_trips(loop: ir.Node) -> int:
    """0 if a condition may end the loop earlier. Exporters give such a loop the largest count there is."""
    count, body = stored(loop.inputs[0]), loop.attributes.get_graph("body")
    if count is None or count.size != 1 or count.dtype != ir.DataType.INT64 or body is None or not body.outputs:
        return 0
    going = origin(body.outputs[0], casts=False)
    fixed = stored(going)
    never_ends = going in body.inputs[1:2] if fixed is None else fixed.numpy().all()
    return int(count.numpy().item()) if never_ends else 0
