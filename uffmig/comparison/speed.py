"""Time the sides that run on the GPU, and quote the recordings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uffmig.comparison.sides import Side, items_in, items_of
from uffmig.core.findings import Finding
from uffmig.core.measurements import Latency, Speed
from uffmig.core.progress import Progress
from uffmig.core.tensors import Feed
from uffmig.formats.recordings import Recording
from uffmig.runtimes.built_engine import BuiltEngine
from uffmig.runtimes.engine import EngineRuntime, time_engines


def time_sides(
    sides: Sequence[Side], feed: Feed, batch: int, progress: Progress
) -> list[tuple[Speed, Sequence[float]]]:
    """Each speed, with the runs behind its `latency`. An engine runs the batch nearest to `batch` that it takes."""
    timed: dict[str, tuple[Speed, Sequence[float]]] = {}
    jobs = {}
    for side in sides:
        if isinstance(source := side.source, Recording) and source.latencies_ms:
            speed = Speed(label=side.label, runtime=source.runtime, latency=summary(source.latencies_ms))
            timed[side.label] = speed, source.latencies_ms
        elif isinstance(source, EngineRuntime | BuiltEngine):
            own = side.own(feed)
            has_batch = items_in(own) and (side.batches or side.fixed_batch)
            own = items_of(own, 0, side.batch_near(batch)) if has_batch else own
            jobs[side.label] = source.engine_for(own) if isinstance(source, BuiltEngine) else source, own
    if jobs:
        progress(f"Timing {', '.join(jobs)}")
    measured = time_engines(list(jobs.values())) if jobs else []
    for (label, (engine, own)), times in zip(jobs.items(), measured, strict=True):
        speed = Speed(
            label=label,
            runtime=engine.name,
            batch=items_in(own) or None,
            latency=summary(times.plain),
            cuda_graph=summary(times.as_graph) if times.as_graph else None,
            why_no_cuda_graph=times.why_no_graph,
            items_per_second=times.runs_per_second * (items_in(own) or 1),
            engine_bytes=engine.path.stat().st_size,
            device_bytes=times.scratch_bytes,
        )
        timed[label] = speed, times.plain
    return [timed[side.label] for side in sides if side.label in timed]


def timing_notes(sides: Sequence[Side]) -> list[Finding]:
    pythons = {side.source.trt.python for side in sides if isinstance(side.source, EngineRuntime | BuiltEngine)}
    message = (
        "The engines need different TensorRTs, so they were timed one after the other, and not in turns. "
        "A drifting clock, or other work on the GPU, may have favoured one."
    )
    return [Finding(message=message)] if len(pythons) > 1 else []


def summary(milliseconds: Sequence[float]) -> Latency:
    least, p25, median, p75, p99 = np.percentile(milliseconds, [0, 25, 50, 75, 99]).tolist()
    return Latency(runs=len(milliseconds), least_ms=least, p25_ms=p25, median_ms=median, p75_ms=p75, p99_ms=p99)
