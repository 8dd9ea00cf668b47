"""Make and edit the messages of a UFF file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from uffmig.core.errors import InputError, NodeError
from uffmig.core.tensors import Array, Port
from uffmig.core.walks import reach
from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_fields import COUNT_UP, DTYPES, MARKER, main_graph
from uffmig.formats.wire import chunks, field_header

_CODES = {dtype: code for code, dtype in DTYPES.items()}
ORDERS = {
    "NC+": [0, 1, 2, COUNT_UP],
    "N+C": [0, 2, COUNT_UP, 1],
    "KC+": [0, 1, 2, COUNT_UP],
    "+CK": [2, COUNT_UP, 1, 0],
    "+KC": [2, COUNT_UP, 0, 1],
    "NC": [0, 1],
    "KC": [0, 1],
    "CN": [1, 0],
    "CK": [1, 0],
}


def new_file() -> pb.MetaGraph:
    extension = pb.Descriptor(id="tensorflow_extension", version=1)
    return pb.MetaGraph(version=1, descriptor_core_version=1, descriptors=[extension], graphs=[pb.Graph(id="main")])


def encode(value: Any) -> pb.Data:
    if isinstance(value, pb.Data):
        return value
    if isinstance(value, np.dtype):
        if value not in _CODES:
            raise NodeError(f"UFF has no {value} type. Convert to ONNX, or put this node inside a plugin.")
        return pb.Data(dtype=_CODES[value])  # type: ignore[arg-type]
    kinds: dict[type, str] = {bool: "b", int: "i", float: "d", str: "s"}
    if type(value) in kinds:
        return pb.Data(**{kinds[type(value)]: value})
    if isinstance(value, list | tuple):
        kind = type(value[0]) if value else int
        lists: dict[type, Any] = {bool: pb.Bools, int: pb.Ints, float: pb.Doubles, str: pb.Strings}
        if kind in lists:
            return pb.Data(**{f"{kinds[kind]}_list": lists[kind](val=value)})
        if kind is not tuple and all(isinstance(item, np.dtype) for item in value):
            return pb.Data(dtype_list=pb.DataTypes(val=[encode(item).dtype for item in value]))
    raise NodeError(f"UFF has no field for a {type(value).__name__} attribute. Give the plugin a flat list instead.")


def _layout_names(orders: list[list[int]]) -> list[str]:
    """Data comes first, and weights second. Some layouts of the two are stored alike."""
    names = []
    for at, order in enumerate(orders):
        found = [name for name, stored in ORDERS.items() if stored == order]
        if not found:
            raise InputError(f"The UFF file has the layout {order}, which uffmig cannot write. Convert to ONNX.")
        names.append(found[-1 if at else 0])
    return names


class Editor:
    """Adds nodes to a file, each under a name that is free. New weights stay out of `meta` until it is written."""

    def __init__(self, meta: pb.MetaGraph, reserved: Iterable[str] = ()) -> None:
        self.meta = meta
        self.nodes = main_graph(meta).nodes
        self.taken = {*reserved, *(node.id for node in self.nodes)}
        self._keys = {entry.key for entry in meta.referenced_data}
        self.pending_weights: dict[str, Array] = {}

    def fresh(self, wanted: str) -> str:
        while wanted in self.taken:
            wanted += "_"
        self.taken.add(wanted)
        return wanted

    def add(self, name: str, operation: str, inputs: Iterable[str], fields: Mapping[str, Any] | None = None) -> str:
        """A field that is None is left out."""
        encoded = {key: encode(value) for key, value in (fields or {}).items() if value is not None}
        self.nodes.add(id=name, operation=operation, inputs=list(inputs), fields=encoded)
        self.taken.add(name)
        return name

    def add_decoded(self, name: str, operation: str, inputs: Iterable[str], fields: Mapping[str, Any]) -> None:
        """A node whose fields are as `FieldDecoder` gives them, or hold a Const's values as an array."""
        fields = dict(fields)
        for key in [key for key in fields if key.endswith("_orders")]:
            fields[key] = self.orders(*_layout_names(fields[key]))
        if isinstance(fields.get("values"), bytes):
            fields["values"] = pb.Data(blob=fields["values"])
        if isinstance(fields.get("values"), np.ndarray):
            self.constant(name, fields["values"])
        else:
            self.add(name, operation, inputs, fields)

    def constant(self, name: str, array: Array) -> str:
        fields = {"shape": list(array.shape), "dtype": encode(array.dtype)}
        key = f"weights_{name}"
        while key in self._keys:  # a mended file may hold other data under this one
            key += "_"
        values, self.pending_weights[key] = self._share(key, pb.Data()), array
        return self.add(name, "Const", (), fields | {"values": values})

    def ints(self, wanted_name: str, values: Any) -> str:
        return self.constant(self.fresh(wanted_name), np.array(values, np.int32))

    def orders(self, *layouts: str) -> pb.Data:
        orders = [pb.DimensionOrders(orders={-1: pb.Ints(val=ORDERS[layout])}) for layout in layouts]
        return self._share("orders_" + "_".join(layouts), pb.Data(dim_orders_list=pb.DimensionOrdersList(val=orders)))

    def strided_slice(self, name: str, data: str, rows: list[tuple[int | None, int | None, int]], shrink: int) -> str:
        """`rows` has (begin, end, stride) for each axis; None runs to the edge."""
        columns = zip(("begin", "end", "strides"), zip(*rows, strict=True), strict=True)
        vectors = [self.ints(f"{name}/{what}", [bound or 0 for bound in column]) for what, column in columns]
        begin_mask, end_mask = (sum((row[side] is None) << at for at, row in enumerate(rows)) for side in (0, 1))
        masks = {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrink}
        return self.add(name, "StridedSlice", [data, *vectors], masks)

    def discard(self, node: pb.Node) -> None:
        """Free a node's name. `finish` removes it."""
        node.operation = ""
        self.taken.discard(node.id)

    def redirect(self, targets: Mapping[str, str]) -> None:
        for node in self.nodes:
            if not targets.keys().isdisjoint(node.inputs):
                node.inputs[:] = [targets.get(text, text) for text in node.inputs]

    def finish(self) -> None:
        """Drop what no output needs, put the markers last, and declare custom nodes if there are any."""
        by_id = {node.id: node for node in self.nodes if node.operation}

        def sources(name: str) -> list[str]:
            return [text if text in by_id else Port.parse(text).node for text in by_id[name].inputs]

        needed = reach([node.id for node in self.nodes if node.operation == MARKER], sources)
        self.nodes.sort(key=lambda node: (not node.operation or node.id not in needed, node.operation == MARKER))
        del self.nodes[len(needed) :]

        links = {entry.key: entry.value.ref for entry in self.meta.referenced_data}
        used: set[str] = set()
        for key in (data.ref for node in self.nodes for data in node.fields.values()):
            while key in links and key not in used:
                used.add(key)
                key = links[key]
        for at in reversed(range(len(self.meta.referenced_data))):
            if self.meta.referenced_data[at].key not in used:
                del self.meta.referenced_data[at]

        others = [pb.Descriptor(id=d.id, version=d.version, optional=d.optional) for d in self.meta.descriptors]
        has_custom = any(node.operation.startswith("_") for node in self.nodes)
        del self.meta.descriptors[:]
        self.meta.descriptors.extend(entry for entry in others if entry.id != "custom")
        if has_custom:
            self.meta.descriptors.add(id="custom", version=1)

    def whole(self) -> pb.MetaGraph:
        """The file as one message, with its weights."""
        for entry in self.meta.referenced_data:
            if entry.key in self.pending_weights:
                entry.value.blob = self.pending_weights.pop(entry.key).tobytes()
        return self.meta

    def write(self, file: BinaryIO) -> None:
        """The bytes of `whole`, with no copy of it in memory. This takes the referenced data out of `meta`."""
        entries = list(self.meta.referenced_data)
        self.meta.ClearField("referenced_data")
        file.write(self.meta.SerializeToString(deterministic=True))
        for entry in entries:
            array = self.pending_weights.get(entry.key)
            if array is None:
                head, size = entry.SerializeToString(deterministic=True), 0
            else:
                blob, size = field_header(pb.Data.BLOB_FIELD_NUMBER, array.nbytes), array.nbytes
                value = field_header(entry.VALUE_FIELD_NUMBER, len(blob) + size)
                head = pb.KeyedData(key=entry.key).SerializeToString() + value + blob
            file.writelines([field_header(self.meta.REFERENCED_DATA_FIELD_NUMBER, len(head) + size), head])
            file.writelines(() if array is None else chunks(array))

    def contents(self) -> dict[str, bytes]:
        """Each node with its new integers, to tell whether two files are the same."""
        contents = {}
        for node in self.nodes:
            array = self.pending_weights.get(node.fields["values"].ref) if "values" in node.fields else None
            numbers = array.tobytes() if array is not None and array.dtype.kind == "i" else b""
            contents[node.id] = node.SerializeToString(deterministic=True) + numbers
        return contents

    def size(self) -> int:
        """The bytes of the new weights that the file still needs."""
        return sum(
            self.pending_weights[e.key].nbytes for e in self.meta.referenced_data if e.key in self.pending_weights
        )

    def _share(self, key: str, data: pb.Data) -> pb.Data:
        if key not in self._keys:
            self._keys.add(key)
            self.meta.referenced_data.add(key=key, value=data)
        return pb.Data(ref=key)
