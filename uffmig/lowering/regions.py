"""Run a layer on each region of an R-CNN, as the UFF parser did."""

from __future__ import annotations

from collections.abc import Callable

from uffmig.formats.onnx_graphs import inputs
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape
from uffmig.lowering.tensor import Tensor, is_static


def per_region(b: Builder, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """`compute` sees the second axis of `x` as more batch."""
    result = compute(_regions_as_batch(b, x))
    return reshape(b, result, [*x.shape[:2], *result.shape[1:]])


def _regions_as_batch(b: Builder, x: Tensor) -> Tensor:
    """With no reshape between them, a convolution can absorb the Pad before it."""
    batch, regions, *rest = x.shape
    maker = x.value.producer()
    if maker is not None and maker.op_type == "Reshape" and is_static(rest):
        source = inputs(maker)[0]
        if list(source.shape or ())[1:] == rest:
            return Tensor(source, x.dtype, (batch * regions, *rest))
    return reshape(b, x, [batch * regions, *rest])
