"""Batch norm, local response norm and softmax."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import UnsupportedError
from uffmig.core.limits import check_table
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, channels_first, is_channels_last, per_region, reshape
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, show

_MAX_LRN_WINDOW = 15  # TensorRT's limit


@lowers("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    b: Builder, node: ir.Node, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    x.require_rank(2, 3, 4, 5)
    if x.rank == 5 and attr(node, "region_channels", None):
        return per_region(b, x, lambda t: batch_norm(b, node, t, scale, offset, mean, variance))
    epsilon = float(attr(node, "epsilon", 1e-4))
    uses_batch_statistics = attr(node, "is_training", True)
    if uses_batch_statistics:
        b.note("This batch norm was frozen in training mode: each result depends on the whole batch, as in TensorFlow.")
    stored = [cast(b, reshape(b, vector, [-1]), x.dtype) for vector in (scale, offset, mean, variance)]

    def compute(t: Tensor) -> Tensor:
        for vector in stored[:2] if uses_batch_statistics else stored:
            complaint = f"has {vector.shape[0]} channels, and its input is {show(x.shape)}. Check --shape."
            b.require_equal(vector.shape[0], t.shape[1], complaint)
        if not uses_batch_statistics and all(vector.const is not None for vector in stored):
            return b.op("BatchNormalization", t, *stored, epsilon=epsilon)
        per_channel = [-1] + [1] * (t.rank - 2)
        if uses_batch_statistics:
            axes = [0, *range(2, t.rank)]
            centred = b.op("Sub", t, b.op("ReduceMean", t, axes=axes))
            spread = b.op("ReduceMean", b.op("Mul", centred, centred), axes=axes)
        else:
            centred, spread = b.op("Sub", t, reshape(b, stored[2], per_channel)), reshape(b, stored[3], per_channel)
        normal = b.op("Div", centred, b.op("Sqrt", b.op("Add", spread, b.const(epsilon, t.dtype))))
        return b.op("Add", b.op("Mul", normal, reshape(b, stored[0], per_channel)), reshape(b, stored[1], per_channel))

    return channels_first(b, x, is_channels_last(node), compute)


@lowers("BatchNormWithGlobalNormalization")
def early_batch_norm(
    b: Builder, node: ir.Node, x: Tensor, mean: Tensor, variance: Tensor, offset: Tensor, scale: Tensor
) -> Tensor:
    """The op of the first Inception graphs."""
    spread = b.op("Sqrt", b.op("Add", variance, b.const(attr(node, "variance_epsilon"), x.dtype)))
    is_scaled = attr(node, "scale_after_normalization")
    factor = b.op("Div", scale, spread) if is_scaled else b.op("Reciprocal", spread)
    return b.op("Add", b.op("Mul", b.op("Sub", x, mean), factor), offset)


@lowers("LRN")
def local_response_norm(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4)
    radius = attr(node, "depth_radius", 5)
    alpha, beta, bias = (float(attr(node, *entry)) for entry in (("alpha", 1), ("beta", 0.5), ("bias", 1)))
    window = 2 * radius + 1

    def compute(t: Tensor) -> Tensor:
        if 1 < window <= _MAX_LRN_WINDOW and min(alpha, beta, bias) > 0:
            # ONNX divides alpha by the window; TensorFlow does not.
            return b.op("LRN", t, size=window, alpha=alpha * window, beta=beta, bias=bias)
        if not isinstance(t.shape[1], int):
            raise UnsupportedError(f"needs a fixed number of channels, and gets {show(x.shape)}. Give it with --shape.")
        check_table(t.shape[1], t.shape[1])
        channels = np.arange(t.shape[1])
        band = alpha * (abs(channels[:, None] - channels) <= radius)
        total = b.op("Conv", b.op("Mul", t, t), b.const(band[:, :, None, None], t.dtype))
        return b.op("Div", t, b.op("Pow", b.op("Add", total, b.const(bias, t.dtype)), b.const(beta, t.dtype)))

    return channels_first(b, x, True, compute)


@lowers("Softmax", "LogSoftmax")
def softmax(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    axis = x.axis(attr(node, "axis", -1))
    channels = attr(node, "region_channels", None)
    # Behind a crop the parser saw (regions, K, 1, 1), and took the third axis from the end.
    if channels and x.rank == 5 and (axis == 1 or x.shape[3:] == (1, 1)):
        axis = channels
    elif channels and x.rank == 3 and attr(node, "after_dense"):
        axis = 2
    return b.op(node.op_type, x, axis=axis)
