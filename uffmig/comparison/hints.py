"""Rearrangements that would make two results agree. They are the usual slips of a migration."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from uffmig.comparison.differences import difference
from uffmig.comparison.pairing import arranged, orders
from uffmig.core.tensors import Array, Feed

_MOST_CHANNELS = 1024
_CHANNELS_LISTED = 16
_MOST_SWAPS = 6


def agrees(got: Array, expected: Array, tolerance: float) -> bool:
    fitted = arranged(got, expected.shape)
    return fitted is not None and difference("", fitted, expected, tolerance).passes


def output_hint(name: str, results: Mapping[str, Array], expected: Array, tolerance: float) -> str | None:
    """`name` is the one of `results` that differs."""
    if not (expected.size and np.isfinite(expected).all() and np.ptp(expected.astype(np.float64))):
        return None
    for other, array in results.items():
        if other != name and agrees(array, expected, tolerance):
            return f"The outputs are swapped: {other} has what is expected of {name}."
    got = results[name]
    if got.size != expected.size or not np.isfinite(got).all():
        return None
    order = _stored_order(got, expected, tolerance)
    if order is not None:
        if order == sorted(order):
            return f"{name} has the right values in the right order, and needs a reshape to {list(expected.shape)}."
        return f"{name} would agree after a transpose: it holds the reference's axes in the order {order}."
    fitted = arranged(got, expected.shape)
    swap = None if fitted is None else _channel_swap(fitted, expected, tolerance)
    return f"{name} would agree after a channel swap: {swap}." if swap else None


def _channel_swap(got: Array, expected: Array, tolerance: float) -> str | None:
    for axis in reversed([axis for axis, size in enumerate(got.shape) if 1 < size <= _MOST_CHANNELS]):
        order = _nearest(got, expected, axis)
        if agrees(got.take(order, axis), expected, tolerance):
            listed = f"the order {order}" if len(order) <= _CHANNELS_LISTED else "another order"
            return f"take its axis {axis} in {'reverse' if order == sorted(order, reverse=True) else listed}"
    return None


def _stored_order(got: Array, expected: Array, tolerance: float) -> list[int] | None:
    """The order of the expected axes in which the values lie in memory, whatever shape they are declared with."""
    axes = [axis for axis, size in enumerate(expected.shape) if size != 1]
    for order in orders(expected):
        turned = np.squeeze(expected).transpose(order)
        if difference("", got.reshape(turned.shape), turned, tolerance).passes:
            moved = (axes[axis] for axis in order)
            return [axis if size == 1 else next(moved) for axis, size in enumerate(expected.shape)]
    return None


def _nearest(got: Array, expected: Array, axis: int) -> list[int]:
    """For each expected channel, the nearest of `got` that is still free."""
    mine, theirs = (np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1).astype(np.float64) for a in (got, expected))
    chosen: list[int] = []
    for distances in (mine**2).sum(1) - 2 * theirs @ mine.T:
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return chosen


def other_feeds(feed: Feed) -> Iterator[tuple[str, Feed]]:
    """What a model may have expected in place of its feed, each as the end of "It would agree"."""
    for name, array in feed.items():
        if array.ndim != 4:
            continue
        for axis in (axis for axis in (1, 3) if array.shape[axis] == 3):
            yield f"with the channels of {name} reversed, as between RGB and BGR", feed | {name: np.flip(array, axis)}
        for how, order in (("planar (CHW)", (0, 3, 1, 2)), ("interleaved (HWC)", (0, 2, 3, 1))):
            refilled = array.transpose(order).reshape(array.shape)
            yield f"if the buffer of {name} were filled {how}", feed | {name: refilled}
    kinds = {name: (array.shape, array.dtype) for name, array in feed.items()}
    alike = ((a, b) for a, b in itertools.combinations(feed, 2) if kinds[a] == kinds[b])
    for first, second in itertools.islice(alike, _MOST_SWAPS):
        yield f"with the inputs {first} and {second} swapped", feed | {first: feed[second], second: feed[first]}
