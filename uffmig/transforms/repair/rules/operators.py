"""Ops that a release has no importer for, and the same sums in ops that every release has."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import onnx_ir as ir

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import BOOL, FLOAT, Fault, Scene, Site, UnsoundModelError, is_integer, rule

Expansion = Callable[..., ir.Value | list[ir.Value]]
_EXPANSIONS: dict[str, tuple[Expansion, Callable[[Site], object], str]] = {}  # with when it applies, and its caveat


def expansion_of(site: Site) -> Callable[[], None] | None:
    """The rewrite of this node in plainer ops, if there is one."""
    if site.node.op_type not in _EXPANSIONS or any(value.dtype is None for value in site.inputs):
        return None
    expand, applies, _ = _EXPANSIONS[site.node.op_type]
    if not applies(site):
        return None

    def mend() -> None:
        results = expand(site, *site.inputs)
        if isinstance(results, ir.Value):
            results = [results]
        site.replace(*results)

    return mend


def _missing(site: Site, fact: facts.Fact) -> Fault:
    mend = expansion_of(site)
    if mend:
        return Fault(fact, "writes it in simpler ops", mend, caveat=_EXPANSIONS[site.node.op_type][2])
    return Fault(fact, "use a release that has it, a plugin of that name, or other ops in the source model")


for _op, _fact in facts.OPERATORS.items():
    rule(_fact, _op)(functools.partial(_missing, fact=_fact))


def inline_functions(scene: Scene) -> list[Fault]:
    """For every target, since a function's nodes have types only where it is called."""
    names = [function.name for function in scene.model.functions.values()]
    if names:
        from onnx_ir.passes.common import InlinePass

        try:
            InlinePass()(scene.model)
        except (ValueError, RecursionError, ir.passes.PassError) as error:
            raise UnsoundModelError(f"its functions do not fit their calls ({error})") from error
    return [Fault(facts.FUNCTIONS, "inlines it", subject=name) for name in names]


def expands(
    *ops: str, when: Callable[[Site], object] = lambda site: True, caveat: str = ""
) -> Callable[[Expansion], Expansion]:
    def register(expansion: Expansion) -> Expansion:
        _EXPANSIONS.update(dict.fromkeys(ops, (expansion, when, caveat)))
        return expansion

    return register


def _numbers(site: Site, *values: float) -> Sequence[ir.Value]:
    return [site.const(value, site.input(0).dtype) for value in values]


@expands("Xor", when=lambda site: all(value.dtype == BOOL for value in site.inputs))
def _xor(site: Site, a: ir.Value, b: ir.Value) -> ir.Value:
    return site.op("And", site.op("Or", a, b), site.op("Not", site.op("And", a, b)))


@expands("GreaterOrEqual", "LessOrEqual")
def _or_equal(site: Site, a: ir.Value, b: ir.Value) -> ir.Value:
    return site.op("Or", site.op(site.node.op_type.removesuffix("OrEqual"), a, b), site.op("Equal", a, b))


@expands("Max", "Min", when=lambda site: is_integer(site.input(0)))
def _extreme(site: Site, *values: ir.Value) -> ir.Value:
    test = "Greater" if site.node.op_type == "Max" else "Less"
    return functools.reduce(lambda a, b: site.op("Where", site.op(test, a, b), a, b), values)


@expands("Clip", when=lambda site: is_integer(site.input(0)))
def _clip(site: Site, x: ir.Value, *_: ir.Value) -> ir.Value:
    for test, bound in (("Less", site.optional(1)), ("Greater", site.optional(2))):
        if bound is not None:
            x = site.op("Where", site.op(test, x, bound), bound, x)
    return x


@expands("Sign")
def _sign(site: Site, x: ir.Value) -> ir.Value:
    zero, one, minus_one = _numbers(site, 0, 1, -1)
    return site.op("Where", site.op("Greater", x, zero), one, site.op("Where", site.op("Less", x, zero), minus_one, x))


@expands("Round")
def _round(site: Site, x: ir.Value) -> ir.Value:
    half, one, two = _numbers(site, 0.5, 1, 2)
    below = site.op("Floor", x)
    rest = site.op("Sub", x, below)
    odd = site.op("Sub", below, site.op("Mul", site.op("Floor", site.op("Mul", below, half)), two))
    up = site.op("Where", site.op("Greater", rest, half), site.op("Add", below, one), below)
    return site.op("Where", site.op("Equal", rest, half), site.op("Add", below, odd), up)


@expands("IsNaN")
def _is_nan(site: Site, x: ir.Value) -> ir.Value:
    return site.op("Not", site.op("Equal", x, x))


def _detects_both_signs(site: Site) -> object:
    return site.input(0).dtype == FLOAT and site.attr("detect_positive", 1) and site.attr("detect_negative", 1)


@expands("IsInf", when=_detects_both_signs)
def _is_inf(site: Site, x: ir.Value) -> ir.Value:
    return site.op("Greater", site.op("Abs", x), site.const(FLOAT.max, FLOAT))


@expands("Mod", when=lambda site: is_integer(site.input(0)))
def _mod(site: Site, a: ir.Value, b: ir.Value) -> ir.Value:
    rest = site.op("Sub", a, site.op("Mul", site.op("Div", a, b), b))
    if site.attr("fmod"):
        return rest
    (zero,) = _numbers(site, 0)
    opposed = [
        site.op("And", site.op("Less", one, zero), site.op("Greater", other, zero))
        for one, other in ((rest, b), (b, rest))
    ]
    return site.op("Where", site.op("Or", *opposed), site.op("Add", rest, b), rest)


@expands("CastLike")
def _cast_like(site: Site, x: ir.Value, like: ir.Value) -> ir.Value:
    return site.cast(x, like.dtype or FLOAT)


@expands("HardSwish")
def _hard_swish(site: Site, x: ir.Value) -> ir.Value:
    return site.op("Mul", x, site.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@expands("Swish")
def _swish(site: Site, x: ir.Value) -> ir.Value:
    return site.op("Mul", x, site.op("Sigmoid", site.op("Mul", x, *_numbers(site, site.attr("alpha", 1.0)))))


@expands("Mish")
def _mish(site: Site, x: ir.Value) -> ir.Value:
    return site.op("Mul", x, site.op("Tanh", site.op("Softplus", x)))


@expands("Gelu")
def _gelu(site: Site, x: ir.Value) -> ir.Value:
    if site.attr("approximate") == "tanh":
        cubic, scale = _numbers(site, 0.044715, math.sqrt(2 / math.pi))
        cube = site.op("Mul", site.op("Mul", x, x), site.op("Mul", x, cubic))
        step = site.op("Tanh", site.op("Mul", site.op("Add", x, cube), scale))
    else:
        step = site.op("Erf", site.op("Mul", x, *_numbers(site, math.sqrt(0.5))))
    half, one = _numbers(site, 0.5, 1)
    return site.op("Mul", site.op("Mul", x, half), site.op("Add", step, one))


@expands("LayerNormalization", when=lambda site: len(site.node.outputs) == 1 and site.input(0).shape is not None)
def _layer_norm(site: Site, x: ir.Value, scale: ir.Value, bias: ir.Value | None = None) -> ir.Value:
    rank, wide = len(x.shape or ()), site.cast(x, FLOAT)  # squares overflow in float16
    axes = list(range(rank))[site.attr("axis", -1) :]
    centred = site.op("Sub", wide, site.along("ReduceMean", wide, axes))
    variance = site.along("ReduceMean", site.op("Mul", centred, centred), axes)
    deviation = site.op("Sqrt", site.op("Add", variance, site.const(site.attr("epsilon", 1e-5), FLOAT)))
    normal = site.op("Div", centred, deviation)
    normal.dtype = FLOAT
    scaled = site.op("Mul", site.cast(normal, x.dtype or FLOAT), scale)
    return scaled if bias is None else site.op("Add", scaled, bias)
