"""Convolutions and pools: the ops that slide a window."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from uffmig.errors import NodeError
from uffmig.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import channels_first, is_channels_last, reshape, sizes_in, transpose
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, is_static, plain, show


@dataclass
class _Window:
    """TensorFlow's window attributes, cut down to the spatial axes."""

    node: ir.Node
    kernel: list[int]

    def spatial(self, name: str) -> list[int]:
        values = attr(self.node, name, [1] * (len(self.kernel) + 2))
        if len(values) != len(self.kernel) + 2 or min(values) < 1:
            raise NodeError(f"its {name} {values} do not fit a {len(self.kernel)}-D window. Export the graph again.")
        return _spatial(self.node, values)

    @property
    def reach(self) -> list[int]:
        return [(size - 1) * rate + 1 for size, rate in zip(self.kernel, self.spatial("dilations"), strict=True)]

    def explicit_pads(self) -> list[int]:
        amounts = attr(self.node, "explicit_paddings")
        return _spatial(self.node, amounts[0::2]) + _spatial(self.node, amounts[1::2])

    def onnx_attrs(self, x: Tensor) -> dict[str, Any]:
        """For a channels-first `x`."""
        strides, padding = self.spatial("strides"), attr(self.node, "padding")
        attrs: dict[str, Any] = {"kernel_shape": self.kernel, "strides": strides}
        if padding == "SAME":
            # With stride 1 the padding is the same for every size, free ones included.
            sizes = [1 if stride == 1 else size for size, stride in zip(x.shape[2:], strides, strict=True)]
            if not is_static(sizes):
                if self.reach != self.kernel:
                    raise NodeError("a strided, dilated SAME window needs a fixed input size. Give it with --shape.")
                return attrs | {"auto_pad": "SAME_UPPER"}
            totals = [max(r - (n - 1) % s - 1, 0) for n, s, r in zip(sizes, strides, self.reach, strict=True)]
            pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        else:
            pads = self.explicit_pads() if padding == "EXPLICIT" else [0] * 2 * len(strides)
        for axis, (size, reach) in enumerate(zip(x.shape[2:], self.reach, strict=True)):
            if isinstance(size, int) and size + pads[axis] + pads[axis + len(strides)] < reach:
                raise NodeError(f"its window {self.reach} is larger than its input {show(x.shape[2:])}. Check --shape.")
        return attrs | {"pads": pads}


def _spatial(node: ir.Node, per_axis: list[Dim]) -> list[Dim]:
    return list(per_axis[1:-1] if is_channels_last(node) else per_axis[2:])


def _kernel_shape(x: Tensor, weights: Tensor, rank: int) -> list[int]:
    x.require_rank(rank)
    weights.require_rank(rank)
    if not is_static(weights.shape) or 0 in weights.shape:
        raise NodeError(f"its weights have the unusable shape {show(weights.shape)}. Check --shape.")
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
    return channels_first(
        b, x, is_channels_last(node), lambda t: b.op("Conv", t, kernel, **window.onnx_attrs(t), **extra)
    )


@lowers("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def convolve_transposed(b: Builder, node: ir.Node, result_shape: Tensor, weights: Tensor, x: Tensor) -> Tensor:
    window = _Window(node, _kernel_shape(x, weights, 4 if node.op_type == "Conv2DBackpropInput" else 5))
    _require_channels(b, node, x, weights.shape[-1])
    sizes = sizes_in(b, result_shape)
    if len(sizes) == x.rank:
        if isinstance(sizes[0], int) and sizes[0] > 0:
            complaint = f"is written for batch {sizes[0]} and gets {show(x.shape)}. Check --shape."
            b.require_equal(b.batch_for(sizes[0], x), x.shape[0], complaint)
        sizes = _spatial(node, sizes)
    kernel = transpose(b, weights, [x.rank - 1, x.rank - 2, *range(x.rank - 2)])

    def compute(t: Tensor) -> Tensor:
        attrs = _transposed_attrs(window, t.shape[2:], sizes)
        return b.op("ConvTranspose", t, kernel, shape=[t.shape[0], weights.shape[-2], *sizes], **attrs)

    return channels_first(b, x, is_channels_last(node), compute)


def _transposed_attrs(window: _Window, given: tuple[Dim, ...], wanted: list[Dim]) -> dict[str, Any]:
    strides, padding = window.spatial("strides"), attr(window.node, "padding")
    # How much larger the full result is than the wanted one. Negative where rows must be added.
    excess = [plain((n - 1) * s + r - w) for n, s, r, w in zip(given, strides, window.reach, wanted, strict=True)]
    if not is_static(excess):
        raise NodeError("its output size is not a fixed multiple of its input's. Fix the free sizes with --shape.")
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


@lowers("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")
def pool(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    sizes = attr(node, "ksize")
    x.require_rank(len(sizes))
    window = _Window(node, _spatial(node, sizes))
    if math.prod(sizes) != math.prod(window.kernel):
        return _pool_channels(b, node, x)
    # Both frameworks leave padding out of an average's divisor.
    op = "MaxPool" if node.op_type.startswith("Max") else "AveragePool"
    return channels_first(b, x, is_channels_last(node), lambda t: b.op(op, t, **window.onnx_attrs(t)))


def _pool_channels(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    sizes, channels = attr(node, "ksize"), x.shape[-1]
    width = sizes[-1]
    is_plain = node.op_type == "MaxPool" and is_channels_last(node) and isinstance(channels, int)
    if not (is_plain and attr(node, "strides") == sizes == [1, 1, 1, width] and channels % width == 0):
        raise NodeError(f"TensorFlow itself does not run the window {sizes} on {show(x.shape)}. Check --shape.")
    return b.op("ReduceMax", reshape(b, x, [*x.shape[:-1], channels // width, width]), axes=[4], keepdims=0)
