"""Plugins that turn one feature map into another."""

from __future__ import annotations

from collections.abc import Callable

import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import channels_first, reshape, slice_axes, transpose
from uffmig.lowering.operands import flag, is_interleaved, positive_int, require_map, setting
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor, show


def _on_planes(b: Builder, node: ir.Node, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    interleaved = is_interleaved(node, 0)
    if interleaved:
        b.note("The plugin works on CHW, as under the UFF parser. Its result returns to the graph's NHWC.")
    return channels_first(b, x, interleaved, compute)


@lowers("Reorg_TRT")
def reorg(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    """Darknet's shuffle, which is not SpaceToDepth."""
    require_map(x)
    step = positive_int(node, "stride")

    def compute(t: Tensor) -> Tensor:
        batch, channels, height, width = t.shape
        if channels % step**2 or height % step or width % step:
            raise NodeError(
                f"stride {step} needs C to be a multiple of {step**2}, and H and W of {step}, "
                f"but its input is {show(t.shape)} as NCHW. Check --shape."
            )
        cells = reshape(b, t, [batch, channels // step**2 * height, step, width, step])
        shuffled = transpose(b, cells, [0, 2, 4, 1, 3])
        return reshape(b, shuffled, [batch, channels * step**2, height // step, width // step])

    return _on_planes(b, node, x, compute)


@lowers("Region_TRT")
def region(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    require_map(x)
    anchors, classes = positive_int(node, "num"), positive_int(node, "classes")
    if setting(node, "coords") != 4 or attr(node, "smTree", None):
        raise NodeError("only coords = 4 without a softmax tree has a defined result. Give yours with --lowerings.")

    def compute(t: Tensor) -> Tensor:
        batch, channels, height, width = t.shape
        if channels != anchors * (5 + classes):
            raise NodeError(
                f"{anchors} anchors of {classes} classes need {anchors * (5 + classes)} channels, and it gets "
                f"{channels}. Correct them with {flag(node, 'num')}=N or {flag(node, 'classes')}=N."
            )
        blocks = reshape(b, t, [batch, anchors, 5 + classes, height * width])
        centre, size, objectness, logits = (
            slice_axes(b, blocks, {2: (start, end, 1)}) for start, end in ((0, 2), (2, 4), (4, 5), (5, 5 + classes))
        )
        parts = b.op("Sigmoid", centre), size, b.op("Sigmoid", objectness), b.op("Softmax", logits, axis=2)
        return reshape(b, b.op("Concat", *parts, axis=2), t.shape)

    return _on_planes(b, node, x, compute)


@lowers("InstanceNormalization_TRT")
def instance_norm(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4, 5)
    scales, bias = (reshape(b, b.const(setting(node, name), x.dtype), [-1]) for name in ("scales", "bias"))

    def compute(t: Tensor) -> Tensor:
        for vector in (scales, bias):
            complaint = f"has weights for {vector.shape[0]} channels, and gets {t.shape[1]}. Correct the plugin map."
            b.require_equal(vector.shape[0], t.shape[1], complaint)
        result = b.op("InstanceNormalization", t, scales, bias, epsilon=float(attr(node, "epsilon", 0)))
        return b.op("LeakyRelu", result, alpha=float(attr(node, "alpha", 0))) if attr(node, "relu", 0) else result

    return _on_planes(b, node, x, compute)
