"""Modes of Resize and Pad that a release lacks."""

from __future__ import annotations

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Array
from uffmig.transforms.later_opsets import TRANSFORM
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import sizes_of, stored
from uffmig.transforms.repair.rules.operands import compute_in
from uffmig.transforms.repair.sites import (
    BOOL,
    FLOAT,
    INT32,
    INT64,
    NEEDS_SIZES,
    Fault,
    Site,
    inexact_in_floats,
    is_integer,
    rule,
    swapping,
)
from uffmig.transforms.single_nodes import run_alone

_MAX_SIDE = 4096  # the weights of one axis are a dense matrix
_HAS_EVERY_MODE = 19  # the opset
_CAST_FIRST = "ONNX does not say how it rounds; cast before it in the source model"
_KNOWN_TRANSFORMS = ("asymmetric", "align_corners", "half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
# TensorRT 7, by mode and by whether the node has `sizes`.
_TRANSFORMS_OF_7 = {
    ("nearest", False): ("asymmetric",),
    ("nearest", True): ("asymmetric", "align_corners"),
    ("linear", False): ("asymmetric", "half_pixel", "pytorch_half_pixel"),
    ("linear", True): ("align_corners", "half_pixel", "pytorch_half_pixel"),
}


@rule(facts.RESIZE_TYPE, "Resize")
def _integer_data(site: Site) -> Fault | None:
    dtype = site.input(0).dtype
    if dtype is None or dtype not in (BOOL, INT32, INT64):
        return None
    if site.attr("mode", "nearest") != "nearest":
        return Fault(facts.RESIZE_TYPE, _CAST_FIRST)
    return Fault(facts.RESIZE_TYPE, "resizes float32", lambda: compute_in(site, FLOAT), caveat=inexact_in_floats(dtype))


@rule(None, "Resize")
def _mode(site: Site) -> Fault | None:
    if site.scene.opset < 11:
        return None
    mode, transform = site.attr("mode", "nearest"), site.attr(TRANSFORM, "half_pixel")
    rounding = site.attr("nearest_mode", "round_prefer_floor") if mode == "nearest" else ""
    keeps_aspect = site.attr("keep_aspect_ratio_policy", "stretch") != "stretch"
    is_shifted, is_7 = transform == "tf_half_pixel_for_nn", site.scene.target.is_before((8, 0))
    if (
        transform not in _KNOWN_TRANSFORMS
        or keeps_aspect
        or site.attr("antialias")
        or (is_shifted and rounding != "round_prefer_floor")
        or _is_out_of_reach(site, mode)
    ):
        fact = facts.RESIZE_MODE
    elif mode == "cubic":
        fact = facts.RESIZE_CUBIC
    elif rounding not in ("floor", "") or transform not in _TRANSFORMS_OF_7.get((mode, bool(site.optional(3))), ()):
        fact = facts.RESIZE_MODE_7
    else:
        return None
    if not fact.binds(site.scene.target):
        return None
    detail = ", ".join(filter(None, (mode, transform, rounding)))
    if site.attr("antialias"):
        detail += ", antialias"
    if is_shifted and rounding == "floor" and not is_7:
        # floor(x + 1/2) is x rounded half up, so the indices are the same.
        same = {TRANSFORM: "half_pixel", "nearest_mode": "round_prefer_ceil"}
        remedy = "uses half_pixel with round_prefer_ceil, which picks the same pixels"
        return Fault(fact, remedy, lambda: site.replace(*site.again(*site.node.inputs, **same)), detail)
    if transform == "tf_crop_and_resize" or keeps_aspect:
        return Fault(fact, "export the model with another mode", detail=detail)
    if mode != "nearest" and is_integer(site.input(0)):  # its weights are fractions
        return Fault(fact, _CAST_FIRST, detail=detail)
    weights = _weights(site)
    if weights is None:
        return Fault(fact, NEEDS_SIZES, detail=detail)
    remedy = "gathers the pixels" if mode == "nearest" else "multiplies by its weights, axis by axis"
    return Fault(fact, remedy, lambda: _apply(site, weights), detail)


def _is_out_of_reach(site: Site, mode: str) -> bool:
    """TensorRT blends along the last three axes, or two if cubic, and takes scales only for all axes."""
    scales, rank = site.known(2), site.rank()
    if site.optional(3) is not None or sizes_of(site.optional(2)) == [0]:
        return False
    if rank and list(site.attr("axes", range(rank))) != list(range(rank)):
        return True
    blended = 2 if mode == "cubic" else 3
    return mode != "nearest" and scales is not None and bool((scales[:-blended] != 1).any())


def _weights(site: Site) -> dict[int, Array] | None:
    """For each axis that changes, the [new, old] matrix. Resizing is linear, so resizing the identity gives it."""
    shape, by_size = site.input(0).shape, site.optional(3) is not None
    if shape is None:
        return None
    wanted = site.scene.constants.partly(site.optional(3 if by_size else 2))  # a free batch is unknown, and stays
    axes = [axis % len(shape) for axis in site.attr("axes", range(len(shape)))]
    if wanted is None or len(wanted) != len(axes):
        return None
    weights = {}
    for axis, amount in zip(axes, wanted, strict=True):
        old = shape[axis]
        is_batch = by_size and amount is None and axis == 0 and not isinstance(old, int)
        may_shift = axis >= 2 and site.attr(TRANSFORM) == "tf_half_pixel_for_nn"
        unchanged = old if by_size else 1
        if is_batch or (amount == unchanged and not may_shift):
            continue
        if amount is None or not isinstance(old, int):
            return None
        new = amount if by_size else amount * old
        if not 0 < max(old, new) <= _MAX_SIDE:
            return None
        try:
            weights[axis] = _resized_identity(site, old, amount, by_size)
        except NodeError:  # the attributes are invalid
            return None
    return weights


def _resized_identity(site: Site, old: int, amount: float, by_size: bool) -> Array:
    # Each channel holds one unit vector, as a column: the shape for which every mode has a kernel.
    feed = {"x": np.eye(old, dtype=np.float32).reshape(1, old, old, 1)}
    if by_size:
        feed["to"], inputs = np.array([1, old, amount, 1], np.int64), ["x", "", "", "to"]
    else:
        feed["to"], inputs = np.array([1, 1, amount, 1], np.float32), ["x", "", "to"]
    node = onnx.helper.make_node("Resize", inputs, ["y"])
    node.attribute.extend(ir.serde.serialize_attribute(a) for name, a in site.node.attributes.items() if name != "axes")
    return np.asarray(run_alone(node, feed, _HAS_EVERY_MODE)[0][0, :, :, 0].T)


def _apply(site: Site, weights: dict[int, Array]) -> None:
    x = site.input(0)
    dtype, rank = x.dtype, len(x.shape or ())
    for axis, matrix in weights.items():
        if site.attr("mode", "nearest") == "nearest":
            x = site.op("Gather", x, site.const(matrix.argmax(1), INT32), axis=axis)
        elif axis == rank - 2:
            x = site.op("MatMul", site.const(matrix, dtype), x)
        elif axis == rank - 1:
            x = site.op("MatMul", x, site.const(matrix.T.copy(), dtype))
        else:
            swap = swapping(rank, axis, -1)
            moved = site.op("Transpose", x, perm=swap)
            x = site.op("Transpose", site.op("MatMul", moved, site.const(matrix.T.copy(), dtype)), perm=swap)
    site.replace(x)


def _pads(site: Site) -> Array | None:
    return np.array(site.attr("pads")) if site.attr("pads") else site.known(1)


@rule(facts.NEGATIVE_PADS, "Pad")
def _crop(site: Site) -> Fault | None:
    pads = _pads(site)
    if pads is None or pads.min(initial=0) >= 0:
        return None

    def mend() -> None:
        before, after = pads.reshape(2, -1)
        ends = np.where(after < 0, after, np.iinfo(np.int32).max)
        axes = site.optional(3) or site.const(np.arange(len(before)))
        inner = site.op("Slice", site.input(0), site.const((-before).clip(0)), site.const(ends), site.cast(axes, INT64))
        site.replace(*site.again(inner, site.const(pads.clip(0)), *site.node.inputs[2:]))

    return Fault(facts.NEGATIVE_PADS, "slices first", mend)


@rule(None, "Pad")
def _pad(site: Site) -> Fault | None:
    x, mode = site.input(0), site.attr("mode", "constant")
    pads, fill = _pads(site), site.known(2, site.attr("value", 0))
    if pads is None or fill is None or site.optional(3) or pads.size % 2 or stored(x) is not None:
        return None
    fact = facts.PAD_WRAP if mode == "wrap" else facts.PAD_MODE
    amounts = {axis: pair for axis, pair in enumerate(pads.reshape(2, -1).T.tolist()) if any(pair)}
    in_reach = len(amounts) <= 2
    if site.scene.target.is_before((8, 0)):  # it pads the last two axes only
        in_reach = min(amounts, default=9) >= pads.size // 2 - 2
    if mode == "constant" and not fill.any() and in_reach:
        return None
    sizes = {axis: size for axis, size in enumerate(x.shape or ()) if isinstance(size, int) and 0 < size <= 2**20}
    if not amounts.keys() <= sizes.keys() or not 0 <= pads.min() <= pads.max() <= 2**20:
        return Fault(fact, NEEDS_SIZES, detail=mode)

    def mend() -> None:
        result = x
        for axis, pair in amounts.items():
            positions = np.arange(sizes[axis])
            indices = np.pad(positions, pair, "edge" if mode == "constant" else mode)
            result = site.op("Gather", result, site.const(indices, INT32), axis=axis)
            if mode == "constant":
                is_inside = np.pad(positions >= 0, pair).reshape(-1, *[1] * (pads.size // 2 - 1 - axis))
                result = site.op("Where", site.const(is_inside, BOOL), result, site.const(fill.item(), x.dtype))
        site.replace(result)

    return Fault(fact, "gathers the elements", mend, mode)
