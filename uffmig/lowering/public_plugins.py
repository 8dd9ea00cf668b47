"""Plugins that never shipped with TensorRT, but circulate in public projects."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.stock import UPSAMPLING_FACTOR
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import channels_first
from uffmig.lowering.operands import is_interleaved, planar, setting
from uffmig.lowering.ops.plugins import repeat_pixels
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor

_MAXIMUM, _INVERSE_ROOT, _ROOT = range(3)
_IF_OTHER = "If yours is another of that name, give --source and -p, or --lowerings."


@lowers("L2Norm_Helper_TRT")
def l2_norm_step(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    step = setting(node, "op_type")
    if step == _MAXIMUM:
        return b.op("Max", x, b.const(setting(node, "eps"), x.dtype))
    if step == _INVERSE_ROOT:
        return b.op("Reciprocal", b.op("Sqrt", x))
    if step == _ROOT:
        return b.op("Sqrt", x)
    raise NodeError(f"its op_type is {step}, and must be 0 (max), 1 (rsqrt) or 2 (sqrt). Correct the plugin map.")


@lowers("UpsamplingNearest")
def upsample(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4)
    b.note(f"Taken to be the plugin of NVIDIA's facial landmark network, which doubles height and width. {_IF_OTHER}")
    return channels_first(b, x, is_interleaved(node, 0), lambda maps: repeat_pixels(b, maps, UPSAMPLING_FACTOR))


@lowers("Softargmax")
def soft_argmax(b: Builder, node: ir.Node, x: Tensor) -> list[Tensor]:
    """For each channel, the column and row that a softmax over its pixels expects, and the mean of their weights."""
    beta, epsilon = setting(node, "beta"), setting(node, "epsilon")
    b.note(
        f"Taken to be the plugin of NVIDIA's facial landmark network, with beta {beta:g}. It gives all x, then all y, "
        f"and the confidences as a second output. {_IF_OTHER}"
    )
    maps = planar(b, node, 0, x)
    height, width = maps.shape[2:]
    peaks = b.op("ReduceMax", maps, axes=[2, 3], keepdims=1)
    weights = b.op("Exp", b.op("Mul", b.op("Sub", maps, peaks), b.const(beta, x.dtype)))

    def summed(t: Tensor) -> Tensor:
        return b.op("ReduceSum", t, b.ints([2, 3]), keepdims=1)

    total = b.op("Add", summed(weights), b.const(epsilon, x.dtype))
    shares = b.op("Div", weights, total)
    places = (np.arange(width), np.arange(height)[:, None])
    points = b.op("Concat", *(summed(b.op("Mul", shares, b.const(at, x.dtype))) for at in places), axis=1)
    return [points, b.op("Div", total, b.const(height * width, x.dtype))]
