"""Ops of our own, for layers that must leave the axis of regions alone. See `surgery/regions.py`."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape
from uffmig.lowering.ops.elementwise import bias_add
from uffmig.lowering.ops.slicing import pad, pad_axes
from uffmig.lowering.regions import per_region
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Tensor


@lowers("FlattenRegions")
def flatten_regions(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    # At ranks 2 and 4 the graph has kept its own reshape, which made the regions part of the batch.
    return reshape(b, x, [*x.shape[: 2 if x.rank in (3, 5) else 1], -1])


@lowers("BiasAddRegions")
def bias_add_regions(b: Builder, node: ir.Node, x: Tensor, bias: Tensor) -> Tensor:
    if x.rank in (3, 5):
        return per_region(b, x, lambda t: bias_add(b, node, t, bias))
    return bias_add(b, node, x, bias)


@lowers("PadRegions")
def pad_regions(b: Builder, node: ir.Node, x: Tensor, amounts: Tensor) -> Tensor:
    if x.rank == 5 and amounts.shape == (4, 2):
        return per_region(b, x, lambda t: pad_axes(b, t, amounts))
    return pad(b, node, x, amounts)
