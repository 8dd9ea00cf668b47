"""Time the candidates that run on the GPU, and quote the recordings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from uffmig.comparison.candidate import Candidate
from uffmig.core.findings import Finding
from uffmig.core.measurements import Latency, Speed
from uffmig.core.progress import Progress
from uffmig.core.tensors import Feed
from uffmig.runtimes.engine import BuiltEngine, EngineRuntime, time_engines
from uffmig.runtimes.refitted import items_in, items_of


def time_candidates(
    candidates: Sequence[Candidate], feed: Feed, batch: int, progress: Progress
) -> list[tuple[Speed, Sequence[float]]]:
    """Each speed, with the runs behind its `latency`. An engine runs the batch nearest to `batch` that it takes."""
    timed: dict[str, tuple[Speed, Sequence[float]]] = {}
    jobs = {}
    for candidate in candidates:
        runtime, recording = candidate.runtime, candidate.recording
        if recording and recording.latencies_ms:
            speed = Speed(label=candidate.label, runtime=runtime.name, latency=summary(recording.latencies_ms))
            timed[candidate.label] = speed, recording.latencies_ms
        elif isinstance(runtime, EngineRuntime | BuiltEngine):
            own = candidate.own(feed)
            if items_in(own) and (candidate.batches or candidate.fixed_batch):
                own = items_of(own, 0, candidate.batch_near(batch))
            if isinstance(runtime, BuiltEngine):
                runtime = runtime.engine_for(own)
            jobs[candidate.label] = runtime, own
    if jobs:
        progress(f"Timing {', '.join(jobs)}")
    measured = time_engines(list(jobs.values()))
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
    return [timed[each.label] for each in candidates if each.label in timed]


def timing_notes(candidates: Sequence[Candidate]) -> list[Finding]:
    pythons = {each.runtime.trt.python for each in candidates if isinstance(each.runtime, EngineRuntime | BuiltEngine)}
    message = (
        "The engines need different TensorRTs, so they were timed one after the other, and not in turns. "
        "A drifting clock, or other work on the GPU, may have favoured one."
    )
    return [Finding(message=message)] if len(pythons) > 1 else []


def summary(milliseconds: Sequence[float]) -> Latency:
    least, p25, median, p75, p99 = np.percentile(milliseconds, [0, 25, 50, 75, 99]).tolist()
    return Latency(runs=len(milliseconds), least_ms=least, p25_ms=p25, median_ms=median, p75_ms=p75, p99_ms=p99)
