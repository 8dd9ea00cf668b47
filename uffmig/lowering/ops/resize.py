"""Image resizing, in each of TensorFlow's three ways of placing pixels."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import UnsupportedError
from uffmig.core.limits import check_table
from uffmig.core.tensors import Array
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, channels_first, floats, sizes_in, sizes_of, slice_axes, squeeze
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, is_static, whole_ratio

_CUBIC_TABLE = 1024  # TensorFlow rounds the offset within a pixel to this many steps


def _placement(node: ir.Node) -> str:
    if attr(node, "align_corners", False):
        return "align_corners"
    return "half_pixel" if attr(node, "half_pixel_centers", False) else "asymmetric"


def _scale(placement: str, old: int, new: int) -> Fraction:
    if placement == "align_corners" and new > 1:
        return Fraction(old - 1, new - 1)
    return Fraction(old, new)


def _resize(b: Builder, x: Tensor, size: Tensor, **attrs: str) -> Tensor:
    wanted = sizes_in(b, size)
    shape = [*x.shape[:2], *wanted]
    factors = [whole_ratio(new, old) for new, old in zip(wanted, x.shape[2:], strict=True)]
    if None not in factors:  # other factors are not exact as floats
        return b.op("Resize", x, None, b.const([1, 1, *factors], np.float32), shape=shape, **attrs)
    sizes = b.op("Concat", sizes_of(b, (x, 0, 2)), cast(b, size, np.int64), axis=0)
    return b.op("Resize", x, None, None, sizes, shape=shape, **attrs)


@lowers("ResizeBilinear")
def resize_bilinear(b: Builder, node: ir.Node, x: Tensor, size: Tensor) -> Tensor:
    return bilinear(b, x, size, _placement(node))


def bilinear(b: Builder, x: Tensor, size: Tensor, placement: str) -> Tensor:
    x.require_rank(4)
    attrs = {"mode": "linear", "coordinate_transformation_mode": placement}
    return channels_first(b, cast(b, x, np.float32), True, lambda t: _resize(b, t, size, **attrs))


@lowers("ResizeNearestNeighbor")
def resize_nearest(b: Builder, node: ir.Node, x: Tensor, size: Tensor) -> Tensor:
    x.require_rank(4)
    placement = _placement(node)
    rounding = "floor" if placement == "asymmetric" else "round_prefer_ceil"

    def compute(t: Tensor) -> Tensor:
        pairs = list(zip(t.shape[2:], sizes_in(b, size), strict=True))
        if t.dtype.kind == "f" and not any(_hinges_on_rounding(placement, *pair) for pair in pairs):
            return _resize(b, t, size, mode="nearest", coordinate_transformation_mode=placement, nearest_mode=rounding)
        for axis, (_, new) in enumerate(pairs, 2):  # TensorRT resizes only floats
            lengths = sizes_of(b, (t, axis, axis + 1)), slice_axes(b, size, {0: (axis - 2, axis - 1, 1)})
            t = b.op("Gather", t, _nearest_indices(b, placement, *lengths, count=new), axis=axis)
        return t

    return channels_first(b, x, True, compute)


def _nearest_indices(b: Builder, placement: str, old: Tensor, new: Tensor, count: Dim) -> Tensor:
    """TensorFlow's choice of source pixels, in its own float32 arithmetic. With fixed sizes it all folds."""
    half, one = floats(b, 0.5), floats(b, 1)
    places = b.op("Range", b.ints(0), squeeze(b, cast(b, new, np.int64), [0]), b.ints(1), shape=[count])
    places, old, new = (cast(b, tensor, np.float32) for tensor in (places, old, new))
    last = b.op("Sub", old, one)
    if placement == "half_pixel":
        places = b.op("Add", places, half)
    if placement == "align_corners":
        positions = b.op("Mul", places, b.op("Div", last, b.op("Max", b.op("Sub", new, one), one)))
        positions = b.op("Add", positions, half)
    else:
        positions = b.op("Mul", places, b.op("Div", old, new))
    return cast(b, b.op("Min", b.op("Floor", positions), last), np.int32)


def _hinges_on_rounding(placement: str, old: Dim, new: Dim) -> bool:
    """Whether a sample can fall exactly between two pixels, where runtimes could each pick their own."""
    factor = whole_ratio(new, old)
    if placement != "align_corners" and factor is not None and factor <= 32:
        return False
    if not is_static([old, new]):
        return True
    scale, half = _scale(placement, old, new), Fraction(1, 2)
    shift, offset = (half if placement == "half_pixel" else 0), (half if placement == "align_corners" else 0)
    check_table(new, 128)  # a fraction costs as much as that many numbers
    return any(((index + shift) * scale + offset).denominator == 1 for index in range(placement == "asymmetric", new))


@lowers("ResizeBicubic", "ResizeArea")
def resize_by_matrices(b: Builder, node: ir.Node, x: Tensor, size: Tensor) -> Tensor:
    """ONNX's Resize has neither of TensorFlow's kernels, but both are separable: one product for each axis."""
    x.require_rank(4)
    if not is_static(x.shape[1:3]):
        raise UnsupportedError("needs a fixed input size. Give it with --shape.")
    weigh = _cubic_weights if node.op_type == "ResizeBicubic" else _area_weights
    rows, columns = (weigh(_placement(node), *pair) for pair in zip(x.shape[1:3], size.ints("size"), strict=True))

    def compute(t: Tensor) -> Tensor:
        return apply(b, "MatMul", rows, apply(b, "MatMul", t, columns.T))

    return channels_first(b, cast(b, x, np.float32), True, compute)


def _cubic_weights(placement: str, old: int, new: int) -> Array:
    check_table(old + 4, new)
    centred = placement == "half_pixel"
    a, shift = (-0.5, np.float32(0.5)) if centred else (-0.75, np.float32(0))
    positions = (np.arange(new, dtype=np.float32) + shift) * np.float32(_scale(placement, old, new)) - shift
    taps = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    offsets = np.rint((positions - np.floor(positions)) * _CUBIC_TABLE) / _CUBIC_TABLE
    d = abs(offsets[:, None] - np.arange(-1, 3))
    values = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a)
    if centred:  # taps outside the image are dropped, not clamped
        values = values * ((taps >= 0) & (taps < old))
        values /= values.sum(axis=1, keepdims=True)
    weights = np.zeros((new, old))
    np.add.at(weights, (np.arange(new)[:, None], taps.clip(0, old - 1)), values)
    return weights


def _area_weights(placement: str, old: int, new: int) -> Array:
    check_table(2 * old + 1, new)
    scale = float(_scale(placement, old, new)) or 1.0
    starts, pixels = np.arange(new)[:, None] * scale, np.arange(int(np.ceil(new * scale)) + old)
    covered = (np.minimum(starts + scale, pixels + 1) - np.maximum(starts, pixels)).clip(0) / scale
    covered[:, old - 1] += covered[:, old:].sum(axis=1)
    weights: Array = covered[:, :old]
    return weights
