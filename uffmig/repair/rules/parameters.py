"""Inputs that the parser reads while it parses: they must be stored, and fit its integers."""

from __future__ import annotations

import functools

import numpy as np
import onnx_ir as ir

from uffmig.repair import facts
from uffmig.repair.constants import sizes_of, stored
from uffmig.repair.editing import INT64, Fault, Site, rule

_INT32 = np.iinfo(np.int32)
# Where a number only limits something that fits INT32, any larger one does the same.
_BOUNDS = {"Slice": (1, 2, 4), "NonMaxSuppression": (2,), "Loop": (0,), "Clip": (1, 2)}
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def _computed(site: Site, at: int, fact: facts.Fact) -> Fault | None:
    if site.node.op_type == "Resize" and site.scene.opset < 11:
        at = 1  # it had no `roi` yet
    if site.optional(at) is None or stored(site.input(at)) is not None:
        return None
    if site.node.op_type == "Resize" and site.optional(3) is not None:
        return None
    if (array := site.known(at)) is None:
        return Fault(fact, "it changes at run time; if it follows from an input's size, fix that with --shape")
    return Fault(fact, "stores its value", lambda: site.node.replace_input_with(at, site.const(array, None)))


for (_op, _at), _fact in facts.PARAMETERS.items():
    rule(_fact, _op)(functools.partial(_computed, at=_at, fact=_fact))


@rule(facts.SLICE_AXES, "Slice")
def _slice_axes(site: Site) -> Fault | None:
    shape, starts = site.input(0).shape, sizes_of(site.optional(1))
    if shape is None or not starts or starts[0] == len(shape) or site.optional(3) is not None:
        return None

    def mend() -> None:
        site.node.resize_inputs(max(len(site.node.inputs), 4))
        site.node.replace_input_with(3, site.const(np.arange(starts[0]), site.input(1).dtype))

    return Fault(facts.SLICE_AXES, "states the axes", mend)


@rule(facts.INT64_VALUE, "*")
def _wide_constants(site: Site) -> Fault | None:
    wide = {at: tensor for at, value in enumerate(site.node.inputs) if (tensor := _past_int32(value)) is not None}
    if not wide:
        return None
    op = site.node.op_type
    dtype = ir.DataType(site.attr("to", 0)) if op == "Cast" else None
    if dtype and dtype.is_floating_point():
        return Fault(facts.INT64_VALUE, "stores the float", lambda: site.replace(site.const(wide[0].numpy(), dtype)))

    def is_bound(at: int) -> bool:
        if op in ("Min", "Max"):
            return bool((wide[at].numpy() >= _INT32.min if op == "Min" else wide[at].numpy() <= _INT32.max).all())
        return at in _BOUNDS.get(op, ()) or (op in _COMPARISONS and len(wide) == 1)

    def clamp() -> None:
        for at, tensor in wide.items():
            site.node.replace_input_with(at, site.const(tensor.numpy().clip(_INT32.min, _INT32.max)))

    if all(map(is_bound, wide)):
        return Fault(facts.INT64_BOUND, "stores the clamped bound, which changes no result", clamp)
    largest = max((int(n) for tensor in wide.values() for n in (tensor.numpy().min(), tensor.numpy().max())), key=abs)
    return Fault(facts.INT64_VALUE, "use TensorRT 10, or smaller numbers in the source model", detail=str(largest))


def _past_int32(value: ir.Value | None) -> ir.TensorProtocol | None:
    if value is None or value.dtype != INT64 or (tensor := stored(value)) is None or not tensor.size:
        return None
    array = tensor.numpy()
    return tensor if array.min() < _INT32.min or array.max() > _INT32.max else None
