"""Run a layer on each region of an R-CNN, as the UFF parser did."""

from __future__ import annotations

from collections.abc import Callable

from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape
from uffmig.lowering.tensor import Tensor


def per_region(b: Builder, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """`compute` sees the second axis of `x` as more batch."""
    batch, regions, *rest = x.shape
    result = compute(reshape(b, x, [batch * regions, *rest]))
    return reshape(b, result, [batch, regions, *result.shape[1:]])
