"""A file's nodes as plain data, and what the parser demands of each before it reads any."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array
from uffmig.core.walks import inputs_first
from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_fields import MARKER, FieldDecoder, main_graph
from uffmig.frontend.old_parser.network import RefusedError, require
from uffmig.frontend.reading.uff_ops import FUNCTIONS

# For each operation: how many inputs it takes, or None for any number, and the fields that it must have.
_SIGNATURES: dict[str, tuple[int | None, str]] = {
    "Activation": (1, "func"),
    "ArgMax": (1, "axis"),
    "ArgMin": (1, "axis"),
    "BatchNorm": (5, "epsilon inputs_orders"),
    "Binary": (2, "func"),
    "Concat": (None, "axis"),
    "Const": (0, "values shape"),
    "Conv": (2, "inputs_orders"),
    "ConvTranspose": (3, "inputs_orders"),
    "ExpandDims": (1, "axis"),
    "Flatten": (1, ""),
    "FullyConnected": (2, "inputs_orders"),
    "Gather": (2, "indices_dtype params_dtype validate_indices"),
    "GatherV2": (2, "axis indices_dtype params_dtype"),
    "Identity": (1, ""),
    "Input": (0, ""),
    "LRN": (1, "window_size alpha beta k inputs_orders"),
    "LeakyRelu": (1, "alpha"),
    MARKER: (None, ""),
    "Pad": (2, ""),
    "Pool": (1, "func kernel inputs_orders"),
    "Reduce": (1, "func axes"),
    "Reshape": (2, ""),
    "Shape": (1, ""),
    "Softmax": (1, ""),
    "Squeeze": (1, ""),
    "Stack": (None, ""),
    "StridedSlice": (4, "begin_mask end_mask shrink_axis_mask"),
    "Transpose": (1, "permutation"),
    "Unary": (1, "func"),
}


@dataclass(slots=True)
class Node:
    """A Const's `values` are bytes, or an array that is yet to be stored."""

    id: str
    operation: str
    inputs: list[str] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def plugin(self) -> str | None:
        return self.operation[1:] if self.operation.startswith("_") else None

    def get(self, name: str, default: Any) -> Any:
        value = self.fields.get(name)
        return default if value is None else value

    @property
    def plugin_fields(self) -> dict[str, Any]:
        """What reaches a plugin's creator: the fields with a type suffix, without it."""
        return {key.rpartition("_u_")[0]: value for key, value in self.fields.items() if "_u_" in key}


def nodes_of(
    meta: pb.MetaGraph, weights: Mapping[str, Array] | None = None, decoder: FieldDecoder | None = None
) -> list[Node]:
    """`weights` has the referenced data that is yet to be stored, by its key. `decoder` may hold the rest already."""
    decoder, nodes = decoder or FieldDecoder(meta), []
    for stored in main_graph(meta).nodes:
        try:
            fields = decoder.fields(stored)
        except NodeError:
            fields = {}  # which `validate` refuses
        if weights and "values" in fields and stored.fields["values"].ref in weights:
            fields["values"] = weights[stored.fields["values"].ref]
        nodes.append(Node(stored.id, stored.operation, list(stored.inputs), fields))
    return nodes


def in_parsing_order(nodes: Sequence[Node]) -> list[Node]:
    """As in the file, but each after its inputs. A node on a loop comes before an input, which it then lacks."""
    by_id = {node.id: node for node in nodes}
    order = inputs_first(list(by_id), lambda name: [each for each in by_id[name].inputs if each in by_id])
    return [by_id[name] for name in order]


def slice_bounds(masks: Mapping[str, Any], axis: int, begin: int, end: int) -> tuple[int | None, int | None]:
    """Of a StridedSlice. None runs to the edge."""
    from_start, to_end = masks["begin_mask"] >> axis & 1, masks["end_mask"] >> axis & 1
    return None if from_start else begin, None if to_end else end


def validate(node: Node) -> None:
    require(node.operation in _SIGNATURES, f"has no operation {node.operation}")
    count, needed = _SIGNATURES[node.operation]
    if count is None:
        require(node.inputs, f"wants inputs for {node.operation}")
    else:
        require(len(node.inputs) == count, f"wants {count} inputs for {node.operation}, and it has {len(node.inputs)}")
    for name in needed.split():
        require(name in node.fields, f"wants the field `{name}`")
    if node.operation in FUNCTIONS:
        require(node.fields["func"] in FUNCTIONS[node.operation], f"has no function `{node.fields['func']}`")
    if "implicit_padding" in node.fields:
        require(node.fields["implicit_padding"] == "same", "knows no implicit_padding but `same`")
        require("padding" not in node.fields, "takes either `padding` or `implicit_padding`")


def dtype_of(node: Node) -> np.dtype[Any]:
    dtype: np.dtype[Any] = node.fields.get("dtype", np.dtype("float32"))
    require(dtype is not None, "has no type for it (bool, uint8, float64 or string)")
    if dtype.type not in (np.float32, np.float16, np.int32):
        raise RefusedError(f"has no {dtype}")
    return dtype
