"""Attributes and inputs that the parser refuses, or passes over in silence."""

from __future__ import annotations

import math
import string

import numpy as np

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of, stored
from uffmig.transforms.repair.sites import Fault, Site, is_integer, rule

_REWRITE = "write it in other ops in the source model"


@rule(facts.FORM, "BatchNormalization", "Dropout")
def _training(site: Site) -> Fault | None:
    if site.node.op_type == "Dropout":
        is_training = bool(np.any(site.known(2)))
    else:
        is_training = bool(site.attr("training_mode")) or site.has_more_outputs
    return _first_of({"in training mode": is_training}, "export the model for inference")


@rule(facts.DECONVOLUTION, "ConvTranspose")
def _strided_and_dilated(site: Site) -> Fault | None:
    if all(max(site.attr(name, [1])) > 1 for name in ("strides", "dilations")):
        return Fault(facts.DECONVOLUTION, "use TensorRT itself")
    return None


@rule(facts.VOLUME_SAMPLING, "GridSample")
def _volume(site: Site) -> Fault | None:
    return None if site.rank() in (4, None) else Fault(facts.VOLUME_SAMPLING, _REWRITE)


@rule(None, "Conv")
def _kernel_shape(site: Site) -> Fault | None:
    if site.attr("kernel_shape") or all(stored(value) is not None for value in site.inputs[1:]):
        return None
    fact = facts.KERNEL_SHAPE if facts.KERNEL_SHAPE.binds(site.scene.target) else facts.KERNEL_SHAPE_LATER
    sizes = sizes_of(site.input(1), slice(2, None))
    if not sizes:
        return Fault(fact, "state it in the source model, or fix the sizes with --shape")
    return Fault(fact, "states it", lambda: site.set_attr("kernel_shape", sizes))


@rule(facts.OUTPUT_SHAPE, "ConvTranspose")
def _output_shape(site: Site) -> Fault | None:
    """Beside `output_shape`, only SAME_UPPER says something: the side that gets the odd padding."""
    mode = site.attr("auto_pad", "NOTSET")
    if not site.attr("output_shape") or mode == "NOTSET" or (mode == "SAME_UPPER" and _has_same_size(site)):
        return None
    if mode == "SAME_UPPER":
        return Fault(facts.OUTPUT_SHAPE, "state its pads in the source model")
    return Fault(facts.OUTPUT_SHAPE, "leaves auto_pad out", lambda: site.forget("auto_pad"))


def _has_same_size(site: Site) -> bool:
    sizes, wanted = list(site.input(0).shape or ())[2:], site.attr("output_shape")
    strides = site.attr("strides") or [1] * len(sizes)
    triples = zip(sizes, strides, wanted[-len(sizes) :], strict=False)
    return all(not isinstance(size, int) or size * stride == out for size, stride, out in triples)


@rule(facts.FORM, "NonMaxSuppression")
def _box_table(site: Site) -> Fault | None:
    shape = site.input(0).shape
    if shape is not None and len(shape) != 3:
        return Fault(facts.FORM, "give it boxes of three axes in the source model", detail=f"with {len(shape)} axes")
    if shape is not None and site.input(0).is_graph_input() and not isinstance(shape[2], int):
        return Fault(facts.FREE_SIZE, "give it with --shape", detail="the 4 corners of a box")
    return None


@rule(facts.FORM, "LayerNormalization")
def _statistics(site: Site) -> Fault | None:
    return _first_of({"with more than one output": site.has_more_outputs})


@rule(facts.FORM, "LpNormalization")
def _norm(site: Site) -> Fault | None:
    power = site.attr("p", 2)
    return _first_of({f"with p = {power}": power not in (1, 2)})


@rule(facts.FORM, "Mod")
def _floored_remainder(site: Site) -> Fault | None:
    def mend() -> None:
        a, b = site.inputs
        site.replace(site.op("Sub", a, site.op("Mul", site.op("Floor", site.op("Div", a, b)), b)))

    if site.attr("fmod") or site.input(0).dtype is None or is_integer(site.input(0)):
        return None
    caveat = "a large quotient loses digits, and an infinite divisor gives NaN"
    return Fault(facts.FORM, "divides and rounds down", mend, "floats without fmod", caveat)


@rule(None, "ScatterND", "ScatterElements")
def _scatter(site: Site) -> Fault | None:
    reduction, is_nd = site.attr("reduction"), site.node.op_type == "ScatterND"
    if reduction == "none" and is_nd:
        return Fault(facts.STATED_REDUCTION, "leaves it out", lambda: site.forget("reduction"))
    if reduction in (None, "none"):
        return None
    is_known = not is_nd and reduction in ("add", "mul", "max", "min")
    fact = facts.SCATTER_REDUCTION if is_known else facts.SCATTER_ND_REDUCTION
    return Fault(fact, _REWRITE, detail=f"with the reduction {reduction}")


@rule(facts.SHAPE_RANGE, "Shape")
def _shape_range(site: Site) -> Fault | None:
    if not site.attr("start") and site.attr("end") is None:
        return None
    return Fault(facts.SHAPE_RANGE, "slices the whole shape", lambda: slice_shape(site))


def slice_shape(site: Site) -> None:
    bounds = ([site.attr("start", 0)], [site.attr("end", np.iinfo(np.int32).max)])
    site.replace(site.op("Slice", site.op("Shape", site.input(0)), *map(site.const, bounds)))


@rule(None, "Einsum")
def _einsum(site: Site) -> Fault | None:
    equation = site.attr("equation", "").replace(" ", "")
    operands = equation.partition("->")[0].split(",")
    if equation != equation.lower() or "..." in equation:
        fact = facts.EINSUM_FORM if equation == equation.lower() else facts.FORM
        plain = _in_lower_case(site, equation)
        if plain:
            return Fault(fact, f"writes {plain}", lambda: site.set_attr("equation", plain), equation)
        return Fault(fact, "write its equation in lower case, with every axis", detail=equation)
    if len(operands) > 2 or any(len(set(letters)) < len(letters) for letters in operands):
        return Fault(facts.EINSUM_FORM, _REWRITE, detail=equation)
    return None


def _in_lower_case(site: Site, equation: str) -> str | None:
    """With a letter for each axis of an ellipsis. None if those axes are unknown, or broadcast."""
    left, arrow, result = equation.partition("->")
    operands = left.split(",")
    if not arrow:
        once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
        result = f"...{once}" if "..." in left else once
    hidden = set()
    for letters, value in zip(operands, site.inputs, strict=True):
        before, dots, after = letters.partition("...")
        if dots and value.shape is None:
            return None
        shape = list(value.shape or ())
        sizes = shape[len(before) : len(shape) - len(after)]
        if dots and sizes:
            hidden.add(tuple(size if isinstance(size, int) else None for size in sizes))
    spare = [letter for letter in string.ascii_lowercase if letter not in equation]
    capitals, count = sorted({c for c in equation if c.isupper()}), len(next(iter(hidden), ()))
    if len(hidden) > 1 or len(capitals) + count > len(spare):
        return None
    dotted = "".join(spare[len(capitals) :][:count])
    operands = [
        letters.replace("...", dotted[: len(value.shape or ()) - len(letters) + 3])
        for letters, value in zip(operands, site.inputs, strict=True)
    ]
    plain = f"{','.join(operands)}->{result.replace('...', dotted)}"
    return plain.translate(dict(zip(map(ord, capitals), spare, strict=False)))


@rule(facts.FORM, "Attention")
def _attention(site: Site) -> Fault | None:
    mask, (keys, values) = site.optional(3), (sizes_of(value) for value in site.inputs[1:3])
    reasons = {
        "with more than one output": len(site.node.outputs) > 1,
        "with a cache": any(site.node.inputs[4:6]),
        "with softcap": site.attr("softcap"),
        "with softmax_precision": site.attr("softmax_precision"),
        "causal, and with a mask": site.attr("is_causal") and mask is not None,
        "with a mask of integers": mask is not None and is_integer(mask),
        "with keys and values of different sizes": keys and values and math.prod(keys) != math.prod(values),
    }
    return _first_of(reasons)


@rule(facts.FREE_SIZE, "RotaryEmbedding", "STFT")
def _fixed_sizes_only(site: Site) -> Fault | None:
    sizes = list(site.input(0).shape or ())
    needed = sizes[2:] if site.node.op_type == "STFT" else sizes[-1:]
    if site.node.op_type == "RotaryEmbedding" and sizes_of(site.optional(3) or site.input(1)):
        needed += sizes[:1]  # the batch must equal that of the positions
    if not site.scene.has_free_sizes or all(isinstance(size, int) for size in needed):
        return None
    return Fault(facts.FREE_SIZE, "give it with --shape", detail=site.node.op_type)


@rule(facts.FORM, "TensorScatter")
def _cache(site: Site) -> Fault | None:
    reasons = {
        "circular": site.attr("mode", "linear") != "linear",
        "without four axes": site.rank() not in (4, None),
        "on integers": is_integer(site.input(0)),
    }
    return _first_of(reasons)


def _first_of(reasons: dict[str, object], remedy: str = _REWRITE) -> Fault | None:
    for detail, holds in reasons.items():
        if holds:
            return Fault(facts.FORM, remedy, detail=detail)
    return None
