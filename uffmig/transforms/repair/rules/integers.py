"""Pow, TopK and the other ops that older releases have for floats only."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import FLOAT, INEXACT, INT32, Fault, Site, inexact_in_floats, is_integer, rule

_MAX_MULTIPLIED_POWER = 64
_MAX_K = 3840


@rule(facts.POW_BASE, "Pow")
def _integer_base(site: Site) -> Fault | None:
    if not is_integer(site.input(0)):
        return None
    power, shape = site.known(1), site.input(0).shape
    keeps_shape = power is not None and power.size == 1 and power.ndim <= len(shape or ())
    if power is not None and keeps_shape and power.item() in range(_MAX_MULTIPLIED_POWER + 1):
        return Fault(facts.POW_BASE, "multiplies, which is exact", lambda: _multiply(site, int(power.item())))
    return Fault(facts.POW_BASE, "computes in float32", lambda: _float_power(site), caveat=INEXACT)


def _multiply(site: Site, power: int) -> None:
    result = base = site.input(0)
    if power == 0:
        result = site.op("Add", site.op("Sub", base, base), site.const(1, base.dtype))
    for bit in bin(power)[3:]:
        result = site.op("Mul", result, result)
        if bit == "1":
            result = site.op("Mul", result, base)
    site.replace(result)


def _float_power(site: Site) -> None:
    base, power = site.inputs
    result = site.op("Pow", site.cast(base, FLOAT), site.cast(power, FLOAT))
    if is_integer(power):  # a GPU gives 8.999999 for 3^2, and a negative power gives 1 or at most a half
        is_negative = site.op("Less", result, site.const(0, FLOAT))
        result = site.op("Add", result, site.op("Where", is_negative, *(site.const(n, FLOAT) for n in (-0.25, 0.25))))
    site.replace(site.cast(result, base.dtype or INT32))


@rule(facts.POW_EXPONENT, "Pow")
def _integer_exponent(site: Site) -> Fault | None:
    dtype = site.input(0).dtype
    if dtype is None or not dtype.is_floating_point() or not is_integer(site.input(1)):
        return None

    def mend() -> None:
        power = site.known(1)
        site.set_input(1, site.cast(site.input(1), dtype) if power is None else site.const(power, dtype))

    return Fault(facts.POW_EXPONENT, "gives the exponent the base's type", mend)


@rule(facts.RELU_ON_INTEGERS, "Relu")
def _relu(site: Site) -> Fault | None:
    x = site.input(0)
    if x.dtype != INT32 and not (x.dtype == ir.DataType.INT64 and site.scene.target.is_before((9, 0))):
        return None
    return Fault(facts.RELU_ON_INTEGERS, "uses Max", lambda: site.replace(site.op("Max", x, site.const(0, x.dtype))))


@rule(facts.ARG_ON_INTEGERS, "ArgMax", "ArgMin")
@rule(facts.TOP_K_ON_INTEGERS, "TopK")
def _ranked_as_floats(site: Site) -> Fault | None:
    x = site.input(0)
    dtype = x.dtype
    if dtype is None or not dtype.is_integer():
        return None

    def mend() -> None:
        *values, indices = site.again(site.cast(x, FLOAT), *site.inputs[1:])
        site.replace(*(site.cast(value, dtype) for value in values), indices)

    fact = facts.TOP_K_ON_INTEGERS if site.node.op_type == "TopK" else facts.ARG_ON_INTEGERS
    return Fault(fact, "ranks float32", mend, caveat=inexact_in_floats(dtype))


@rule(facts.TOP_K_SMALLEST, "TopK")
def _smallest(site: Site) -> Fault | None:
    if site.attr("largest", 1):
        return None

    def mend() -> None:
        values, indices = site.again(site.op("Neg", site.input(0)), *site.inputs[1:], largest=1)
        site.replace(site.op("Neg", values), indices)

    return Fault(facts.TOP_K_SMALLEST, "ranks the negated values", mend)


@rule(facts.TOP_K_SIZE, "TopK")
def _size(site: Site) -> Fault | None:
    k = site.known(1)
    count = site.attr("k", 0) if k is None or k.size != 1 else k.item()
    if count <= _MAX_K:
        return None
    return Fault(facts.TOP_K_SIZE, f"export the model with a K of {_MAX_K} or less", detail=f"K is {count}")
