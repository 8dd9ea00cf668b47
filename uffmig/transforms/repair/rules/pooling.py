"""Pools that TensorRT's layer cannot do. For fixed sizes, a table of positions gathers each window's elements."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of
from uffmig.transforms.repair.rules.operators import expands
from uffmig.transforms.repair.sites import FLOAT, INT32, INT64, NEEDS_SIZES, Fault, Site, is_read, rule

_MAX_POSITIONS = 2**25


@dataclass(frozen=True)
class _Windows:
    """Each array is [element of the window, *sizes of the result]."""

    positions: Array  # in the flattened map. One outside it repeats an element of the same window
    is_inside: Array
    is_in_padded: Array


@rule(facts.POOL_FORM, "MaxPool", "AveragePool", "LpPool")
def _pool(site: Site) -> Fault | None:
    op = site.node.op_type
    if site.has_more_outputs:
        detail = "with indices"
    elif _is_dilated(site):
        detail = "with dilations"
    elif op == "LpPool" and site.attr("p", 2) not in (1, 2):
        detail = f"with p = {site.attr('p')}"
    elif op == "LpPool" and len(site.attr("kernel_shape", ())) == 1:
        detail = "with one axis"
    else:
        return None
    fact = facts.POOL_FORM
    if site.has_more_outputs and not is_read(site.node.outputs[1]):
        return Fault(fact, "drops the indices, which nothing reads", lambda: site.node.resize_outputs(1), detail)
    if _is_dilated(site) and site.attr("auto_pad", "").startswith("SAME"):
        return Fault(fact, "runtimes disagree on its padding; state `pads` in the source model", detail=detail)
    windows = _windows(site)
    if windows is None:
        return Fault(fact, NEEDS_SIZES, detail=detail)
    mend = _largest if op == "MaxPool" else _summed
    return Fault(fact, "gathers each window's elements", lambda: mend(site, windows), detail)


def _is_dilated(site: Site) -> bool:
    return any(step != 1 for step in site.attr("dilations", ()))


def _map_sizes(site: Site) -> list[int] | None:
    sizes = sizes_of(site.input(0), slice(2, None))
    if not sizes or min(sizes) <= 0 or len(sizes) != len(site.attr("kernel_shape", ())):
        return None
    return sizes


def _windows(site: Site) -> _Windows | None:
    sizes, kernel = _map_sizes(site), site.attr("kernel_shape", ())
    if sizes is None or math.prod(sizes) * math.prod(kernel) > _MAX_POSITIONS * math.prod(site.attr("strides", ())):
        return None
    rank = len(sizes)
    positions, is_inside, is_in_padded = np.array(0), np.array(True), np.array(True)
    for axis, size in enumerate(sizes):
        places, end = _places(site, axis, size)
        places = np.expand_dims(places, tuple(at for at in range(2 * rank) if at % rank != axis))
        positions = positions * size + places
        is_inside = is_inside & (places >= 0) & (places < size)
        is_in_padded = is_in_padded & (places < end)
    positions, is_inside, is_in_padded = (a.reshape(-1, *a.shape[rank:]) for a in (positions, is_inside, is_in_padded))
    if not is_inside.any(0).all():  # runtimes disagree on a window that lies wholly in the padding
        return None
    return _Windows(np.where(is_inside, positions, np.where(is_inside, positions, -1).max(0)), is_inside, is_in_padded)


def _places(site: Site, axis: int, size: int) -> tuple[Array, int]:
    """Along one axis: [element of the window, window], and where the padding ends."""
    kernel = site.attr("kernel_shape")
    stride, step = (site.attr(name, [1] * len(kernel))[axis] for name in ("strides", "dilations"))
    span, mode = (kernel[axis] - 1) * step + 1, site.attr("auto_pad", "NOTSET")
    before, after = site.attr("pads", [0] * 2 * len(kernel))[axis :: len(kernel)]
    if mode.startswith("SAME"):
        total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        after = total - before
    rounded = math.ceil if site.attr("ceil_mode") else math.floor
    starts = np.arange(rounded((size + before + after - span) / stride) + 1) * stride - before
    return np.add.outer(np.arange(kernel[axis]) * step, starts[starts < size]), size + after


def _gathered(site: Site, x: ir.Value, windows: _Windows) -> ir.Value:
    rows = site.op("Reshape", x, site.const([0, 0, -1]))
    return site.op("Gather", rows, site.const(windows.positions, INT32), axis=2)


def _largest(site: Site, windows: _Windows) -> None:
    elements = _gathered(site, site.input(0), windows)
    values = site.along("ReduceMax", elements, [2], keepdims=0)
    if not site.has_more_outputs:
        site.replace(*[values] * len(site.node.outputs))
        return
    # TensorRT's ArgMax does not promise the first of equal elements, and after a Relu many are equal.
    sizes = _map_sizes(site) or []
    area = math.prod(sizes)
    is_largest = site.op("Equal", elements, site.along("Unsqueeze", values, [2]))
    places = site.op("Where", is_largest, site.const(windows.positions, INT32), site.const(area - 1, INT32))
    first = site.along("ReduceMin", places, [2], keepdims=0)
    if site.attr("storage_order"):
        first = site.op("Gather", site.const(np.arange(area).reshape(sizes[::-1]).T.ravel(), INT32), first)
    site.replace(values, site.op("Add", site.cast(first, INT64), _map_starts(site, area, len(sizes))))


def _map_starts(site: Site, area: int, rank: int) -> ir.Value:
    """Where each channel of each item begins in the flattened input."""
    x = site.input(0)
    sizes = sizes_of(x)
    if sizes is not None:
        return site.const(np.arange(sizes[0] * sizes[1]).reshape(*sizes[:2], *[1] * rank) * area)
    shape = site.op("Shape", x)
    total = site.op("Mul", site.op("Gather", shape, site.const(0)), site.op("Gather", shape, site.const(1)))
    numbers = site.op("Range", site.const(0), total, site.const(1))
    layout = site.op("Concat", site.op("Gather", shape, site.const([0, 1])), site.const([1] * rank), axis=0)
    return site.op("Mul", site.op("Reshape", numbers, layout), site.const(area))


def _summed(site: Site, windows: _Windows) -> None:
    x, weights, power = site.input(0), windows.is_inside.astype(float), site.attr("p", 2)
    wide = site.cast(x, FLOAT)
    if site.node.op_type == "LpPool":
        wide = site.op("Pow", site.op("Abs", wide), site.const(power, FLOAT))
    else:
        weights /= (windows.is_in_padded if site.attr("count_include_pad") else windows.is_inside).sum(0)
    terms = site.op("Mul", _gathered(site, wide, windows), site.const(weights, FLOAT))
    result = site.along("ReduceSum", terms, [2], keepdims=0)
    if site.node.op_type == "LpPool":
        result = site.op("Pow", result, site.const(1 / power, FLOAT))
    site.replace_by_cast(result, FLOAT, x.dtype)


@expands("MaxUnpool", when=lambda site: site.optional(2) is not None or _map_sizes(site))
def _unpool(site: Site, x: ir.Value, indices: ir.Value, shape: ir.Value | None = None) -> ir.Value:
    if shape is None:
        kernel = np.array(site.attr("kernel_shape"))
        pads = np.reshape(site.attr("pads", [0, 0]), (2, -1)).sum(0)
        sizes = (np.array(_map_sizes(site)) - 1) * site.attr("strides", 1) + kernel - pads
        shape = site.op("Concat", site.op("Gather", site.op("Shape", x), site.const([0, 1])), site.const(sizes), axis=0)
    flat = site.const([-1])
    zeros = site.op("Reshape", site.op("Expand", site.const([0], x.dtype), shape), flat)
    places = site.op("Reshape", indices, site.const([-1, 1]))
    return site.op("Reshape", site.op("ScatterND", zeros, places, site.op("Reshape", x, flat)), shape)
