"""TensorRT quantizes symmetrically to INT8, by Q/DQ pairs with stored scales. The rest becomes float arithmetic."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.formats.onnx_graphs import producer
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of, stored
from uffmig.transforms.repair.rules.operators import expands
from uffmig.transforms.repair.sites import FLOAT, INT8, INT32, QDQ, UINT8, Fault, Site, rule

_WHOLE = "uffmig.whole"  # in a Cast's `meta`: its input is float32, and fits the integer type as it is
_SINGLE: list[list[int]] = [[], [1]]  # the shapes of one scale or zero point for a whole tensor
_ROUNDS = "a value halfway between two steps can round the other way, and these layers lose INT8's speed"
_SUMS = "sums past 2^24 lose digits in float32, they overflow in FP16, and the layer loses INT8's speed"


@rule(None, *QDQ)
def _pair(site: Site) -> Fault | None:
    fact, dtype = facts.QUANTIZED_FORM, _integer_type(site)
    if dtype is None or not dtype.is_integer() or dtype.bitwidth < 8:
        return None
    if _is_centred_byte(site):
        return Fault(fact, "shifts it to INT8, which is exact", lambda: _centre(site), "UINT8")
    detail = _foreign_form(site, dtype)
    if not detail:
        if site.optional(2) is None and facts.ZERO_POINT.binds(site.scene.target):
            return Fault(facts.ZERO_POINT, "states it", lambda: _state_zero_point(site, dtype))
        return None
    if site.attr("block_size") or _layout(site) is None:
        return Fault(fact, "quantize the model again, symmetrically and to INT8", detail=detail)
    if all(stored(value) is not None for value in site.inputs):
        array = site.folded(site.node.outputs[0])
        if array is not None:
            return Fault(fact, "stores its result", lambda: site.replace(site.const(array, None)), detail)
    remedy = "does the same arithmetic in float32"
    if site.node.op_type == "QuantizeLinear":
        return Fault(fact, remedy, lambda: _quantize(site), detail, _ROUNDS)
    return Fault(fact, remedy, lambda: _dequantize(site), detail)


def _integer_type(site: Site) -> ir.DataType | None:
    if site.node.op_type == "DequantizeLinear":
        return site.input(0).dtype
    if site.optional(2) is not None:
        return site.input(2).dtype
    return ir.DataType(site.attr("output_dtype") or UINT8)


def _foreign_form(site: Site, dtype: ir.DataType) -> str:
    """What keeps TensorRT from running the node in INT8, if anything."""
    if dtype != INT8:
        return dtype.name
    if site.scene.target.is_before((8, 0)):
        return "any, before 8.0"
    zero = stored(site.optional(2))
    if zero is None and site.optional(2) is not None:
        return "a computed zero point"
    if zero is not None and zero.numpy().any():
        return "a zero point other than 0"
    if stored(site.input(1)) is None:
        return "a computed scale"
    if site.node.op_type == "QuantizeLinear":
        readers = site.node.outputs[0].consumers()
        return next((f"read by {node.op_type}" for node in readers if node.op_type != "DequantizeLinear"), "")
    source = site.input(0).producer()
    if source and source.op_type not in ("QuantizeLinear", "Constant"):
        return f"fed by {source.op_type}"
    return ""


def _is_centred_byte(site: Site) -> bool:
    """A pair that nothing else sees, with UINT8's middle as its zero point: ONNX Runtime's symmetric form."""
    if site.node.op_type != "QuantizeLinear" or site.node.outputs[0].is_graph_output():
        return False
    readers = site.node.outputs[0].consumers()
    zeros = [stored(node.inputs[2]) if node.inputs[2:] else None for node in (site.node, *readers)]
    is_pair = all(node.op_type == "DequantizeLinear" for node in readers)
    return is_pair and all(zero is not None and zero.dtype == UINT8 and (zero.numpy() == 128).all() for zero in zeros)


def _centre(site: Site) -> None:
    site.node.outputs[0].dtype = INT8
    for node in (site.node, *site.node.outputs[0].consumers()):
        _state_zero_point(Site(site.scene, node), INT8)
        node.attributes.pop("output_dtype", None)


def _state_zero_point(site: Site, dtype: ir.DataType) -> None:
    site.set_input(2, site.const(np.zeros(sizes_of(site.input(1)) or ()), dtype))


def _layout(site: Site) -> list[int] | None:
    """The shape in which the scale and the zero point broadcast along their axis."""
    if sizes_of(site.input(1)) in _SINGLE:
        return []
    rank = site.rank()
    if not rank:
        return None
    return [-1] + [1] * (rank - 1 - site.attr("axis", 1) % rank)


def _as_float(site: Site, value: ir.Value, shape: list[int] | None = None) -> ir.Value:
    tensor = stored(value)
    if tensor is not None:
        return site.const(tensor.numpy() if shape is None else tensor.numpy().reshape(shape), FLOAT)
    source = value.producer()
    floats = source.inputs[0] if source and source.meta.get(_WHOLE) else site.cast(value, FLOAT)
    assert floats is not None
    if shape is None or sizes_of(value) == shape:
        return floats
    return site.op("Reshape", floats, site.const(shape))


def _as_integers(site: Site, floats: ir.Value, dtype: ir.DataType) -> ir.Value:
    """The cast goes once its readers have been rewritten too."""
    floats.dtype = FLOAT
    result = site.op("Cast", floats, to=int(dtype))
    result.dtype = dtype
    producer(result).meta[_WHOLE] = True
    return result


def _rounded(site: Site, x: ir.Value, scale: ir.Value, zero: ir.Value | None, dtype: ir.DataType) -> ir.Value:
    steps = site.op("Round", site.op("Div", x, scale))
    if zero is not None:
        steps = site.op("Add", steps, zero)
    return site.op("Clip", steps, site.const(dtype.min, FLOAT), site.const(dtype.max, FLOAT))


def _quantize(site: Site) -> None:
    dtype, layout = _integer_type(site) or UINT8, _layout(site)
    scale, *zero = (_as_float(site, value, layout) for value in site.inputs[1:])
    steps = _rounded(site, site.cast(site.input(0), FLOAT), scale, next(iter(zero), None), dtype)
    site.replace(_as_integers(site, steps, dtype))


def _dequantize(site: Site) -> None:
    steps = _centred(site, site.input(0), site.optional(2), _layout(site))
    result = site.op("Mul", steps, _as_float(site, site.input(1), _layout(site)))
    site.replace_by_cast(result, FLOAT, site.node.outputs[0].dtype)


def _centred(site: Site, x: ir.Value, zero: ir.Value | None, layout: list[int] | None) -> ir.Value:
    if zero is None:
        return _as_float(site, x)
    if sizes_of(zero) in _SINGLE:
        layout = []
    weights, shift = stored(x), stored(zero)
    if weights is not None and shift is not None:
        shape = shift.shape.numpy() if layout is None else layout
        return site.const(weights.numpy().astype(np.int64) - shift.numpy().reshape(shape), FLOAT)
    return site.op("Sub", _as_float(site, x), _as_float(site, zero, layout))


@rule(facts.INT8_CONVOLUTION, "Conv", "ConvTranspose")
def _int8_convolution(site: Site) -> Fault | None:
    for value in site.inputs[:2]:
        source = value.producer()
        if source is None or source.op_type != "DequantizeLinear":
            return None
        pair = Site(site.scene, source)
        if _foreign_form(pair, _integer_type(pair) or UINT8):
            return None
    weights = site.folded(site.input(1))
    if weights is None:
        return Fault(facts.INT8_CONVOLUTION, "use TensorRT itself")
    remedy = "stores the rounded weights as floats; name another --target to keep INT8's speed"
    return Fault(facts.INT8_CONVOLUTION, remedy, lambda: site.set_input(1, site.const(weights, None)))


@expands("DynamicQuantizeLinear", caveat=_ROUNDS)
def _dynamic(site: Site, x: ir.Value) -> list[ir.Value]:
    nought, one, span = (site.const(number, FLOAT) for number in (0, 1, 255))
    low = site.op("Min", site.op("ReduceMin", x, keepdims=0), nought)
    high = site.op("Max", site.op("ReduceMax", x, keepdims=0), nought)
    scale = site.op("Where", site.op("Equal", high, low), one, site.op("Div", site.op("Sub", high, low), span))
    zero = _rounded(site, site.op("Sub", nought, low), scale, None, UINT8)
    return [_as_integers(site, _rounded(site, x, scale, zero, UINT8), UINT8), scale, _as_integers(site, zero, UINT8)]


def _knows_ranks(site: Site) -> bool:
    return all(value.shape is not None for value in site.inputs)


@expands("MatMulInteger", "ConvInteger", when=_knows_ranks, caveat=_SUMS)
def _integer_product(site: Site, a: ir.Value, b: ir.Value, *_: ir.Value) -> ir.Value:
    layouts: list[list[int] | None]
    if site.node.op_type == "ConvInteger":
        layouts = [[], [-1] + [1] * (len(b.shape or ()) - 1)]
    else:  # a vector of zero points runs along a's rows, and b's columns
        layouts = [[-1, 1] if len(sizes_of(site.optional(2)) or ()) == 1 else None, None]
    operands = [_centred(site, x, site.optional(2 + at), layouts[at]) for at, x in enumerate((a, b))]
    result = site.op(site.node.op_type.removesuffix("Integer"), *operands, **site.node.attributes)
    return site.cast(result, INT32)


def _has_plain_scales(site: Site) -> bool:
    """One for the data and the result, and one or a vector for the weights."""
    data, weights, result = (sizes_of(site.input(at)) for at in (1, 4, 6))
    return _knows_ranks(site) and data in _SINGLE and result in _SINGLE and weights is not None and len(weights) < 2


@expands("QLinearConv", "QLinearMatMul", when=_has_plain_scales, caveat=_ROUNDS)
def _between_pairs(site: Site, *inputs: ir.Value) -> ir.Value:
    """The pairs meet the rule above in the next round."""
    op = site.node.op_type.removeprefix("QLinear")
    data = site.op("DequantizeLinear", *inputs[:3])
    layout = [-1] + [1] * (len(inputs[3].shape or ()) - 1) if op == "Conv" else [-1]
    weights = site.op("Mul", _centred(site, inputs[3], inputs[5], layout), _as_float(site, inputs[4], layout))
    data.dtype = inputs[1].dtype or FLOAT
    operands = [site.cast(data, FLOAT), weights]
    for bias in inputs[8:]:
        step = site.op("Mul", _as_float(site, inputs[1], []), _as_float(site, inputs[4], [-1]))
        operands.append(site.op("Mul", _as_float(site, bias), step))
    for at, value in enumerate(operands[1:], 1):
        array = site.folded(value)
        if array is not None:
            operands[at] = site.const(array, None)
    result = site.op(op, *operands, **site.node.attributes)
    result.dtype = FLOAT
    return site.op("QuantizeLinear", site.cast(result, inputs[6].dtype or FLOAT), *inputs[6:8])
