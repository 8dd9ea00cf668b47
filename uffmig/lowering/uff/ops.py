"""TensorFlow's ops as UFF's built-in operations."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import attr, name_of, origin
from uffmig.frontend.old_parser.nodes import slice_bounds
from uffmig.frontend.reading.uff_ops import ACTIVATIONS, BINARY, UNARY
from uffmig.frontend.surgery.inputs import is_float_cast
from uffmig.lowering.idioms import is_channels_last
from uffmig.lowering.uff.writer import TO_ONNX, Writer, write_custom, writes

_BINARY = {op: func for func, op in BINARY.items()} | {"Add": "add", "RealDiv": "div"}


def _data_order(node: ir.Node) -> str:
    return "N+C" if is_channels_last(node) else "NC+"


@writes("Placeholder")
def _placeholder(w: Writer, node: ir.Node) -> None:
    dtype = attr(node, "dtype", np.dtype("float32"))
    if dtype == np.uint8 and all(is_float_cast(reader) for reader in node.successors()):
        dtype = np.dtype("float32")
        w.notes.append((name_of(node), "UFF has no uint8: this input takes the same values as float32."))
    shape = w.input_shapes.get(name_of(node)) or attr(node, "shape", ())
    w.emit(node, "Input", (), dtype=dtype, shape=list(shape))


@writes("Cast")
def _cast(w: Writer, node: ir.Node) -> None:
    source, before = attr(node, "SrcT", None), producer(inputs(node)[0])
    is_round_trip = before.op_type == "Cast" and attr(before, "SrcT", None) == np.float32
    if source == np.uint8 and before.op_type == "Placeholder" and is_float_cast(node):
        w.emit(node, "Identity")
    elif source in (np.int32, np.int64) and is_round_trip and is_float_cast(node):
        _truncate(w, node, inputs(before)[0])
    else:
        write_custom(w, node)


def _truncate(w: Writer, node: ir.Node, x: ir.Value) -> None:
    """The parser converts no types, but it can round each sign's part down."""
    fact, parts = w.fact(x), []
    for signed in (w.ref(x), w.helper(node, "Unary", [w.ref(x)], fact, func="neg")):
        positive = w.helper(node, "Activation", [signed], fact, func="relu")
        parts.append(w.helper(node, "Unary", [positive], fact, func="floor"))
    w.emit(node, "Binary", parts, func="sub")


@writes("Const")
def _const(w: Writer, node: ir.Node) -> None:
    w.editor.constant(name_of(node), attr(node, "value"))


@writes("Identity", "StopGradient", "PreventGradient", "Snapshot", "CheckNumerics", "PlaceholderWithDefault")
def _identity(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Identity", w.refer(inputs(node)[:1]))


@writes("Shape", "Pad")
def _unchanged(w: Writer, node: ir.Node) -> None:
    w.emit(node, node.op_type)


@writes(*_BINARY)
def _binary(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Binary", func=_BINARY[node.op_type])


@writes("BiasAdd")
def _bias_add(w: Writer, node: ir.Node) -> None:
    x, bias = inputs(node)
    if is_channels_last(node):
        term = w.ref(bias)
    else:
        shape = [-1] + [1] * (w.rank(x, default=4) - 2)
        array = w.known(bias)
        if array is not None:
            term = w.editor.constant(w.editor.fresh(f"{name_of(node)}/bias"), array.reshape(shape))
        else:
            term = w.helper(node, "Reshape", [w.ref(bias), w.editor.ints(f"{name_of(node)}/shape", shape)], None)
    w.emit(node, "Binary", [w.ref(x), term], func="add")


@writes(*(func.capitalize() for func in f"{UNARY} {ACTIVATIONS}".split()))
def _function(w: Writer, node: ir.Node) -> None:
    func = node.op_type.lower()
    w.emit(node, "Activation" if func in ACTIVATIONS.split() else "Unary", func=func)


@writes("LeakyRelu")
def _leaky_relu(w: Writer, node: ir.Node) -> None:
    w.emit(node, "LeakyRelu", alpha=attr(node, "alpha", 0.2))


@writes("Softmax")
def _softmax(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Softmax", axis=0, inputs_orders=w.editor.orders("N+C"))


@writes("LRN")
def _lrn(w: Writer, node: ir.Node) -> None:
    fields = {"window_size": attr(node, "depth_radius", 5), "k": attr(node, "bias", 1.0)}
    fields |= {"alpha": attr(node, "alpha", 1.0), "beta": attr(node, "beta", 0.5)}
    w.emit(node, "LRN", inputs_orders=w.editor.orders("NC+"), **fields)


@writes("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(w: Writer, node: ir.Node) -> None:
    if attr(node, "is_training", True):
        raise NodeError(f"it was frozen in training mode, and UFF's BatchNorm takes no batch statistics. {TO_ONNX}")
    orders = w.editor.orders(_data_order(node))
    w.emit(node, "BatchNorm", epsilon=attr(node, "epsilon", 1e-4), inputs_orders=orders)


@writes("MatMul")
def _matmul(w: Writer, node: ir.Node) -> None:
    left = "CN" if attr(node, "transpose_a", False) else "NC"
    right = "KC" if attr(node, "transpose_b", False) else "CK"
    w.emit(node, "FullyConnected", inputs_orders=w.editor.orders(left, right))


@writes("Sum", "Prod", "Max", "Min", "Mean")
def _reduce(w: Writer, node: ir.Node) -> None:
    x, axes = inputs(node)
    keep = attr(node, "keep_dims", False)
    chosen = np.ravel(w.constant(axes, "axes")).tolist()
    w.emit(node, "Reduce", [w.ref(x)], func=node.op_type.lower(), axes=chosen, keepdims=keep)


def _axis(w: Writer, value: ir.Value) -> int:
    return int(np.ravel(w.constant(value, "axis"))[0])


@writes("ArgMax", "ArgMin", "ExpandDims")
def _with_axis(w: Writer, node: ir.Node) -> None:
    x, axis = inputs(node)
    w.emit(node, node.op_type, [w.ref(x)], axis=_axis(w, axis))


@writes("Reshape")
def _reshape(w: Writer, node: ir.Node) -> None:
    # NVIDIA's converter goes by the name alone, and so loses any other target shape.
    if "flatten" in "".join(name_of(node).lower().split("/")[-2:-1]) and _flattens(w, node):
        w.emit(node, "Flatten", w.refer(inputs(node)[:1]))
    else:
        w.emit(node, "Reshape")


def _flattens(w: Writer, reshape: ir.Node) -> bool:
    x, target = inputs(reshape)
    before, after, sizes = w.fact(x), w.fact(reshape.outputs[0]), w.fact(target)
    if before and after:
        return after.shape == (*before.shape[:1], math.prod(before.shape[1:]))
    is_pair = origin(target).op_type == "Pack" and len(origin(target).inputs) == 2
    return is_pair or (sizes is not None and sizes.shape == (2,))


@writes("Squeeze")
def _squeeze(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Squeeze", axes=attr(node, "squeeze_dims", []))


@writes("Transpose")
def _transpose(w: Writer, node: ir.Node) -> None:
    x, permutation = inputs(node)
    w.emit(node, "Transpose", [w.ref(x)], permutation=w.constant(permutation, "permutation"))


@writes("ConcatV2")
def _concat(w: Writer, node: ir.Node) -> None:
    parts, axis = inputs(node), attr(node, "axis", None)
    if axis is None:
        axis = _axis(w, parts.pop())
    w.emit(node, "Concat", w.refer(parts), axis=axis)


@writes("Pack")
def _pack(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Stack", axis=attr(node, "axis", 0))


@writes("Gather", "GatherV2")
def _gather(w: Writer, node: ir.Node) -> None:
    if attr(node, "batch_dims", 0):
        raise NodeError(f"UFF's Gather has no batch_dims. {TO_ONNX}")
    fields = {"params_dtype": attr(node, "Tparams", None), "indices_dtype": attr(node, "Tindices", None)}
    if node.op_type == "Gather":
        fields["validate_indices"] = attr(node, "validate_indices", True)
    else:
        fields["axis"] = _axis(w, inputs(node)[2])
    w.emit(node, node.op_type, w.refer(inputs(node)[:2]), **fields)


@writes("StridedSlice")
def _strided_slice(w: Writer, node: ir.Node) -> None:
    masks = {f"{kind}_mask": attr(node, f"{kind}_mask", 0) for kind in ("begin", "end", "shrink_axis")}
    ellipsis, new_axes = attr(node, "ellipsis_mask", 0), attr(node, "new_axis_mask", 0)
    if not (ellipsis or new_axes):
        w.emit(node, "StridedSlice", **masks)
        return
    # UFF has neither mask: spell the ellipsis out, and add new axes first.
    x, *vectors = inputs(node)
    entries = list(zip(*(w.constant(vector, "bounds") for vector in vectors), strict=True))
    data, fact, shrink = w.ref(x), w.fact(x), 0
    rows: list[tuple[int | None, int | None, int]] = []
    for at, (begin, end, stride) in enumerate(entries):
        if ellipsis >> at & 1:
            rows += [(None, None, 1)] * (w.rank(x) + (new_axes & ~ellipsis).bit_count() - len(entries) + 1)
        elif new_axes >> at & 1:
            fact = fact and fact.resized([*fact.shape[: len(rows)], 1, *fact.shape[len(rows) :]])
            data = w.helper(node, "ExpandDims", [data], fact, axis=len(rows))
            rows.append((None, None, 1))
        else:
            shrink |= (masks["shrink_axis_mask"] >> at & 1) << len(rows)
            rows.append((*slice_bounds(masks, at, begin, end), stride))
    w.editor.strided_slice(name_of(node), data, rows, shrink)


def _spatial_axes(node: ir.Node) -> list[int]:
    return [1, 2] if is_channels_last(node) else [2, 3]


def _spatial(node: ir.Node, name: str) -> list[int]:
    values = attr(node, name, [1, 1, 1, 1])
    spatial = [values[axis] for axis in _spatial_axes(node)]
    if np.prod(values) != np.prod(spatial):
        raise NodeError(f"UFF's windows slide over height and width only, and its {name} is {values}. {TO_ONNX}")
    return spatial


def _common_fields(node: ir.Node) -> dict[str, Any]:
    strides = _spatial(node, "strides")
    return {"strides": strides, "implicit_padding": "same" if attr(node, "padding") == "SAME" else None}


def _pad_amounts(w: Writer, node: ir.Node) -> Array | None:
    """The rows of (before, after) by which a node pads with zeros, if that is what it does."""
    if node.op_type not in ("Pad", "PadSpace"):
        return None
    amounts = w.known(inputs(node)[1])
    if amounts is None or node.op_type == "Pad":
        return amounts
    return np.pad(amounts, [(1, w.rank(inputs(node)[0], default=4) - 1 - len(amounts)), (0, 0)])


@writes("PadSpace")
def _pad_space(w: Writer, node: ir.Node) -> None:
    amounts = _pad_amounts(w, node)
    if amounts is None:
        raise NodeError("UFF needs the padding of a dilated convolution to be constant. Give its size with --shape.")
    w.emit(node, "Pad", [w.ref(inputs(node)[0]), w.editor.ints(f"{name_of(node)}/amounts", amounts)])


def _padded_input(w: Writer, node: ir.Node) -> tuple[str, list[int] | None]:
    """The data input and the `padding` field, which can only add the same zeros on both sides of height and width."""
    x, padding = inputs(node)[0], attr(node, "padding")
    found = _pad_amounts(w, origin(x)) if padding == "VALID" else None
    if padding == "EXPLICIT":
        amounts, unpadded = np.reshape(attr(node, "explicit_paddings"), (4, 2)), x
    elif found is not None:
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
    if attr(node, "dilations", None):
        fields["dilation"] = _spatial(node, "dilations")
    w.emit(node, "Conv", [data, w.ref(weights)], inputs_orders=w.editor.orders(_data_order(node), "+CK"), **fields)


def _groups(w: Writer, node: ir.Node, x: ir.Value, weights: ir.Value) -> int | None:
    kernel, data = w.fact(weights), w.fact(x)
    if node.op_type == "DepthwiseConv2dNative":
        if kernel is None:
            raise NodeError("UFF needs the shape of its weights. Give the input's size with --shape.")
        return int(kernel.shape[2])
    if kernel is None or data is None or data.rank != 4:
        return None
    channels = data.shape[-1 if is_channels_last(node) else 1]
    if isinstance(channels, int) and channels > kernel.shape[2] and channels % kernel.shape[2] == 0:
        raise NodeError(f"UFF's grouped convolution is the depthwise one only. {TO_ONNX}")
    return None


@writes("Conv2DBackpropInput")
def _conv_transpose(w: Writer, node: ir.Node) -> None:
    if attr(node, "padding") == "EXPLICIT" or _spatial(node, "dilations") != [1, 1]:
        raise NodeError(f"UFF's ConvTranspose has neither dilation nor explicit padding. {TO_ONNX}")
    orders = w.editor.orders(_data_order(node), "+KC")
    w.emit(node, "ConvTranspose", w.refer(inputs(node)[::-1]), inputs_orders=orders, **_common_fields(node))


@writes("MaxPool", "AvgPool")
def _pool(w: Writer, node: ir.Node) -> None:
    if attr(node, "padding") == "EXPLICIT":
        raise NodeError(f"what the UFF parser does with a pool's explicit padding is not known. {TO_ONNX}")
    # A Pad in front stays a node: folded into `padding`, its zeros would not take part.
    fields = _common_fields(node) | {"func": node.op_type[:3].lower(), "kernel": _spatial(node, "ksize")}
    w.emit(node, "Pool", inputs_orders=w.editor.orders(_data_order(node)), **fields)
