"""Ranking and greedy suppression with fixed shapes. TensorRT-RTX cannot build ONNX's NonMaxSuppression."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.frontend.graph import attr
from uffmig.lowering.bodies import Body, add_with_bodies
from uffmig.lowering.boxes import corners
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import apply, cast, pick, reshape, sizes_of, squeeze, unsqueeze
from uffmig.lowering.tensor import Tensor

LOWEST = -1e38  # stands for minus infinity, which TensorRT's TopK need not hand back unchanged
_TOP_K_LIMIT = 3840  # TensorRT's
_ROUNDS_PER_TRIP = 8  # a round costs less than the test that ends the loop, which waits for the GPU
_LARGE_SIDE, _LARGE_UNIT = 16, 64
UNROLLED_ROUNDS = 12  # after an even number, a result that has not settled has too many boxes, and lacks none


def stable_top_k(b: Builder, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis by falling score, and their int32 indices. Ties go to the lower index.

    The scores are float32 without NaN, and come back no lower than LOWEST. `k` is capped at the length of the axis.
    """
    count, last = scores.shape[-1], scores.rank - 1
    if not isinstance(count, int):
        raise NodeError("the number of its candidates must be fixed. Give the input's size with --shape.")
    if k < 1:
        raise NodeError(f"cannot rank the best {k} of {count} candidates. Correct the plugin map.")
    k, left = min(k, count), apply(b, "Max", scores, LOWEST)
    values: list[Tensor] = []
    indices: list[Tensor] = []
    for done in range(0, k, _TOP_K_LIMIT):
        if done:
            left = _without_best(b, left, values[-1], indices[-1])
        best, places = b.multi_op("TopK", 2, left, b.ints([min(k - done, _TOP_K_LIMIT)]), axis=last)
        values.append(best)
        indices.append(cast(b, places, np.int32))
    if len(values) == 1:
        return values[0], indices[0]
    return b.op("Concat", *values, axis=last), b.op("Concat", *indices, axis=last)


def _without_best(b: Builder, scores: Tensor, best: Tensor, indices: Tensor) -> Tensor:
    """Put what one TopK has taken below all other scores."""
    worst, latest = pick(b, best, [_TOP_K_LIMIT - 1]), pick(b, indices, [_TOP_K_LIMIT - 1])
    is_early = b.op("Less", b.const(np.arange(scores.shape[-1]) - 1, np.int32), latest)
    is_taken = b.op("Or", b.op("Greater", scores, worst), b.op("And", b.op("Equal", scores, worst), is_early))
    return apply(b, "Where", is_taken, 2 * LOWEST, scores)


def take_rows(b: Builder, rows: Tensor, indices: Tensor) -> Tensor:
    """From rows [..., N, W], those at indices [..., K], as [..., K, W]."""
    return take(b, rows, indices, rows.rank - 2)


def take(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """One plain Gather from all items laid end to end. TensorRT 7.2 and 8.0 refuse GatherElements with a free batch."""
    lead, count, rest = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    with b.allowing_batch_size():
        rows = reshape(b, x, [math.prod(lead) * count, *rest])
        total = squeeze(b, sizes_of(b, (rows, 0, 1)), [0])
        starts = b.op("Range", b.ints(0), total, b.ints(count), shape=[math.prod(lead)])
        places = b.op("Add", indices, reshape(b, cast(b, starts, indices.dtype), [*lead, 1]))
        return b.op("Gather", rows, places, axis=0, shape=[*indices.shape, *rest])


def is_unrolled(b: Builder, node: ir.Node) -> bool:
    """Whether the node suppresses in a fixed number of rounds. If so, a note states the limit."""
    if attr(node, "nms", None) != "unrolled":
        return False
    b.note(
        f"Suppression is exact for chains of up to {UNROLLED_ROUNDS} overlaps, and past that keeps too many boxes. "
        "`uffmig migrate --images` checks that on your pictures."
    )
    return True


def suppress(
    b: Builder, boxes: Tensor, valid: Tensor, threshold: float, *, plus_one: bool = False, unrolled: bool = False
) -> Tensor:
    """Which boxes survive greedy suppression at an IoU strictly above the threshold, as a bool mask [..., K].

    `boxes` [..., K, 4] are in score order, near corner first. Those not `valid` neither survive nor suppress.
    """
    return keep_greedily(b, overlap_too_much(b, boxes, threshold, plus_one=plus_one), valid, unrolled=unrolled)


def overlap_too_much(b: Builder, boxes: Tensor, threshold: float, *, plus_one: bool = False) -> Tensor:
    """For each pair of boxes, [..., K, K]. `plus_one` counts both end pixels of every side."""
    extra = float(plus_one)
    near, far = corners(b, boxes)
    shared = [b.op("Relu", plus(b, side, extra)) for side in shared_sides(b, near, far)]
    return exceeds(b, shared, own_sides(b, near, far, extra), threshold)


def count_true(b: Builder, mask: Tensor, axis: int) -> Tensor:
    """As int32, which no precision of the builder's can round. The axis stays."""
    return b.op("ReduceSum", cast(b, mask, np.int32), b.ints([axis]), keepdims=1)


def shared_sides(b: Builder, near: Sequence[Tensor], far: Sequence[Tensor]) -> list[Tensor]:
    """The two sides of each pair's intersection, [..., K, K]. Negative where the boxes are apart."""
    return [
        b.op("Sub", b.op("Min", *_pairs(b, high)), b.op("Max", *_pairs(b, low)))
        for low, high in zip(near, far, strict=True)
    ]


def own_sides(b: Builder, near: Sequence[Tensor], far: Sequence[Tensor], extra: float = 0) -> list[Tensor]:
    return [plus(b, b.op("Sub", high, low), extra) for low, high in zip(near, far, strict=True)]


def exceeds(b: Builder, shared: Sequence[Tensor], own: Sequence[Tensor], threshold: float) -> Tensor:
    """Whether each pair's IoU is above the threshold, from the sides that they share and their own.

    An area in pixels overflows if the builder picks float16. So a pair whose first box is large is measured in a
    larger unit. That is a power of two, which changes no bit of the IoU in float32.
    """
    firsts, seconds = zip(*(_pairs(b, side) for side in own), strict=True)
    is_large = apply(b, "Greater", b.op("Max", *firsts), _LARGE_SIDE)
    scale = apply(b, "Where", is_large, 1 / _LARGE_UNIT, 1)

    def area(sides: Sequence[Tensor]) -> Tensor:
        return b.op("Mul", *(b.op("Mul", side, scale) for side in sides))

    intersection = area(shared)
    union = b.op("Sub", b.op("Add", area(firsts), area(seconds)), intersection)
    nonzero = apply(b, "Max", union, np.finfo(np.float32).tiny)
    return apply(b, "Greater", b.op("Div", intersection, nonzero), threshold)


def plus(b: Builder, x: Tensor, amount: float) -> Tensor:
    return apply(b, "Add", x, amount) if amount else x


def keep_greedily(b: Builder, too_close: Tensor, valid: Tensor, *, unrolled: bool = False) -> Tensor:
    """Repeat "keep what no kept box removes" until nothing changes, or if `unrolled` a fixed number of times.

    After n rounds every box is right that ends no chain of more than n overlaps, so the fixed point is greedy's result.
    """
    count, last = valid.shape[-1], valid.rank - 1
    check_table(count)
    positions = b.const(np.arange(count), np.int32)
    rows = unsqueeze(b, b.op("Where", valid, positions, b.const(count, np.int32)), [last + 1])
    removes = cast(b, b.op("And", too_close, b.op("Less", rows, positions)), np.float32)
    keep = unsqueeze(b, cast(b, valid, np.float32), [last])
    if unrolled:
        for _ in range(UNROLLED_ROUNDS):
            # A Reshape here, as in the Loop, would double the time on TensorRT-RTX.
            keep = _round(b, b.op("Transpose", keep, perm=[*range(last), last + 1, last]), removes)
    else:
        keep = _until_settled(b, keep, removes)
    return b.op("And", apply(b, "Greater", b.op("Squeeze", keep, b.ints([last])), 0.5), valid)


def _round(b: Builder, keep: Tensor, removes: Tensor) -> Tensor:
    """From a column of what is kept, the next as a row. Unlike a MatMul, these ops become one kernel."""
    hits = b.op("Mul", keep, removes)
    return apply(b, "Sub", 1, b.op("ReduceMax", hits, axes=[keep.rank - 2], keepdims=1))


def _until_settled(b: Builder, keep: Tensor, removes: Tensor) -> Tensor:
    state = b.tensor(np.float32, keep.shape, f"{b.scope}/keep")
    body = Body([*(b.tensor(dtype, (), f"{b.scope}/trip").value for dtype in (np.int64, bool)), state.value])
    with b.writing_to(body.nodes), b.allowing_batch_size():
        before = after = state
        column = [*keep.shape[:-2], keep.shape[-1], 1]
        for _ in range(_ROUNDS_PER_TRIP):
            before, after = after, _round(b, reshape(b, after, column), body.capture(removes))
        change = b.op("ReduceMax", b.op("Abs", b.op("Sub", after, before)), axes=[*range(keep.rank)], keepdims=0)
        body.outputs = [apply(b, "Greater", change, 0.5).value, after.value]
    trips = b.ints(keep.shape[-1] // _ROUNDS_PER_TRIP + 1)
    result = b.tensor(np.float32, keep.shape, f"{b.scope}/Loop")
    add_with_bodies(b, "Loop", [trips, b.const(True), keep], {"body": body}, [result])
    return result


def _pairs(b: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """A vector as a column and as a row, which broadcast to all pairs."""
    return unsqueeze(b, x, [x.rank]), unsqueeze(b, x, [x.rank - 1])
