"""Ops that cut, pick or pad."""

from __future__ import annotations

import itertools

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import check_table
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.folding import is_natural
from uffmig.lowering.idioms import (
    END,
    cast,
    per_region,
    reshape,
    sizes_in,
    sizes_of,
    slice_axes,
    squeeze,
    transpose,
    unsqueeze,
)
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import BATCH, Dim, Tensor, is_static, plain, show


@lowers("StridedSlice")
def strided_slice(b: Builder, node: ir.Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    steps = strides.ints("strides")
    masks = [attr(node, f"{kind}_mask", 0) for kind in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")]
    from_start, to_end, ellipsis, new_axis, shrink = (
        [bool(mask >> entry & 1) for entry in range(len(steps))] for mask in masks
    )
    skipped = x.rank - sum(not (dots or new) for dots, new in zip(ellipsis, new_axis, strict=True))
    if skipped < 0 or 0 in steps:
        raise NodeError(f"its strides {steps} do not fit {show(x.shape)}. Check --shape.")
    dropped: list[int] = []
    added: list[int] = []
    cuts = _Cuts(b, x)
    axis = 0
    for entry, step in enumerate(steps):
        if ellipsis[entry]:
            axis += skipped
            continue
        if new_axis[entry]:
            added.append(axis - len(dropped) + len(added))
            continue
        if shrink[entry]:
            cuts.pick(axis, _element(b, begin, entry))
            dropped.append(axis)
        else:
            first, last = (0, END) if step > 0 else (END, -END - 1)
            start = first if from_start[entry] else _element(b, begin, entry)
            cuts.add(axis, start, last if to_end[entry] else _element(b, end, entry), step)
        axis += 1
    return unsqueeze(b, squeeze(b, cuts.apply(), dropped), added)


@lowers("Slice")
def slice_block(b: Builder, node: ir.Node, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    cuts = _Cuts(b, x)
    for axis in range(x.rank):
        start, length = _element(b, begin, axis), _element(b, size, axis)
        if isinstance(start, int) and isinstance(length, int):
            if isinstance(x.shape[axis], int) and start + max(length, 0) > x.shape[axis]:
                raise NodeError(f"its slice runs past the end of {show(x.shape)}. Check --shape.")
            cuts.add(axis, start, END if length == -1 else start + length, 1)
        else:
            count = _vector(b, length)
            end = b.op("Add", _vector(b, start), count)
            if isinstance(length, int) or is_natural(count.known):
                cuts.add(axis, start, END if length == -1 else end, 1, None if length == -1 else sizes_in(b, count)[0])
            else:  # it may turn out to be -1
                cuts.add(axis, start, b.op("Where", b.op("Less", count, b.ints(0)), b.ints([END]), end), 1)
    return cuts.apply()


Bound = int | Tensor  # a tensor of one element, where the bound is known only at run time


def _element(b: Builder, vector: Tensor, index: int) -> Bound:
    if vector.const is not None:
        return int(vector.const.ravel()[index])
    element = cast(b, slice_axes(b, vector, {0: (index, index + 1, 1)}), np.int64)
    return element if element.const is None else element.integer("bound")


def _vector(b: Builder, bound: Bound) -> Tensor:
    return b.ints([bound]) if isinstance(bound, int) else bound


class _Cuts:
    """Collects a slice axis by axis. Constant bounds share one Slice; computed ones get their own."""

    def __init__(self, b: Builder, x: Tensor) -> None:
        self._b, self._x = b, x
        self._constant: dict[int, tuple[int, int, int]] = {}

    def add(self, axis: int, start: Bound, end: Bound, step: int, length: Dim | None = None) -> None:
        b, size = self._b, self._x.shape[axis]
        stop = end if isinstance(end, int) else (end.sizes() or [None])[0]
        enough = b.freed_batch if b.freed_batch and size == BATCH else END
        if start == 0 and step == 1 and (stop == size or (isinstance(stop, int) and stop >= enough)):
            return
        if (start, end, step) in ((0, 1, 1), (-1, END, 1)):  # a free size is at least 1
            length = 1
        if isinstance(start, int) and isinstance(end, int) and (length is None or isinstance(size, int)):
            self._constant[axis] = (start, end, step)
            return
        shape = [*self._x.shape[:axis], length or b.free_size(), *self._x.shape[axis + 1 :]]
        self._x = b.op(
            "Slice", self._x, _vector(b, start), _vector(b, end), b.ints([axis]), b.ints([step]), shape=shape
        )

    def pick(self, axis: int, index: Bound) -> None:
        b = self._b
        if isinstance(index, int):
            self.add(axis, index, END if index == -1 else index + 1, 1, length=1)
        else:
            self._x = b.op("Gather", self._x, index, axis=axis)

    def apply(self) -> Tensor:
        return slice_axes(self._b, self._x, self._constant)


@lowers("ReverseV2")
def reverse(b: Builder, node: ir.Node, x: Tensor, axes: Tensor) -> Tensor:
    return slice_axes(b, x, {x.axis(axis): (-1, -END - 1, -1) for axis in axes.ints("axes")})


@lowers("ReverseSequence")
def reverse_sequence(b: Builder, node: ir.Node, x: Tensor, lengths: Tensor) -> Tensor:
    """As a gather, since TensorRT has this op only from 8.6 on."""
    leading = [x.axis(attr(node, "batch_dim", 0)), x.axis(attr(node, "seq_dim"))]
    order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
    rows = transpose(b, x, order)
    count = squeeze(b, sizes_of(b, (rows, 1, 2)), [0])
    steps = b.op("Range", b.ints(0), count, b.ints(1), shape=rows.shape[1:2])
    ends = unsqueeze(b, cast(b, lengths, np.int64), [1])
    picks = b.op("Where", b.op("Less", steps, ends), b.op("Sub", b.op("Sub", ends, b.ints(1)), steps), steps)
    spread = b.op("Expand", unsqueeze(b, picks, range(2, x.rank)), sizes_of(b, (rows, 0, x.rank)), shape=rows.shape)
    return transpose(b, b.op("GatherElements", rows, spread, axis=1), np.argsort(order).tolist())


@lowers("Roll")
def roll(b: Builder, node: ir.Node, x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    for shift, axis in zip(shifts.ints("shifts"), map(x.axis, axes.ints("axes")), strict=True):
        size = x.shape[axis]
        if not isinstance(size, int):
            raise UnsupportedError(f"rolls a free axis of {show(x.shape)}. Fix its size with --shape.")
        cut = -shift % size
        if cut:
            x = b.op("Concat", *reversed(_split(b, x, axis, [cut, size - cut])), axis=axis)
    return x


@lowers("MatrixBandPart")
def band_part(b: Builder, node: ir.Node, x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    if not is_static(x.shape[-2:]):
        raise UnsupportedError(f"needs matrices of a fixed size, and gets {show(x.shape)}. Give it with --shape.")
    widths = lower.integer("width"), upper.integer("width")
    below, above = (END if width < 0 else width for width in widths)
    check_table(*x.shape[-2:])
    offsets = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
    inside = b.const((-below <= offsets) & (offsets <= above))
    if x.dtype == bool:
        return b.op("And", inside, x)
    return b.op("Where", inside, x, b.const(0, x.dtype))


@lowers("Split")
def split(b: Builder, node: ir.Node, axis: Tensor, x: Tensor) -> list[Tensor]:
    along, count = x.axis(axis.integer("axis")), attr(node, "num_split")
    size = x.shape[along]
    if isinstance(size, int):
        return _split(b, x, along, [size // count] * count)
    return b.multi_op("Split", count, x, axis=along)


@lowers("SplitV")
def split_sizes(b: Builder, node: ir.Node, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Tensor]:
    along, lengths = x.axis(axis.integer("axis")), sizes.ints("sizes")
    if -1 in lengths:
        lengths[lengths.index(-1)] = plain(x.shape[along] - sum(lengths) - 1)
    return _split(b, x, along, lengths)


@lowers("Unpack")
def unpack(b: Builder, node: ir.Node, x: Tensor) -> list[Tensor]:
    axis = x.axis(attr(node, "axis", 0))
    return [squeeze(b, part, [axis]) for part in _split(b, x, axis, [1] * attr(node, "num"))]


def _split(b: Builder, x: Tensor, axis: int, lengths: list[Dim]) -> list[Tensor]:
    b.require_equal(
        sum(lengths), x.shape[axis], f"cannot split axis {axis} of {show(x.shape)} as stated. Check --shape."
    )
    # Slices keep the known sizes of a shape vector, and let unread parts fall away.
    total, parts = sum(lengths), []
    cuts = [plain(cut) for cut in itertools.accumulate([0, *lengths])]
    cuts = [cut if isinstance(cut, int) else int(cut - total) or END for cut in cuts]  # past a free part: from the end
    for start, end, length in zip(cuts, cuts[1:], lengths, strict=False):
        bounds = (b.ints([bound]) for bound in (start, end, axis, 1))
        parts.append(b.op("Slice", x, *bounds, shape=[*x.shape[:axis], length, *x.shape[axis + 1 :]]))
    return parts


@lowers("Gather", "GatherV2", "ResourceGather")
def gather(b: Builder, node: ir.Node, x: Tensor, indices: Tensor, axis: Tensor | None = None) -> Tensor:
    along = x.axis(0 if axis is None else axis.integer("axis"))
    shared = attr(node, "batch_dims", 0)
    if shared < 0:
        shared += indices.rank
    if not shared:
        return b.op("Gather", x, indices, axis=along)
    # GatherElements wants the indices on one axis, and repeated along every axis that is not shared.
    flat = reshape(b, indices, [*indices.shape[:shared], -1])
    spread = unsqueeze(b, flat, [other for other in range(shared, x.rank) if other != along])
    if x.rank > shared + 1:
        sizes = sizes_of(b, (x, 0, along), (flat, shared, shared + 1), (x, along + 1, x.rank))
        spread = b.op("Expand", spread, sizes, shape=sizes_in(b, sizes))
    sizes = sizes_of(b, (x, 0, along), (indices, shared, indices.rank), (x, along + 1, x.rank))
    return reshape(b, b.op("GatherElements", x, spread, axis=along), sizes_in(b, sizes), computed=sizes)


@lowers("GatherNd")
def gather_nd(b: Builder, node: ir.Node, x: Tensor, indices: Tensor) -> Tensor:
    return b.op("GatherND", x, cast(b, indices, np.int64))


@lowers("Pad", "PadV2", "MirrorPad", "PadRegions")
def pad(b: Builder, node: ir.Node, x: Tensor, amounts: Tensor, value: Tensor | None = None) -> Tensor:
    if node.op_type == "PadRegions" and x.rank == 5 and amounts.shape == (4, 2):
        return per_region(b, x, lambda t: pad_axes(b, t, amounts))
    if amounts.shape != (x.rank, 2):
        raise NodeError(f"its paddings {show(amounts.shape)} do not fit {show(x.shape)}. Check --shape.")
    if node.op_type != "MirrorPad":
        return pad_axes(b, x, amounts, value)
    return mirror_pad(b, node, x, amounts)


def mirror_pad(b: Builder, node: ir.Node, x: Tensor, amounts: Tensor) -> Tensor:
    if attr(node, "mode") == "REFLECT":
        return pad_axes(b, x, amounts, mode="reflect")
    flat = amounts.ints("paddings")  # SYMMETRIC repeats the edge, which ONNX's modes cannot
    for axis, (before, after) in enumerate(zip(flat[::2], flat[1::2], strict=True)):
        head = [slice_axes(b, x, {axis: (before - 1, -END - 1, -1)})] if before else []
        tail = [slice_axes(b, x, {axis: (-1, -after - 1, -1)})] if after else []
        x = b.op("Concat", *head, x, *tail, axis=axis) if before or after else x
    return x


def pad_axes(b: Builder, x: Tensor, amounts: Tensor, value: Tensor | None = None, mode: str = "constant") -> Tensor:
    """`amounts` has a row of (before, after) for each axis."""
    if amounts.const is not None and not amounts.const.any():
        return x
    pads = cast(b, reshape(b, transpose(b, amounts, [1, 0]), [-1]), np.int64)
    sizes = sizes_in(b, pads)
    shape = [size + sizes[axis] + sizes[axis + x.rank] for axis, size in enumerate(x.shape)]
    return b.op("Pad", x, pads, *([] if value is None else [value]), shape=shape, mode=mode)
