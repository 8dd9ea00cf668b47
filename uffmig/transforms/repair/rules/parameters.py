"""Inputs that the parser reads while it parses: they must be stored, and fit its integers."""

from __future__ import annotations

import functools
import itertools

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of, stored
from uffmig.transforms.repair.sites import INT64, Fault, Site, rule

_INT32 = np.iinfo(np.int32)
# Where a number only limits something that fits INT32, any larger one does the same.
_BOUNDS = {"Slice": (1, 2, 4), "NonMaxSuppression": (2,), "Loop": (0,), "Clip": (1, 2)}
_WITH_WEIGHTS = ("Conv", "ConvTranspose", "InstanceNormalization")
_SHAPE_INPUTS = {
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "Loop": (0,),
    "OneHot": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Tile": (1,),
    "Upsample": (1,),
}
_KEEPING_SHAPES = (
    *("Add", "Cast", "Ceil", "Concat", "Div", "Floor", "Gather", "Identity", "Mul", "Relu", "Reshape", "Slice"),
    *("Squeeze", "Sub", "Unsqueeze"),
)
_MOST_STEPS = 200
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def _computed(site: Site, at: int, fact: facts.Fact) -> Fault | None:
    if site.node.op_type == "Resize" and site.scene.opset < 11:
        at = 1  # it had no `roi` yet
    if site.optional(at) is None or stored(site.input(at)) is not None:
        return None
    if site.node.op_type == "Resize" and site.optional(3) is not None:
        return None
    is_weights = site.node.op_type in _WITH_WEIGHTS
    source = site.input(at).producer()
    if is_weights and at == 1 and source and source.op_type == "DequantizeLinear":
        return None
    array = site.folded(site.input(at)) if is_weights else site.known(at)
    if array is not None:
        return Fault(fact, "stores its value", lambda: site.set_input(at, site.const(array, None)))
    if not is_weights:
        return Fault(fact, "it changes at run time; if it follows from an input's size, fix that with --shape")
    if at == 2 and site.input(0).shape is not None:
        return Fault(fact, "adds it afterwards", lambda: _add_bias(site))
    return Fault(fact, f"it changes at run time; use TensorRT {fact.accepted_from} or later")


def _add_bias(site: Site) -> None:
    x, weights, bias = site.inputs
    zeros = []
    if site.node.op_type == "InstanceNormalization":
        zeros = [site.const(np.zeros(sizes_of(bias) or ()), x.dtype)]
    column = site.op("Reshape", bias, site.const([-1] + [1] * (len(x.shape or ()) - 2)))
    site.replace(site.op("Add", site.again(x, weights, *zeros)[0], column))


for (_op, _at), _fact in facts.PARAMETERS.items():
    rule(_fact, _op)(functools.partial(_computed, at=_at, fact=_fact))


def _inputs_behind(site: Site, value: ir.Value | None) -> list[ir.Value]:
    """The model's inputs from whose values this one is worked out, by the few ops that shapes are computed with."""
    found = [value] if value is not None else []
    for current in itertools.islice(found, _MOST_STEPS):  # grows while it is read
        node = current.producer()
        if node is not None and node.op_type in _KEEPING_SHAPES:
            found += filter(None, node.inputs)
    graph = site.scene.graph
    return [each for each in found if each.is_graph_input() and each.graph is graph and not each.is_initializer()]


@rule(facts.LIVE_AXES, "Squeeze", "Unsqueeze")
def _live_axes(site: Site) -> Fault | None:
    if _inputs_behind(site, site.optional(1)):
        return Fault(facts.LIVE_AXES, "store them in the source model")
    return None


@rule(facts.SHAPE_INPUT, *_SHAPE_INPUTS)
def _shape_input(site: Site) -> Fault | None:
    if site.node.op_type == "Loop" and len(site.node.outputs) <= len(site.node.inputs) - 2:
        return None  # only scan outputs take their size from the trip count
    for at in _SHAPE_INPUTS[site.node.op_type]:
        for value in _inputs_behind(site, site.optional(at)):
            name = value.name or ""
            if value.dtype and value.dtype.is_floating_point() and sizes_of(value) != [0]:
                return Fault(facts.SHAPE_INPUT, "store it, or pass integers, in the source model", detail=name)
            if value is _before_cast(site.input(at)) and sizes_of(value) is None:
                return Fault(facts.SHAPE_INPUT, "give its length with --shape", detail=name)
    return None


def _before_cast(value: ir.Value) -> ir.Value | None:
    producer = value.producer()
    return producer.inputs[0] if producer and producer.op_type == "Cast" else value


@rule(facts.SLICE_AXES, "Slice")
def _slice_axes(site: Site) -> Fault | None:
    shape, starts = site.input(0).shape, sizes_of(site.optional(1))
    if shape is None or not starts or starts[0] == len(shape) or site.optional(3) is not None:
        return None

    def mend() -> None:
        site.set_input(3, site.const(np.arange(starts[0]), site.input(1).dtype))

    return Fault(facts.SLICE_AXES, "states the axes", mend)


@rule(facts.INT64_VALUE, "*")
def _wide_constants(site: Site) -> Fault | None:
    wide = _past_int32(site.node)
    if not wide:
        return None
    op = site.node.op_type
    dtype = ir.DataType(site.attr("to", 0)) if op == "Cast" else None
    if dtype and dtype.is_floating_point():
        return Fault(facts.INT64_VALUE, "stores the float", lambda: site.replace(site.const(wide[0], dtype)))

    def is_bound(at: int) -> bool:
        if op == "Min":
            return bool(wide[at].min() >= _INT32.min)
        if op == "Max":
            return bool(wide[at].max() <= _INT32.max)
        return at in _BOUNDS.get(op, ()) or (op in _COMPARISONS and len(wide) == 1)

    def clamp() -> None:
        for at, array in wide.items():
            site.set_input(at, site.const(array.clip(_INT32.min, _INT32.max)))

    if all(map(is_bound, wide)):
        return Fault(facts.INT64_BOUND, "stores the clamped bound, which changes no result", clamp)
    largest = max((int(number) for array in wide.values() for number in (array.min(), array.max())), key=abs)
    return Fault(facts.INT64_VALUE, "use TensorRT 10, or smaller numbers in the source model", detail=str(largest))


def _past_int32(node: ir.Node) -> dict[int, Array]:
    """The stored inputs that hold such a number, by position."""
    wide = {}
    for at, value in enumerate(node.inputs):
        tensor = stored(value) if value is not None and value.dtype == INT64 else None
        if tensor is not None:
            array = tensor.numpy()
            if np.count_nonzero(array.astype(np.int32) != array):
                wide[at] = array
    return wide
