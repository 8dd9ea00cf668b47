"""Time engines on the GPU, with their inputs and outputs there already."""

import contextlib
import time
from typing import Any, Callable, ContextManager, Dict, List, Sequence, Tuple

from .device import Device, Launch, Stopwatch
from .execution import Feed, LoadedEngine
from .failures import DriverError

Loader = Callable[[], ContextManager[LoadedEngine]]

_WARM_UP_SECONDS, _WARM_UP_RUNS = 0.5, 10  # clocks rise, and TensorRT-RTX compiles kernels for the shapes it is given
_RUNS, _LEAST_RUNS, _SECONDS = 1000, 100, 5.0
_BURST = 50


def time_alone(device: Device, engine: LoadedEngine, feed: Feed, runs: int) -> List[float]:
    """The milliseconds of each run."""
    with engine.bound(feed), device.stopwatch() as stopwatch:
        _warm_up(stopwatch, [engine.launch])
        return [stopwatch(engine.launch) for _ in range(runs)]


def time_in_turns(device: Device, jobs: Sequence[Tuple[Loader, Feed]]) -> List[Dict[str, Any]]:
    """The engines take turns, so that a drifting clock or a neighbour slows all alike. Times are in milliseconds."""
    with device.stopwatch() as stopwatch, contextlib.ExitStack() as held:

        def warmed_up(load: Loader, feed: Feed) -> LoadedEngine:
            engine = held.enter_context(load())
            held.enter_context(engine.bound(feed))
            _warm_up(stopwatch, [engine.launch])
            return engine

        results, kept = [], []
        launches: List[Launch] = []
        for job in jobs:
            engine = warmed_up(*job)
            times: Dict[str, Any] = {"scratch_bytes": engine.scratch_bytes, "plain": [], "as_graph": []}
            results.append(times)
            if not device.has_graphs:
                times["why_no_graph"] = "needs cuda-bindings"
            else:
                try:
                    launches.append(held.enter_context(device.captured(engine.launch)))
                    kept.append(times["as_graph"])
                except DriverError:
                    times["why_no_graph"] = "cannot be captured"
                    engine = warmed_up(*job)  # a failed capture can spoil a context
            times["runs_per_second"] = _runs_per_second(stopwatch, engine.launch)
            launches.append(engine.launch)
            kept.append(times["plain"])
        _warm_up(stopwatch, launches)
        for runs, measured in zip(kept, _take_turns(stopwatch, launches, _LEAST_RUNS, _RUNS, _SECONDS)):
            runs += measured
    return results


def _warm_up(stopwatch: Stopwatch, launches: Sequence[Launch]) -> None:
    _take_turns(stopwatch, launches, _WARM_UP_RUNS, 10**6, _WARM_UP_SECONDS)


def _runs_per_second(stopwatch: Stopwatch, launch: Launch) -> float:
    """With runs queued back to back."""
    return 1000 * _BURST / stopwatch(lambda: [launch() for _ in range(_BURST)])


def _take_turns(
    stopwatch: Stopwatch, launches: Sequence[Launch], least: int, most: int, seconds: float
) -> List[List[float]]:
    """For each launch, the milliseconds of its runs, each on an idle GPU."""
    times: List[List[float]] = [[] for _ in launches]
    deadline = time.monotonic() + seconds
    for run in range(most):
        if run >= least and time.monotonic() > deadline:
            break
        for turn in range(len(launches)):
            at = (run + turn) % len(launches)
            times[at].append(stopwatch(launches[at]))
    return times
