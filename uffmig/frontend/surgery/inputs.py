"""Give each input its binding: from `--shape`, from the old `registerInput` call, or from the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError, NodeError, suggest
from uffmig.core.tensors import Array, without_ones
from uffmig.core.text import shell_word
from uffmig.formats.model_files import UFF, UFF_TEXT
from uffmig.formats.onnx_graphs import producer
from uffmig.frontend.graph import Graph, attr, new_node, readers, spec_of
from uffmig.frontend.maps.edges import port_among
from uffmig.frontend.surgery.layouts import (
    TO_CHANNELS_FIRST,
    TO_CHANNELS_LAST,
    Layer,
    first_layer,
    is_channels_first_input,
)

Shape = tuple[int, ...]  # -1 is a free size


@dataclass
class Input:
    name: str
    value: ir.Value
    dtype: np.dtype[Any] | None
    declared: Shape | None
    shape: Shape | None
    batch_is_stated: bool = False  # by the user, so not ours to free
    is_interleaved: bool = False  # the binding is an image with its channels last
    # The way from the binding to the tensor that the graph expects: at most one of the two.
    permutation: Shape | None = None
    item_shape: Shape | None = None
    adapted: ir.Value | None = None  # the result of either

    @property
    def graph_shape(self) -> Shape | None:
        """The shape to declare in a UFF file, where `registerInput` and not the graph deals with the layout."""
        return self.shape if self.batch_is_stated else None

    def for_graph(self, array: Array) -> Array:
        """Rearrange data that fits the binding, so that the original graph can take it."""
        if self.permutation:
            return array.transpose(self.permutation)
        return array if self.item_shape is None else array.reshape(-1, *self.item_shape)


def bind_inputs(
    graph: Graph, shapes: Mapping[str, Sequence[int]], registered: Mapping[str, Sequence[int]], registered_nhwc: bool
) -> list[Input]:
    """The inputs in the file's order. One that cannot be bound is left with a refusal that names the flag."""
    shapes, registered = _by_node(graph, shapes, "--shape"), _by_node(graph, registered, "--uff-input")
    both = shapes.keys() & registered.keys()
    if both:
        raise InputError(f"{graph.path}: input {min(both)} has both --shape and --uff-input. Give one of them.")
    if registered_nhwc and not registered:
        raise InputError("--uff-nhwc says how to read --uff-input. Give that too, as NAME,H,W,C.")
    live = dict.fromkeys(graph.live_nodes())
    users = readers(live)
    bound = []
    for name, node in graph.nodes.items():
        is_given = name in shapes or name in registered
        if node not in live or not (node.op_type == "Placeholder" or is_given):
            continue
        declared = attr(node, "shape", None)
        if declared is not None:
            declared = tuple(max(size, -1) for size in declared)
        entry = Input(name, node.outputs[0], attr(node, "dtype", None), declared, declared)
        first = first_layer(entry.value)
        try:
            _settle_type(entry, node, users)
            if name in registered:
                _bind_registered(entry, tuple(registered[name]), registered_nhwc, first)
                entry.is_interleaved = registered_nhwc
            else:
                _bind_shape(graph, entry, shapes.get(name), first)
                is_image = len(entry.shape or ()) == 4
                entry.is_interleaved = is_image and not entry.permutation and not is_channels_first_input(entry.value)
        except NodeError as error:
            spec_of(node).refusal = spec_of(node).refusal or str(error)
        else:
            _adapt(graph, entry)
        bound.append(entry)
    names = ", ".join(entry.name for entry in bound) or "none"
    for name in (*shapes, *registered):
        if graph.nodes[name] not in live:
            graph.notes.append((name, f"No output reads this, so its given sizes are ignored. The inputs: {names}."))
    return bound


def _by_node(graph: Graph, given: Mapping[str, Sequence[int]], flag: str) -> dict[str, Sequence[int]]:
    known = [name for name, node in graph.nodes.items() if node.op_type.startswith("Placeholder")]
    found = {_input_named(name, known): sizes for name, sizes in given.items()}
    for name, sizes in found.items():
        if name not in known:
            hint = suggest(name, known) or suggest(name, graph.nodes) or f" Its inputs: {', '.join(known[:10])}."
            raise InputError(f"{graph.path} has no input {name}, which {flag} names.{hint}")
        if any(size == 0 or not -1 <= size < 2**31 for size in sizes):
            raise InputError(f"{flag} gives {name} the sizes {list(sizes)}. Each must be positive, or -1 for free.")
    return found


def _input_named(name: str, known: Sequence[str]) -> str:
    port = port_among(name, known)
    return port.tensor_name if port.tensor_name in known else port.node


def is_float_cast(node: ir.Node) -> bool:
    return node.op_type == "Cast" and attr(node, "DstT", None) == np.float32


def _settle_type(entry: Input, node: ir.Node, users: dict[ir.Value, list[ir.Node]]) -> None:
    if entry.dtype is not None:
        return
    if not all(map(is_float_cast, users.get(entry.value, []))):
        raise NodeError("the file does not say whether this input is uint8, bool or float64. Convert the frozen graph.")
    entry.dtype = np.dtype("float32")
    spec_of(node).notes.append(
        "UFF has no code for this input's type (usually uint8). The graph only casts it to float32, "
        "so the new binding takes the same values as float32."
    )


def _bind_shape(graph: Graph, entry: Input, given: Sequence[int] | None, first: Layer | None) -> None:
    is_uff = graph.format in (UFF, UFF_TEXT)
    if given is not None:
        entry.shape, entry.batch_is_stated = tuple(given), True
    elif entry.shape is None:
        example = first.example_shape if first else "-1xHxWxC"
        word = shell_word(entry.name)
        other = ""
        if is_uff:
            other = f", or the old registerInput call with --uff-input {word},C,H,W"
        elif not first:
            other = f", or with --shape {word}: if it is one number"
        raise NodeError(f"the file has no shape for this input. Give it with --shape {word}:{example}{other}.")
    elif is_uff and first and len(entry.shape) == 3:
        entry.shape = (-1, *entry.shape)  # hand-built files leave the batch out
    # Plugin maps declare their own input as the application registers it.
    is_from_a_map = spec_of(producer(entry.value)).replaced is not None
    if (is_uff or is_from_a_map) and first and first.channels_last and len(entry.shape) == 4:
        channels_if_first, channels_if_last = entry.shape[1], entry.shape[3]
        if channels_if_first == first.channels != channels_if_last and entry.shape[1:] == (entry.declared or ())[-3:]:
            entry.permutation = TO_CHANNELS_LAST
            message = f"Declared channels-first, although {first.name} is channels-last. The binding stays CHW."
            graph.notes.append((entry.name, message))


def _bind_registered(entry: Input, sizes: Shape, nhwc: bool, first: Layer | None) -> None:
    """The binding is what the application registered, with a batch axis. The graph may expect another layout."""
    if len(sizes) != 3 or min(sizes) < 1:
        raise NodeError(f"--uff-input takes three positive sizes, as in {entry.name},3,224,224.")
    entry.shape = (-1, *sizes)
    swap = TO_CHANNELS_FIRST if nhwc else TO_CHANNELS_LAST
    swapped = tuple(entry.shape[axis] for axis in swap)
    declared = entry.declared
    if first is not None:
        _check_channels(entry.name, sizes, nhwc, first)
        if first.channels_last != nhwc:
            entry.permutation = swap
    elif declared is None:
        if sum(size > 1 for size in sizes) > 1:
            raise NodeError(
                "neither a declared shape nor a first layer tells this input's layout, so --uff-input is ambiguous. "
                "Give the shape in the graph's own layout with --shape."
            )
        entry.item_shape = (max(sizes),)
    elif _fits(declared[1:], sizes):
        return
    elif _fits(declared[1:], swapped[1:]):
        entry.permutation = swap
    elif without_ones(declared[1:]) == without_ones(sizes):
        entry.item_shape = declared[1:]
    else:
        raise NodeError(
            f"--uff-input gives {list(sizes)}, which is no layout of the declared shape {list(declared)}. "
            "Correct it, or give the shape in the graph's own layout with --shape."
        )


def _fits(declared: Shape, sizes: Shape) -> bool:
    return len(declared) == len(sizes) and all(want in (-1, size) for want, size in zip(declared, sizes, strict=True))


def _check_channels(name: str, sizes: Shape, nhwc: bool, first: Layer) -> None:
    if nhwc:
        channels, other_end, turned = sizes[-1], sizes[0], (*sizes[1:], sizes[0])
        order, other = "H,W,C with --uff-nhwc", "drop --uff-nhwc if the data is planar"
    else:
        channels, other_end, turned = sizes[0], sizes[-1], (sizes[-1], *sizes[:-1])
        order, other = "C,H,W", "add --uff-nhwc if the data is interleaved"
    message = f"--uff-input gives {channels} channels, but {first.name} takes {first.channels}."
    if channels != first.channels == other_end:
        raise NodeError(f"{message} Write --uff-input {shell_word(name)},{','.join(map(str, turned))}, or {other}.")
    if first.channels and channels % first.channels:
        raise NodeError(f"{message} The order is {order}.")


def _adapt(graph: Graph, entry: Input) -> None:
    if entry.permutation:
        op, argument = "Transpose", entry.permutation
    elif entry.item_shape is not None:
        op, argument = "Reshape", (-1, *entry.item_shape)
    else:
        return
    uses = list(entry.value.uses())
    constant = new_node(f"{entry.name}/{op}/argument", "Const", value=np.array(argument, np.int32))
    adapted = entry.adapted = new_node(f"{entry.name}/{op}", op, [entry.value, constant])
    for reader, index in uses:
        reader.replace_input_with(index, adapted)
