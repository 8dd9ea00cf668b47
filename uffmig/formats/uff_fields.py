"""Decode the fields of UFF nodes into plain Python values."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.formats.schema import uff_pb2 as pb

MARKER = "MarkOutput"
DTYPES: dict[int, np.dtype[Any]] = {
    pb.DT_INT8: np.dtype("int8"),
    pb.DT_INT16: np.dtype("int16"),
    pb.DT_INT32: np.dtype("int32"),
    pb.DT_INT64: np.dtype("int64"),
    pb.DT_FLOAT16: np.dtype("float16"),
    pb.DT_FLOAT32: np.dtype("float32"),
}
COUNT_UP = 2**31 - 1  # in a stored order: the number before this one goes on rising over the spatial axes

# Under Python 3 the converter stored the printed form of a bytes object.
_PRINTED_BYTES = re.compile(r"b(['\"])(.*)\1", re.DOTALL)


class FieldDecoder:
    """Data that many nodes refer to is decoded once, and they share it."""

    def __init__(self, meta: pb.MetaGraph) -> None:
        self._stored = {entry.key: entry.value for entry in meta.referenced_data}
        self._decoded: dict[str, Any] = {}

    def fields(self, node: pb.Node) -> dict[str, Any]:
        """A field that the converter could not encode is None. So is a type that UFF has no code for."""
        return {name: self._value(data) for name, data in node.fields.items()}

    def _value(self, data: pb.Data) -> Any:
        trail = []
        while data.HasField("ref") and data.ref in self._stored:
            trail.append(data.ref)
            data = self._stored.pop(data.ref)  # so a loop ends at a key that is gone
        if data.HasField("ref") and data.ref not in self._decoded:
            raise NodeError("its data is not in the file, which is cut off or damaged. Copy it again.")
        value = self._decoded[data.ref] if data.HasField("ref") else _decode(data)
        self._decoded.update(dict.fromkeys(trail, value))
        return value


def _decode(data: pb.Data) -> Any:
    kind = data.WhichOneof("data_oneof")
    if kind is None:
        return None
    value = getattr(data, kind)
    if kind.endswith("_list"):
        return [_item(kind.removesuffix("_list"), item) for item in value.val]
    return _item(kind, value)


def _item(kind: str, value: Any) -> Any:
    if kind == "s":
        printed = _PRINTED_BYTES.fullmatch(value)
        return printed[2] if printed else value
    if kind == "dim_orders":
        return list(value.orders[-1].val) if -1 in value.orders else []
    return DTYPES.get(value) if kind == "dtype" else value


def expand_order(stored: list[int], rank: int) -> list[int]:
    """For each stored axis, its place in the canonical layout: N, C, spatial for data; K, C, spatial for weights."""
    order = list(stored)
    if COUNT_UP in order[1:]:
        at = order.index(COUNT_UP, 1)
        order[at - 1 : at + 1] = range(order[at - 1], order[at - 1] + rank - (len(stored) - 2))
    if sorted(order) != list(range(rank)):
        raise NodeError(f"the dimension order {stored} is not a layout of rank {rank}. Convert the frozen graph.")
    return order


def main_graph(meta: pb.MetaGraph) -> pb.Graph:
    return next((graph for graph in meta.graphs if graph.id == "main"), meta.graphs[0])
