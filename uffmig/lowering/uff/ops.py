"""TensorFlow's ops as UFF's built-in operations, other than those with a window."""

from __future__ import annotations

import math

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import attr, name_of, origin
from uffmig.frontend.reading.uff_ops import ACTIVATIONS, BINARY, UNARY
from uffmig.lowering.uff.writer import TO_ONNX, Writer, write_custom, writes

_BINARY = {op: func for func, op in BINARY.items()} | {"Add": "add", "RealDiv": "div"}


def data_order(node: ir.Node) -> str:
    return "NC+" if attr(node, "data_format", "NHWC") == "NCHW" else "N+C"


@writes("Placeholder")
def _placeholder(w: Writer, node: ir.Node) -> None:
    dtype = attr(node, "dtype", np.dtype("float32"))
    if dtype == np.uint8 and all(_is_float_cast(reader) for reader in node.successors()):
        dtype = np.dtype("float32")
        w.notes.append((name_of(node), "UFF has no uint8: this input takes the same values as float32."))
    shape = w.input_shapes.get(name_of(node)) or attr(node, "shape", ())
    w.emit(node, "Input", (), dtype=dtype, shape=list(shape))


def _is_float_cast(node: ir.Node) -> bool:
    return node.op_type == "Cast" and attr(node, "DstT", None) == np.float32


@writes("Cast")
def _cast(w: Writer, node: ir.Node) -> None:
    source, before = attr(node, "SrcT", None), producer(inputs(node)[0])
    is_round_trip = before.op_type == "Cast" and attr(before, "SrcT", None) == np.float32
    if source == np.uint8 and before.op_type == "Placeholder" and _is_float_cast(node):
        w.emit(node, "Identity", w.refer(inputs(node)))
    elif source in (np.int32, np.int64) and is_round_trip and _is_float_cast(node):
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
    w.emit(node, node.op_type, w.refer(inputs(node)))


@writes(*_BINARY)
def _binary(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Binary", w.refer(inputs(node)), func=_BINARY[node.op_type])


@writes("BiasAdd")
def _bias_add(w: Writer, node: ir.Node) -> None:
    x, bias = inputs(node)
    if data_order(node) == "N+C":
        term = w.ref(bias)
    else:
        shape = [-1] + [1] * ((fact.rank if (fact := w.fact(x)) else 4) - 2)
        if (array := w.known(bias)) is not None:
            term = w.editor.constant(w.editor.fresh(f"{name_of(node)}/bias"), array.reshape(shape))
        else:
            term = w.helper(node, "Reshape", [w.ref(bias), w.editor.ints(f"{name_of(node)}/shape", shape)], None)
    w.emit(node, "Binary", [w.ref(x), term], func="add")


@writes(*(func.capitalize() for func in f"{UNARY} {ACTIVATIONS}".split()))
def _function(w: Writer, node: ir.Node) -> None:
    func = node.op_type.lower()
    w.emit(node, "Activation" if func in ACTIVATIONS.split() else "Unary", w.refer(inputs(node)), func=func)


@writes("LeakyRelu")
def _leaky_relu(w: Writer, node: ir.Node) -> None:
    w.emit(node, "LeakyRelu", w.refer(inputs(node)), alpha=attr(node, "alpha", 0.2))


@writes("Softmax")
def _softmax(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Softmax", w.refer(inputs(node)), axis=0, inputs_orders=w.editor.orders("N+C"))


@writes("LRN")
def _lrn(w: Writer, node: ir.Node) -> None:
    fields = {"window_size": attr(node, "depth_radius", 5), "k": attr(node, "bias", 1.0)}
    fields |= {"alpha": attr(node, "alpha", 1.0), "beta": attr(node, "beta", 0.5)}
    w.emit(node, "LRN", w.refer(inputs(node)), inputs_orders=w.editor.orders("NC+"), **fields)


@writes("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_norm(w: Writer, node: ir.Node) -> None:
    if attr(node, "is_training", True):
        raise NodeError(f"it was frozen in training mode, and UFF's BatchNorm takes no batch statistics. {TO_ONNX}")
    orders = w.editor.orders(data_order(node))
    w.emit(node, "BatchNorm", w.refer(inputs(node)), epsilon=attr(node, "epsilon", 1e-4), inputs_orders=orders)


@writes("MatMul")
def _matmul(w: Writer, node: ir.Node) -> None:
    left = "CN" if attr(node, "transpose_a", False) else "NC"
    right = "KC" if attr(node, "transpose_b", False) else "CK"
    w.emit(node, "FullyConnected", w.refer(inputs(node)), inputs_orders=w.editor.orders(left, right))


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
    x, target = inputs(node)
    before, after = w.fact(x), w.fact(node.outputs[0])
    # NVIDIA's converter goes by the name alone, and so loses any other target shape.
    if "flatten" in "".join(name_of(node).lower().split("/")[-2:-1]):
        if before and after:
            is_flat = after.shape == (*before.shape[:1], math.prod(before.shape[1:]))
        else:
            is_flat = (fact := w.fact(target)) is not None and fact.shape == (2,)
            is_flat = is_flat or (origin(target).op_type == "Pack" and len(origin(target).inputs) == 2)
        if is_flat:
            return w.emit(node, "Flatten", [w.ref(x)])
    return w.emit(node, "Reshape", w.refer([x, target]))


@writes("Squeeze")
def _squeeze(w: Writer, node: ir.Node) -> None:
    w.emit(node, "Squeeze", w.refer(inputs(node)), axes=attr(node, "squeeze_dims", []))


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
    w.emit(node, "Stack", w.refer(inputs(node)), axis=attr(node, "axis", 0))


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
        return w.emit(node, "StridedSlice", w.refer(inputs(node)), **masks)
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
            from_start, to_end = masks["begin_mask"] >> at & 1, masks["end_mask"] >> at & 1
            rows.append((None if from_start else begin, None if to_end else end, stride))
    w.editor.strided_slice(name_of(node), data, rows, shrink)
    return None
