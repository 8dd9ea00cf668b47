"""Matrix products."""

from __future__ import annotations

import string
from collections.abc import Sequence

import onnx_ir as ir

from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, per_region, reshape, transpose
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, show


@lowers("MatMul")
def matmul(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    if left.rank in (3, 5) and attr(node, "region_channels", None):
        # UFF's FullyConnected flattens each region by itself. The parser's (K, 1, 1) would misplace a bias.
        return per_region(b, reshape(b, left, [*left.shape[:2], -1]), lambda t: matmul(b, node, t, right))
    if left.rank > 2 and sum(size != 1 for size in left.shape[1:]) <= 1:
        left = reshape(b, left, [left.shape[0], -1])  # UFF's FullyConnected takes a pooled map as it is
    left.require_rank(2)
    right.require_rank(2)
    return _multiply(b, left, right, attr(node, "transpose_a", False), attr(node, "transpose_b", False))


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(b: Builder, node: ir.Node, left: Tensor, right: Tensor) -> Tensor:
    dtype = attr(node, "Tout", None)
    if dtype is not None:
        left, right = cast(b, left, dtype), cast(b, right, dtype)
    return _multiply(b, left, right, attr(node, "adj_x", False), attr(node, "adj_y", False))


def _flipped(b: Builder, x: Tensor) -> Tensor:
    return transpose(b, x, [*range(x.axis(-2)), x.rank - 1, x.rank - 2])


def _multiply(b: Builder, left: Tensor, right: Tensor, flip_left: bool, flip_right: bool) -> Tensor:
    if flip_left:
        left = _flipped(b, left)
    if flip_right:
        right = _flipped(b, right)
    complaint = f"cannot multiply {show(left.shape)} by {show(right.shape)}. Check --shape or --uff-input."
    b.require_equal(left.shape[left.axis(-1)], right.shape[right.axis(-2)], complaint)
    return b.op("MatMul", left, right)


@lowers("Einsum")
def einsum(b: Builder, node: ir.Node, *operands: Tensor) -> Tensor:
    equation = attr(node, "equation")
    _require_matching_sizes(b, equation, operands)
    capitals = sorted(set(equation) & set(string.ascii_uppercase))  # TensorRT reads only small letters
    unused = [letter for letter in string.ascii_lowercase if letter not in equation]
    renamed = equation.translate(str.maketrans(dict(zip(capitals, unused, strict=False))))
    return b.op("Einsum", *operands, equation=renamed)


def _require_matching_sizes(b: Builder, equation: str, operands: Sequence[Tensor]) -> None:
    """ONNX's inference does not compare them. The axes of an ellipsis count from its end, and broadcast."""
    complaint = f"{equation} does not fit {' and '.join(show(x.shape) for x in operands)}. Check --shape."
    sizes: dict[str | int, Dim] = {}
    for term, x in zip(equation.partition("->")[0].replace(" ", "").split(","), operands, strict=False):
        front, _, back = term.partition("...")
        labels: list[str | int] = [*front, *range(len(front + back) - x.rank, 0), *back]
        for label, size in zip(labels, x.shape, strict=False):
            if isinstance(label, str) or size != 1:
                b.require_equal(sizes.setdefault(label, size), size, complaint)
