"""The scale of each channel of an output, so that large values do not hide small ones.

A tensor does not say which of its axes has the channels. So every slice along an axis counts as one, if that axis
has the same size in all runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.core.tensors import Array

_ALIKE = 10  # channels within this factor of each other come from sums of one size, and round alike
_LOGIT = 20  # a probability's relative error is the absolute error of its logit, which gets about this large
_LEAST_SCORE_SCALE = 1e-2  # below it, kernels approximate and formats underflow
_LOW_SCORE = 0.1  # the best score counts as this, if it is lower
_UNDERFLOW = 2.0**-14  # FP16 loses digits below this
_TINY = float(np.finfo(np.float32).tiny)
_FEWEST_VALUES = 4  # fewer can all be small by chance
_LIVE_SHARE = 0.75  # of the largest channel's nonzero values. A channel with fewer is cut off, as by a ReLU
_MASK, _MASK_GAP = -5e3, 100  # masks are -1e4 or lower, and lie far from every other value


@dataclass(frozen=True)
class Channels:
    """The slices along one axis, which is counted from the end."""

    axis: int
    peaks: Array
    scales: Array
    shows_scale: Array  # False where a channel may be what is left of larger sums

    def largest(self, runs: Sequence[Array]) -> Array:
        """For each run, the largest magnitude in each channel."""
        return np.array([_rows(np.abs(run), self.axis).max(1, initial=0) for run in runs])

    def largest_above(self, values: Array, octaves: int | None = None) -> Array:
        """For each channel, the largest of `values` among the channels beyond its scale, up to so many octaves."""
        of_peaks, of_scales = (np.frexp(np.maximum(sizes, _TINY))[1] for sizes in (self.peaks, self.scales))
        lowest = of_peaks.min()
        by_octave = np.zeros(of_peaks.max() - lowest + 1)
        np.maximum.at(by_octave, of_peaks - lowest, values)
        above = np.array([by_octave[at + 1 :][:octaves].max(initial=0) for at in range(len(by_octave))])
        return np.asarray(above[of_scales - lowest])


def unequal_channels(runs: Sequence[Array]) -> Iterator[Channels]:
    """For each axis along which some channel is far smaller than the largest."""
    for axis in range(-min(run.ndim for run in runs), 0):
        if len({run.shape[axis] for run in runs}) > 1 or runs[0].shape[axis] < 2:
            continue
        rows = np.concatenate([_rows(run, axis) for run in runs], 1)
        lows, highs = rows.min(1, initial=0), rows.max(1, initial=0)
        peaks = np.maximum(highs, -lows).astype(np.float64)
        if _ALIKE * peaks.min() >= peaks.max():
            continue
        ranked = np.sort(peaks)
        scales = ranked[np.searchsorted(ranked, _ALIKE * peaks, "right") - 1]
        are_scores = (lows == 0) & (highs <= 1)
        as_scores = np.clip(_LOGIT * peaks, _LEAST_SCORE_SCALE, peaks.max(initial=_LOW_SCORE, where=are_scores))
        scales = np.where(are_scores, np.maximum(scales, as_scores), scales)
        live = np.count_nonzero(rows, axis=1)
        shows_scale = (live >= max(_FEWEST_VALUES, _LIVE_SHARE * live[peaks.argmax()])) & (peaks >= _UNDERFLOW)
        yield Channels(axis, peaks, np.minimum(scales, peaks.max()), shows_scale)


def own_scales(runs: Sequence[Array]) -> Array:
    """The scale of each element, in a shape that broadcasts to every run."""
    peak = max(float(np.abs(run).max(initial=0)) for run in runs)
    scales = np.array(peak)
    for channels in unequal_channels(runs):
        along = np.where(channels.shows_scale, channels.scales, peak)
        scales = np.minimum(scales, along.reshape(-1, *[1] * (-channels.axis - 1)))
    return scales


def masks_in(runs: Sequence[Array]) -> list[Array]:
    """Where a value only says "not this one", as -1e9 and -inf do among logits. It may move from run to run."""
    low = [run < _MASK for run in runs]
    if not any(marks.any() for marks in low):
        return low
    rest = max(float(np.abs(run[~marks]).max(initial=0)) for run, marks in zip(runs, low, strict=True))
    nearest = max(float(run[marks].max(initial=-np.inf)) for run, marks in zip(runs, low, strict=True))
    if 0 < _MASK_GAP * rest <= -nearest:
        return low
    return [np.isneginf(run) & np.isfinite(run).any() for run in runs]


def _rows(array: Array, axis: int) -> Array:
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
