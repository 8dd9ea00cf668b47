"""Convolutions and pools: the ops that slide a window."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import check_table
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import (
    cast,
    channels_first,
    is_channels_last,
    per_region,
    reshape,
    sizes_in,
    sizes_of,
    slice_axes,
    transpose,
)
from uffmig.lowering.ops.resize import bilinear
from uffmig.lowering.ops.slicing import mirror_pad
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, is_static, plain, show, whole_ratio


@dataclass
class _Window:
    """TensorFlow's window attributes, cut down to the spatial axes."""

    node: ir.Node
    kernel: list[int]
    elsewhere: dict[str, list[int]] = field(default_factory=dict)  # for ops that state these in another way

    def spatial(self, name: str) -> list[int]:
        values = self.elsewhere.get(name) or attr(self.node, name, [1] * (len(self.kernel) + 2))
        if len(values) != len(self.kernel) + 2 or min(values) < 1:
            raise NodeError(f"its {name} {values} do not fit a {len(self.kernel)}-D window. Export the graph again.")
        return _spatial(self.node, values)

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * rate + 1 for size, rate in zip(self.kernel, self.spatial("dilations"), strict=True)]

    def explicit_pads(self) -> list[int]:
        amounts = attr(self.node, "explicit_paddings")
        return _spatial(self.node, amounts[0::2]) + _spatial(self.node, amounts[1::2])

    def slide(self, b: Builder, op: str, x: Tensor, *weights: Tensor, **attrs: Any) -> Tensor:
        """For a channels-first `x`."""
        strides, padding, given = self.spatial("strides"), attr(self.node, "padding"), x.shape[2:]
        if padding == "SAME":
            attrs |= self._same_padding(given)
            spans = [size - 1 for size in given]
        else:
            attrs["pads"] = pads = self.explicit_pads() if padding == "EXPLICIT" else [0] * 2 * len(given)
            spans = [size + sum(pads[i :: len(given)]) - self.reach[i] for i, size in enumerate(given)]
        if any(isinstance(span, int) and span < 0 for span in spans):
            raise NodeError(f"its window {self.reach} is larger than its input {show(given)}. Check --shape.")
        sizes = [b.derived_size(span // stride + 1) for span, stride in zip(spans, strides, strict=True)]
        shape = [x.shape[0], weights[0].shape[0] if weights else x.shape[1], *sizes]
        return b.op(op, x, *weights, shape=shape, kernel_shape=self.kernel, strides=strides, **attrs)

    def _same_padding(self, sizes: tuple[Dim, ...]) -> dict[str, Any]:
        strides, before, after = self.spatial("strides"), [], []
        for size, stride, reach in zip(sizes, strides, self.reach, strict=True):
            rests = [(size - 1) % stride] if isinstance(size, int) else range(stride)
            totals = [max(reach - rest - 1, 0) for rest in rests]
            if totals[0] // 2 != totals[-1] // 2:  # only the front must be the same for every size
                if max(self.spatial("dilations")) > 1 or any(r < s for r, s in zip(self.reach, strides, strict=True)):
                    raise UnsupportedError("this strided SAME window needs a fixed input size. Give it with --shape.")
                return {"auto_pad": "SAME_UPPER"}
            before.append(totals[0] // 2)
            after.append(totals[0] - before[-1])
        return {"pads": before + after}


def _spatial(node: ir.Node, per_axis: list[Dim]) -> list[Dim]:
    return list(per_axis[1:-1] if is_channels_last(node) else per_axis[2:])


def _kernel_shape(x: Tensor, weights: Tensor, rank: int) -> list[int]:
    x.require_rank(rank)
    weights.require_rank(rank)
    if not is_static(weights.shape) or 0 in weights.shape:
        kind = NodeError if 0 in weights.shape else UnsupportedError
        raise kind(f"its weights have the unusable shape {show(weights.shape)}. Check --shape.")
    return list(weights.shape[:-2])


def _require_channels(b: Builder, node: ir.Node, x: Tensor, wanted: int) -> None:
    last = is_channels_last(node)
    complaint = f"takes {wanted} channels, and its {'NHWC' if last else 'NCHW'} input is {show(x.shape)}."
    if x.shape[1 if last else -1] == wanted:
        complaint += " The axes seem to be in the other layout."
    remedy = " Check --shape or --uff-input; if they are right, convert the frozen graph."
    b.require_equal(x.shape[-1 if last else 1], wanted, complaint + remedy)


@lowers("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def convolve(b: Builder, node: ir.Node, x: Tensor, weights: Tensor) -> Tensor:
    if x.rank == 5 and node.op_type != "Conv3D":
        return per_region(b, x, lambda t: convolve(b, node, t, weights))
    window = _Window(node, _kernel_shape(x, weights, 5 if node.op_type == "Conv3D" else 4))
    per_group, filters = weights.shape[-2:]
    if node.op_type == "DepthwiseConv2dNative":
        groups, per_group = per_group, 1
        weights = reshape(b, weights, [*window.kernel, 1, groups * filters])
    else:  # UFF states the groups; TensorFlow derives them from the channels
        channels = x.shape[-1 if is_channels_last(node) else 1]
        derived = channels // per_group if isinstance(channels, int) else 1
        groups = attr(node, "groups", derived if derived and filters % derived == 0 else 1)
    _require_channels(b, node, x, groups * per_group)
    kernel = transpose(b, weights, [x.rank - 1, x.rank - 2, *range(x.rank - 2)])
    extra = {"dilations": window.spatial("dilations"), "group": groups}
    return channels_first(b, x, is_channels_last(node), lambda t: window.slide(b, "Conv", t, kernel, **extra))


@lowers("FusedPadConv2D", "FusedResizeAndPadConv2D")
def convolve_fused(b: Builder, node: ir.Node, x: Tensor, *rest: Tensor) -> Tensor:
    """`optimize_for_inference` writes these."""
    *size, amounts, weights = rest
    if size:
        x = bilinear(b, x, size[0], "align_corners" if attr(node, "resize_align_corners", False) else "asymmetric")
    return convolve(b, node, mirror_pad(b, node, x, amounts), weights)


@lowers("ExtractImagePatches")
def extract_patches(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    """Each filter of a depthwise convolution picks one pixel of the window. YOLOv2's reorg is written with this op."""
    x.require_rank(4)
    window = _Window(node, _spatial(node, attr(node, "ksizes")), {"dilations": attr(node, "rates")})
    channels, count = x.shape[-1], math.prod(window.kernel)
    if not isinstance(channels, int):
        raise UnsupportedError(f"needs a fixed number of channels, and gets {show(x.shape)}. Give it with --shape.")
    check_table(channels, count, count)
    picks = b.const(np.tile(np.eye(count), (channels, 1)).reshape(-1, 1, *window.kernel), x.dtype)
    order = b.ints(np.arange(channels * count).reshape(channels, count).T.ravel())
    extra = {"dilations": window.spatial("dilations"), "group": channels}

    def compute(t: Tensor) -> Tensor:
        return b.op("Gather", window.slide(b, "Conv", t, picks, **extra), order, axis=1)

    return channels_first(b, x, True, compute)


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def convolve_transposed(b: Builder, node: ir.Node, result_shape: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    if x.rank == 5 and node.op_type == "Conv2DBackpropInput":
        # The stated batch counts regions, for whichever batch size the graph was exported.
        stated = sizes_in(b, result_shape)
        first = max(len(stated) - 4, 0)
        if len(stated) > 2:
            first += 1 if is_channels_last(node) else 2
        area = slice_axes(b, result_shape, {0: (first, first + 2, 1)})
        return per_region(b, x, lambda t: convolve_transposed(b, node, area, weights, t))
    window = _Window(node, _kernel_shape(x, weights, 4 if node.op_type == "Conv2DBackpropInput" else 5))
    _require_channels(b, node, x, weights.shape[-1])
    sizes, channels, grouping = sizes_in(b, result_shape), weights.shape[-2], {}
    if len(sizes) == x.rank:
        if isinstance(sizes[0], int) and sizes[0] > 0:
            complaint = f"is written for batch {sizes[0]} and gets {show(x.shape)}. Check --shape."
            b.require_equal(b.batch_for(sizes[0], x), x.shape[0], complaint)
        groups = whole_ratio(sizes[-1 if is_channels_last(node) else 1], channels) or 1
        if groups > 1:  # only the stated shape tells
            channels, grouping = channels * groups, {"group": groups}
        sizes = _spatial(node, sizes)
    kernel = transpose(b, weights, [x.rank - 1, x.rank - 2, *range(x.rank - 2)])

    def compute(t: Tensor) -> Tensor:
        windows = zip(t.shape[2:], window.spatial("strides"), window.reach, sizes, strict=True)
        # How much larger the full result is than the wanted one. Negative where rows must be added.
        excess = [plain((n - 1) * stride + reach - wanted) for n, stride, reach, wanted in windows]
        if not is_static(excess):
            return _transpose_and_crop(b, window, t, kernel, result_shape, **grouping)
        attrs = _transposed_attrs(window, t.shape[2:], sizes, excess)
        return b.op("ConvTranspose", t, kernel, shape=[t.shape[0], channels, *sizes], **attrs, **grouping)

    return channels_first(b, x, is_channels_last(node), compute)


def _transpose_and_crop(
    b: Builder, window: _Window, x: Tensor, kernel: Tensor, result_shape: Tensor, **attrs: Any
) -> Tensor:
    """Where the stated size is known only at run time: compute the largest one possible, and cut."""
    strides, padding, count = window.spatial("strides"), attr(window.node, "padding"), x.rank - 2
    first = _spatial(window.node, list(range(x.rank)))[0] if result_shape.shape == (x.rank,) else 0
    wanted = cast(b, slice_axes(b, result_shape, {0: (first, first + count, 1)}), np.int64)
    start = b.ints(window.explicit_pads()[:count] if padding == "EXPLICIT" else [0] * count)
    if padding == "SAME":
        grown = b.op("Mul", sizes_of(b, (x, 2, x.rank)), b.ints(strides))
        excess = b.op("Sub", b.op("Add", grown, b.ints(np.subtract(window.reach, strides))), wanted)
        start = b.op("Div", b.op("Max", excess, b.ints(0)), b.ints(2))
    extra = {"dilations": window.spatial("dilations"), "output_padding": [stride - 1 for stride in strides]}
    full = b.op("ConvTranspose", x, kernel, strides=strides, **extra, **attrs)
    bounds = start, b.op("Add", start, wanted), b.ints(range(2, x.rank)), b.ints([1] * count)
    return b.op("Slice", full, *bounds, shape=[*full.shape[:2], *sizes_in(b, wanted)])


def _transposed_attrs(window: _Window, given: tuple[Dim, ...], wanted: list[Dim], excess: list[int]) -> dict[str, Any]:
    strides, padding = window.spatial("strides"), attr(window.node, "padding")
    before = [max(extra, 0) // 2 if padding == "SAME" else 0 for extra in excess]
    if padding == "EXPLICIT":
        before = window.explicit_pads()[: len(strides)]
    after = [extra - start for extra, start in zip(excess, before, strict=True)]
    too_small = padding == "VALID" and max(after) > 0
    if padding == "SAME":
        too_small = any(extra >= reach for extra, reach in zip(excess, window.reach, strict=True))
    if too_small or any(-end >= stride for end, stride in zip(after, strides, strict=True)):
        raise NodeError(f"an input of size {show(given)} cannot give the size {show(wanted)} it states. Check --shape.")
    return {
        "strides": strides,
        "dilations": window.spatial("dilations"),
        "pads": before + [max(end, 0) for end in after],
        "output_padding": [max(-end, 0) for end in after],
    }


@lowers("MaxPool", "MaxPoolV2", "AvgPool", "MaxPool3D", "AvgPool3D")
def pool(b: Builder, node: ir.Node, x: Tensor, ksize: Tensor | None = None, strides: Tensor | None = None) -> Tensor:
    sizes = attr(node, "ksize") if ksize is None else ksize.ints("window")
    steps = attr(node, "strides", [1] * len(sizes)) if strides is None else strides.ints("strides")
    if (x.rank, len(sizes)) == (5, 4):
        return per_region(b, x, lambda t: pool(b, node, t, ksize, strides))
    x.require_rank(len(sizes))
    window = _Window(node, _spatial(node, sizes), {"strides": steps, "dilations": [1] * len(sizes)})
    if math.prod(sizes) != math.prod(window.kernel):
        return _pool_channels(b, node, x, sizes, steps)
    # Both frameworks leave padding out of an average's divisor.
    op = "MaxPool" if node.op_type.startswith("Max") else "AveragePool"
    return channels_first(b, x, is_channels_last(node), lambda t: window.slide(b, op, t))


def _pool_channels(b: Builder, node: ir.Node, x: Tensor, sizes: list[int], steps: list[int]) -> Tensor:
    width, channels = sizes[-1], x.shape[-1]
    is_plain = node.op_type.startswith("Max") and is_channels_last(node) and isinstance(channels, int)
    is_plain &= attr(node, "padding") != "EXPLICIT"
    if not (is_plain and steps == sizes == [1, 1, 1, width] and channels % width == 0):
        raise NodeError(f"TensorFlow itself does not run the window {sizes} on {show(x.shape)}. Check --shape.")
    return b.op("ReduceMax", reshape(b, x, [*x.shape[:-1], channels // width, width]), axes=[4], keepdims=0)
