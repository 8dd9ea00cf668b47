"""Convolutions and pools as UFF operations."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr, name_of, origin
from uffmig.lowering.uff.ops import data_order
from uffmig.lowering.uff.writer import TO_ONNX, Writer, writes


def _spatial_axes(node: ir.Node) -> list[int]:
    return [2, 3] if data_order(node) == "NC+" else [1, 2]


def _spatial(node: ir.Node, name: str) -> list[int]:
    values = attr(node, name, [1, 1, 1, 1])
    spatial = [values[axis] for axis in _spatial_axes(node)]
    if np.prod(values) != np.prod(spatial):
        raise NodeError(f"UFF's windows slide over height and width only, and its {name} is {values}. {TO_ONNX}")
    return spatial


def _common_fields(node: ir.Node) -> dict[str, Any]:
    return {
        "strides": _spatial(node, "strides"),
        "implicit_padding": "same" if attr(node, "padding") == "SAME" else None,
    }


def _pad_amounts(w: Writer, node: ir.Node) -> Array | None:
    """The rows of (before, after) by which a node pads with zeros, if that is what it does."""
    if node.op_type not in ("Pad", "PadSpace") or (amounts := w.known(inputs(node)[1])) is None:
        return None
    if node.op_type == "Pad":
        return amounts
    rank = fact.rank if (fact := w.fact(inputs(node)[0])) else 4
    return np.pad(amounts, [(1, rank - 1 - len(amounts)), (0, 0)])


@writes("PadSpace")
def _pad_space(w: Writer, node: ir.Node) -> None:
    if (amounts := _pad_amounts(w, node)) is None:
        raise NodeError("UFF needs the padding of a dilated convolution to be constant. Give its size with --shape.")
    w.emit(node, "Pad", [w.ref(inputs(node)[0]), w.editor.ints(f"{name_of(node)}/amounts", amounts)])


def _padded_input(w: Writer, node: ir.Node) -> tuple[str, list[int] | None]:
    """The data input and the `padding` field, which can only add the same zeros on both sides of height and width."""
    x, padding = inputs(node)[0], attr(node, "padding")
    if padding == "EXPLICIT":
        amounts, unpadded = np.reshape(attr(node, "explicit_paddings"), (4, 2)), x
    elif padding == "VALID" and (found := _pad_amounts(w, origin(x))) is not None:
        amounts, unpadded = found, inputs(origin(x))[0]
    else:
        return w.ref(x), None
    spatial = amounts[_spatial_axes(node)]
    if (spatial[:, 0] == spatial[:, 1]).all() and amounts.min() >= 0 and spatial.sum() == amounts.sum():
        return w.ref(unpadded), spatial[:, 0].tolist()
    if padding == "EXPLICIT":
        fact = w.fact(x)
        fact = fact and fact.resized(size + sum(row) for size, row in zip(fact.shape, amounts.tolist(), strict=True))
        return w.helper(node, "Pad", [w.ref(x), w.editor.ints(f"{name_of(node)}/paddings", amounts)], fact), None
    return w.ref(x), None


@writes("Conv2D", "DepthwiseConv2dNative")
def _conv(w: Writer, node: ir.Node) -> None:
    x, weights = inputs(node)
    data, padding = _padded_input(w, node)
    fields = _common_fields(node) | {"padding": padding, "number_groups": _groups(w, node, x, weights)}
    fields["dilation"] = _spatial(node, "dilations") if attr(node, "dilations", None) else None
    w.emit(node, "Conv", [data, w.ref(weights)], inputs_orders=w.editor.orders(data_order(node), "+CK"), **fields)


def _groups(w: Writer, node: ir.Node, x: ir.Value, weights: ir.Value) -> int | None:
    kernel, data = w.fact(weights), w.fact(x)
    if node.op_type == "DepthwiseConv2dNative":
        if kernel is None:
            raise NodeError("UFF needs the shape of its weights. Give the input's size with --shape.")
        return int(kernel.shape[2])
    channels = data.shape[1 if data_order(node) == "NC+" else -1] if data and data.rank == 4 else None
    if kernel and isinstance(channels, int) and channels > kernel.shape[2] and channels % kernel.shape[2] == 0:
        raise NodeError(f"UFF's grouped convolution is the depthwise one only. {TO_ONNX}")
    return None


@writes("Conv2DBackpropInput")
def _conv_transpose(w: Writer, node: ir.Node) -> None:
    if attr(node, "padding") == "EXPLICIT" or _spatial(node, "dilations") != [1, 1]:
        raise NodeError(f"UFF's ConvTranspose has neither dilation nor explicit padding. {TO_ONNX}")
    orders = w.editor.orders(data_order(node), "+KC")
    w.emit(node, "ConvTranspose", w.refer(inputs(node)[::-1]), inputs_orders=orders, **_common_fields(node))


@writes("MaxPool", "AvgPool")
def _pool(w: Writer, node: ir.Node) -> None:
    if attr(node, "padding") == "EXPLICIT":
        raise NodeError(f"what the UFF parser does with a pool's explicit padding is not known. {TO_ONNX}")
    # A Pad in front stays a node: folded into `padding`, its zeros would not take part.
    fields = _common_fields(node) | {"func": node.op_type[:3].lower(), "kernel": _spatial(node, "ksize")}
    w.emit(node, "Pool", w.refer(inputs(node)), inputs_orders=w.editor.orders(data_order(node)), **fields)
