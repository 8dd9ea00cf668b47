"""TensorRT engines on the GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from uffmig.engines import timing
from uffmig.engines.device import CudaError, Device, Launch
from uffmig.engines.execution import EngineError, LoadedEngine
from uffmig.engines.library import load_tensorrt, without_tf32
from uffmig.results import Binding
from uffmig.runtimes.base import Feed, Results, RunError

_NO_CAPTURE = "cannot be captured"


class EngineRuntime:
    def __init__(self, path: Path, output_names: Sequence[str]) -> None:
        self.path, self._output_names = path, output_names
        self._trt, self._device = load_tensorrt(), Device()
        self.name = f"{self._trt.label} on {self._device.name}"

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        results = []
        with self._active() as stream, self._loaded(stream) as engine:
            for feed in feeds:
                with engine.bound(feed):
                    engine.launch()
                    results.append([engine.result(name) for name in self._output_names])
        return results

    def describe(self) -> tuple[tuple[Binding, ...], tuple[Binding, ...], range | None]:
        """The inputs, the outputs, and the sizes that a free batch axis takes."""
        with self._active() as stream, self._loaded(stream) as engine:
            return *engine.bindings(), engine.batches()

    @contextlib.contextmanager
    def _active(self) -> Iterator[int]:
        self._trt.take_errors()
        try:
            with without_tf32(self._trt), self._device.active() as stream:
                yield stream
        except CudaError as error:
            raise RunError(f"{self.name} failed: {error}") from error
        except EngineError as error:
            raise RunError(f"{self.name} could not {error}") from error

    def _loaded(self, stream: int) -> contextlib.closing[LoadedEngine]:
        return contextlib.closing(LoadedEngine(self._trt, self._device, stream, self.path))


@dataclass
class Times:
    """One engine's runs, in milliseconds, with its inputs and outputs on the GPU already."""

    scratch_bytes: int
    plain: list[float] = field(default_factory=list)
    as_graph: list[float] = field(default_factory=list)
    why_no_graph: str | None = None
    runs_per_second: float = 0


def time_engines(jobs: Sequence[tuple[EngineRuntime, Feed]]) -> list[Times]:
    first = jobs[0][0]
    with first._active() as stream, first._device.stopwatch(stream) as stopwatch, contextlib.ExitStack() as held:

        def warmed_up(runtime: EngineRuntime, feed: Feed) -> LoadedEngine:
            engine = held.enter_context(runtime._loaded(stream))
            held.enter_context(engine.bound(feed))
            timing.warm_up(stopwatch, [engine.launch])
            return engine

        results, launches, kept = [], list[Launch](), []
        for job in jobs:
            engine = warmed_up(*job)
            results.append(times := Times(engine.scratch_bytes))
            if not first._device.has_graphs:
                times.why_no_graph = "needs cuda-bindings"
            else:
                try:
                    launches.append(held.enter_context(first._device.captured(engine.launch, stream)))
                    kept.append(times.as_graph)
                except (CudaError, EngineError):
                    first._trt.take_errors()
                    times.why_no_graph, engine = _NO_CAPTURE, warmed_up(*job)  # a failed capture can spoil a context
            times.runs_per_second = timing.runs_per_second(stopwatch, engine.launch)
            launches.append(engine.launch)
            kept.append(times.plain)
        timing.warm_up(stopwatch, launches)
        for runs, measured in zip(kept, timing.latencies(stopwatch, launches), strict=True):
            runs += measured
    return results
