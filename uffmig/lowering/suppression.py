"""Ranking and greedy suppression with fixed shapes. TensorRT-RTX cannot build ONNX's NonMaxSuppression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.errors import NodeError
from uffmig.limits import check_table
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import cast, reshape, sizes_of, squeeze, unsqueeze
from uffmig.lowering.tensor import Dim, Tensor

LOWEST = -1e38  # stands for minus infinity, which TensorRT's TopK need not hand back unchanged
_TOP_K_LIMIT = 3840  # TensorRT's
_MAX_CANDIDATES = 2**23  # twice this is still exact as a float32 sort key
_ROUNDS_PER_TRIP = 8  # a round costs less than the test that ends the loop, which waits for the GPU


def stable_top_k(b: Builder, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis by falling score, and their int32 indices. Ties go to the lower index.

    The scores are float32 without NaN. `k` is capped at the length of the axis.
    """
    count, last = scores.shape[-1], scores.rank - 1
    if not isinstance(count, int):
        raise NodeError("the number of its candidates must be fixed. Give the input's size with --shape.")
    if k < 1 or count > _MAX_CANDIDATES:
        raise NodeError(f"cannot rank the best {k} of {count} candidates. Correct the plugin map.")
    k = min(k, count)
    finite = b.op("Max", scores, _number(b, LOWEST))
    # A candidate's claim falls with its index, and is 0 once it is taken.
    claims = b.const(np.arange(count, 0, -1), np.float32)
    parts = []
    for done in range(0, k, _TOP_K_LIMIT):
        size = min(k - done, _TOP_K_LIMIT)
        indices, worst = _best(b, finite, claims, size)
        parts.append(indices)
        if done + size < k:
            latest = b.op("Sub", _number(b, count), b.op("Gather", indices, b.ints([size - 1]), axis=last))
            ties = b.op(
                "And", b.op("Equal", finite, worst), b.op("Greater", b.op("Add", claims, _number(b, 1)), latest)
            )
            taken = b.op("Or", b.op("Greater", finite, worst), ties)
            finite = b.op("Where", taken, _number(b, LOWEST), finite)
            claims = b.op("Where", taken, _number(b, 0), claims)
    indices = cast(b, b.op("Concat", *parts, axis=last) if len(parts) > 1 else parts[0], np.int32)
    return take(b, scores, indices, last), indices


def _best(b: Builder, scores: Tensor, claims: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The indices, as floats, and the k-th score. TopK only ever decides between unequal keys."""
    count, last = scores.shape[-1], scores.rank - 1
    top = b.multi_op("TopK", 2, scores, b.ints([k]), axis=last)[0]
    worst = b.op("Gather", top, b.ints([k - 1]), axis=last)
    tied = b.op("Where", b.op("Equal", scores, worst), claims, _number(b, 0))
    keys = b.op("Where", b.op("Greater", scores, worst), b.op("Add", claims, _number(b, count)), tied)
    chosen = b.multi_op("TopK", 2, keys, b.ints([k]), axis=last)[1]

    # Equal scores are now in the order of their indices, and keep it. They are held against `top`, and not against
    # themselves: TensorRT 8.5 can mistake the row for the column where it sums over the pairs of one tensor.
    mine = unsqueeze(b, take(b, scores, chosen, last), [last + 1])
    is_better = cast(b, b.op("Greater", unsqueeze(b, top, [last]), mine), np.float32)
    better = b.op("ReduceSum", is_better, b.ints([last + 1]), keepdims=0)
    ranks = b.op("Sub", b.op("Mul", better, _number(b, -k)), b.const(np.arange(k), np.float32))  # exact below 2**24
    order = b.multi_op("TopK", 2, ranks, b.ints([k]), axis=last)[1]
    return take(b, cast(b, chosen, np.float32), order, last), worst


def take_rows(b: Builder, rows: Tensor, indices: Tensor) -> Tensor:
    """From rows [..., N, W], those at indices [..., K], as [..., K, W]."""
    return take(b, rows, indices, rows.rank - 2)


def take(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """One plain Gather from all items laid end to end. TensorRT 7.2 and 8.0 refuse GatherElements with a free batch."""
    lead, count, rest = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    with b.items_kept_apart():
        rows = reshape(b, x, [math.prod(lead) * count, *rest])
        total = squeeze(b, sizes_of(b, (rows, 0, 1)), [0])
        starts = b.op("Range", b.ints(0), total, b.ints(count), shape=[math.prod(lead)])
        places = b.op("Add", indices, reshape(b, cast(b, starts, indices.dtype), [*lead, 1]))
        return b.op("Gather", rows, places, axis=0, shape=[*indices.shape, *rest])


def suppress(b: Builder, boxes: Tensor, valid: Tensor, threshold: float, *, plus_one: bool = False) -> Tensor:
    """Which boxes survive greedy suppression at an IoU strictly above the threshold, as a bool mask [..., K].

    `boxes` [..., K, 4] are in score order, near corner first. Those not `valid` neither survive nor suppress.
    `plus_one` counts both end pixels of every side.
    """
    extra = float(plus_one)
    near, far = corners(b, boxes)
    sides = [b.op("Relu", plus(b, side, extra)) for side in shared_sides(b, near, far)]
    return keep_greedily(b, exceeds(b, b.op("Mul", *sides), areas(b, near, far, extra), threshold), valid)


def corners(b: Builder, boxes: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The two coordinates of the near corner and those of the far one, each [..., K]."""
    columns = [b.op("Gather", boxes, b.ints(at), axis=boxes.rank - 1) for at in range(4)]
    return columns[:2], columns[2:]


def shared_sides(b: Builder, near: Sequence[Tensor], far: Sequence[Tensor]) -> list[Tensor]:
    """The two sides of each pair's intersection, [..., K, K]. Negative where the boxes are apart."""
    return [
        b.op("Sub", b.op("Min", *_pairs(b, high)), b.op("Max", *_pairs(b, low)))
        for low, high in zip(near, far, strict=True)
    ]


def areas(b: Builder, near: Sequence[Tensor], far: Sequence[Tensor], extra: float) -> Tensor:
    return b.op("Mul", *(plus(b, b.op("Sub", high, low), extra) for low, high in zip(near, far, strict=True)))


def exceeds(b: Builder, shared: Tensor, own: Tensor, threshold: float) -> Tensor:
    """Whether each pair's IoU is above the threshold, from the areas that they share and their own."""
    union = b.op("Sub", b.op("Add", *_pairs(b, own)), shared)
    nonzero = b.op("Max", union, _number(b, np.finfo(np.float32).tiny))
    return b.op("Greater", b.op("Div", shared, nonzero), _number(b, threshold))


def plus(b: Builder, x: Tensor, amount: float) -> Tensor:
    return b.op("Add", x, _number(b, amount)) if amount else x


def keep_greedily(b: Builder, too_close: Tensor, valid: Tensor) -> Tensor:
    """Repeat "keep what no kept box removes" until nothing changes.

    After n rounds the first n boxes are right, so the only fixed point is the greedy result.
    """
    count, last = valid.shape[-1], valid.rank - 1
    check_table(count)
    positions = b.const(np.arange(count), np.float32)
    rows = unsqueeze(b, b.op("Where", valid, positions, _number(b, count)), [last + 1])
    removes = cast(b, b.op("And", too_close, b.op("Less", rows, positions)), np.float32)
    keep = unsqueeze(b, cast(b, valid, np.float32), [last])

    results = [b.tensor(np.float32, x.shape, f"{b.scope}/Loop") for x in (keep, removes)]
    given = [b.ints(count // _ROUNDS_PER_TRIP + 1), b.const(True), keep, removes]
    body = {"body": _rounds(f"{b.scope}/suppression{len(b.nodes)}", keep.shape, removes.shape)}
    b.nodes.append(ir.node("Loop", [x.value for x in given], body, outputs=[x.value for x in results]))
    kept = b.op("Squeeze", results[0], b.ints([last]))
    return b.op("And", b.op("Greater", kept, _number(b, 0.5)), valid)


def _rounds(name: str, keep_shape: Sequence[Dim], matrix_shape: Sequence[Dim]) -> ir.Graph:
    """The loop's body. It carries the matrix along, since the later passes do not look inside it."""
    b = Builder()
    kinds: list[tuple[Any, Sequence[Dim]]] = [(np.int64, ()), (bool, ()), (np.float32, keep_shape)]
    given = [b.tensor(dtype, shape, name) for dtype, shape in [*kinds, (np.float32, matrix_shape)]]
    before = keep = given[2]
    one, half, rows = _number(b, 1), _number(b, 0.5), len(keep_shape) - 2
    for _ in range(_ROUNDS_PER_TRIP):
        # Unlike a MatMul, these four ops become one kernel.
        hits = b.op("Mul", b.op("Transpose", keep, perm=[*range(rows), rows + 1, rows]), given[3])
        before, keep = keep, b.op("Sub", one, b.op("ReduceMax", hits, axes=[rows], keepdims=1))
    change = b.op("ReduceMax", b.op("Abs", b.op("Sub", keep, before)), keepdims=0)
    results = [b.op("Greater", change, half), keep, b.op("Identity", given[3])]

    inputs, constants = [x.value for x in given], [one.value, half.value]
    for number, value in enumerate([*inputs, *constants, *(node.outputs[0] for node in b.nodes)]):
        value.name = f"{name}/{number}"
    for node in b.nodes:
        node.name = node.outputs[0].name
    return ir.Graph(inputs, [x.value for x in results], nodes=b.nodes, initializers=constants, name=name)


def _pairs(b: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """A vector as a column and as a row, which broadcast to all pairs."""
    return unsqueeze(b, x, [x.rank]), unsqueeze(b, x, [x.rank - 1])


def _number(b: Builder, value: Any) -> Tensor:
    return b.const(value, np.float32)
