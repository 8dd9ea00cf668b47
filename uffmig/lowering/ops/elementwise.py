"""Activations, arithmetic, comparisons and casts."""

from __future__ import annotations

import functools

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import UnsupportedError
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.folding import is_natural
from uffmig.lowering.idioms import cast, is_channels_last, per_region, same_type, unsqueeze, where
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor

_SAME_NAME = """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor Log Neg Reciprocal Relu Round Selu Sigmoid Sign
    Sin Sinh Softplus Softsign Sqrt Tan Tanh
"""
_UNARY = {op: op for op in _SAME_NAME.split()}
_UNARY |= {"Inv": "Reciprocal", "IsNan": "IsNaN", "LogicalNot": "Not", "Rint": "Round"}
_BINARY = {op: op for op in ("Add", "Div", "Greater", "Less", "Mul", "Pow", "Sub")} | {
    "AddV2": "Add",
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
}


@lowers("Const")
def const(b: Builder, node: ir.Node, *_controls: Tensor) -> Tensor:
    return b.weights(attr(node, "value"))


@lowers("Identity", "StopGradient", "PreventGradient", "Snapshot", "CheckNumerics", "EnsureShape")
@lowers("GuaranteeConst", "PlaceholderWithDefault")
def identity(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return x


@lowers("Print")
def unprinted(b: Builder, node: ir.Node, x: Tensor, *_printed: Tensor) -> Tensor:
    return x


@lowers("IdentityN")
def identity_n(b: Builder, node: ir.Node, *tensors: Tensor) -> tuple[Tensor, ...]:
    return tensors


@lowers("Cast")
def convert_type(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    dtype = attr(node, "DstT", None)
    if dtype is None:
        raise UnsupportedError(
            "casts to a type that the file cannot state or TensorRT lacks. Convert the frozen graph."
        )
    # Bytes end up as float32, which would not wrap around.
    if dtype == np.uint8 and x.dtype.kind in "iu" and x.dtype != dtype:
        x = floor_mod(b, node, cast(b, x, np.int32), b.const(256, np.int32))
    elif dtype == np.int8 and x.dtype == np.uint8:
        x = cast(b, x, np.int32)
    return cast(b, x, dtype)


@lowers(*_UNARY)
def unary(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    op = _UNARY[node.op_type]
    if x.dtype.kind != "f" and op in ("Relu", "Round"):  # ONNX has these for floats only
        return b.op("Max", x, b.const(0, x.dtype)) if op == "Relu" else x
    return b.op(op, x)


@lowers(*_BINARY)
def binary(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    return b.op(_BINARY[node.op_type], *same_type(b, left, right))


@lowers("AddN")
def add_n(b: Builder, node: ir.Node, first: Tensor, *rest: Tensor) -> Tensor:
    return functools.reduce(lambda total, term: b.op("Add", total, term), rest, first)


@lowers("BiasAdd", "BiasAddV1", "BiasAddRegions")
def bias_add(b: Builder, node: ir.Node, x: Tensor, bias: Tensor) -> Tensor:
    if node.op_type == "BiasAddRegions" and x.rank in (3, 5):
        return per_region(b, x, lambda t: bias_add(b, node, t, bias))
    return b.op("Add", x, bias if is_channels_last(node) else unsqueeze(b, bias, range(1, x.rank - 1)))


@lowers("Square")
def square(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Mul", x, x)


@lowers("SquaredDifference")
def squared_difference(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    return square(b, node, b.op("Sub", left, right))


@lowers("Rsqrt")
def rsqrt(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Reciprocal", b.op("Sqrt", x))


@lowers("Log1p")
def log1p(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Log", b.op("Add", x, b.const(1, x.dtype)))


@lowers("Expm1")
def expm1(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Sub", b.op("Exp", x), b.const(1, x.dtype))


@lowers("Erfc")
def erfc(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Sub", b.const(1, x.dtype), b.op("Erf", x))


@lowers("IsFinite")
def is_finite(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Less", b.op("Abs", x), b.const(np.inf, x.dtype))


@lowers("Relu6")
def relu6(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Clip", x, b.const(0, x.dtype), b.const(6, x.dtype))


@lowers("LeakyRelu")
def leaky_relu(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("LeakyRelu", x, alpha=float(attr(node, "alpha", 0.2)))


@lowers("ClipByValue")
def clip_by_value(b: Builder, node: ir.Node, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return b.op("Max", b.op("Min", x, high), low)


@lowers("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(b: Builder, node: ir.Node, x: Tensor, *limits: Tensor) -> Tensor:
    """TensorFlow's float32 arithmetic step by step, since a last bit decides how a value is rounded."""
    stated = [np.array(attr(node, *entry), np.float32) for entry in (("min", -6), ("max", 6))]
    low, high = [limit.const for limit in limits] if limits else stated
    if low is None or high is None:
        raise UnsupportedError("its range is computed at run time, as in training. Export the evaluation graph.")
    first, last = np.float32(attr(node, "narrow_range", False)), np.float32(2 ** attr(node, "num_bits", 8) - 1)
    has_range = (low != 0) | (high != 0)  # one that was never trained, or a pruned channel's, gives zeros
    if not has_range.any():
        return b.op("Mul", x, b.const(0, x.dtype))
    high = np.where(has_range, high, np.float32(1))
    step = (high - low) / (last - first)
    zero = np.floor((first - low / step).clip(first, last) + np.float32(0.5))
    least, most = b.const((first - zero) * step), b.const((last - zero) * step * has_range)
    shifted = b.op("Sub", b.op("Max", b.op("Min", x, most), least), least)
    levels = b.op("Add", b.op("Mul", shifted, b.const((last - first) / (high - low))), b.const(0.5, x.dtype))
    return b.op("Add", b.op("Mul", b.op("Floor", levels), b.const(step)), least)


@lowers("DivNoNan")
def div_no_nan(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    zero = b.const(0, right.dtype)
    return b.op("Where", b.op("Equal", right, zero), zero, b.op("Div", left, right))


@lowers("FloorMod")
def floor_mod(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    left, right = same_type(b, left, right)
    return b.op("Sub", left, b.op("Mul", floor_div(b, node, left, right), right))


@lowers("FloorDiv")
def floor_div(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    left, right = same_type(b, left, right)
    if left.dtype.kind == "f":
        return b.op("Floor", b.op("Div", left, right))
    if left.const is not None and right.const is not None and right.const.all():
        return b.const(left.const // right.const)
    if is_natural(left.symbolic) and is_natural(right.known):
        return b.op("Div", left, right)
    # Integer Div rounds toward zero: step down where the remainder's sign is not the divisor's.
    quotient = b.op("Div", left, right)
    remainder = b.op("Sub", left, b.op("Mul", quotient, right))
    too_high = b.op("Less", b.op("Mul", remainder, b.op("Sign", right)), b.const(0, left.dtype))
    result = b.op("Sub", quotient, cast(b, too_high, left.dtype))
    if left.known is not None and right.const is not None and right.const.all():
        return b.knowing(result, np.asarray(left.known // right.const.astype(object), dtype=object))
    return result


@lowers("Equal", "NotEqual")
def equal(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    if left.dtype == bool:  # TensorRT before 8.5 cannot compare BOOL
        left, right = cast(b, left, np.int32), cast(b, right, np.int32)
    result = b.op("Equal", *same_type(b, left, right))
    return result if node.op_type == "Equal" else b.op("Not", result)


@lowers("Select", "SelectV2")
def select(b: Builder, node: ir.Node, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    if node.op_type == "Select" and condition.rank == 1:  # the first version picks whole rows
        condition = unsqueeze(b, condition, range(1, if_true.rank))
    yes, no = same_type(b, if_true, if_false)
    return where(b, condition, yes, no)
