"""Time launches on the GPU. They take turns, so that a drifting clock or a neighbour slows all alike."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from uffmig.engines.device import Launch

Stopwatch = Callable[[Launch], float]

_WARM_UP_SECONDS, _WARM_UP_RUNS = 0.5, 10  # clocks rise, and TensorRT-RTX compiles kernels for the shapes it is given
_RUNS, _LEAST_RUNS, _SECONDS = 1000, 100, 5.0
_BURST = 50


def warm_up(stopwatch: Stopwatch, launches: Sequence[Launch]) -> None:
    _take_turns(stopwatch, launches, _WARM_UP_RUNS, 10**6, _WARM_UP_SECONDS)


def latencies(stopwatch: Stopwatch, launches: Sequence[Launch]) -> list[list[float]]:
    """For each launch, the milliseconds of its runs, each on an idle GPU."""
    return _take_turns(stopwatch, launches, _LEAST_RUNS, _RUNS, _SECONDS)


def runs_per_second(stopwatch: Stopwatch, launch: Launch) -> float:
    """With runs queued back to back."""
    return 1000 * _BURST / stopwatch(lambda: [launch() for _ in range(_BURST)])


def _take_turns(
    stopwatch: Stopwatch, launches: Sequence[Launch], least: int, most: int, seconds: float
) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in launches]
    deadline = time.monotonic() + seconds
    for run in range(most):
        if run >= least and time.monotonic() > deadline:
            break
        for turn in range(len(launches)):
            at = (run + turn) % len(launches)
            times[at].append(stopwatch(launches[at]))
    return times
