"""What a migration's report shows beside its checks: where a failed one goes wrong, and how fast the engines are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from uffmig.api.steps.candidates import FOR_UFF_ALONE, Lineup
from uffmig.comparison.side_by_side import SideBySide
from uffmig.comparison.speed import time_candidates, timing_notes
from uffmig.comparison.verifier import Verifier
from uffmig.core.errors import UffmigError
from uffmig.core.findings import Finding
from uffmig.core.measurements import Speed, Trace
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Check, Engine
from uffmig.runtimes.base import RunError
from uffmig.runtimes.trt.settings import Settings


@dataclass
class Evidence:
    """`original` is the file that the checks compare with, or None if its outputs have another form by design."""

    original: Path | None
    options: ModelOptions
    settings: Settings
    verifier: Verifier
    progress: Progress
    traces: list[Trace] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)

    def explained(self, check: Check, label: str, onnx_path: Path, runtime: str = "onnxruntime") -> Check:
        """Add the first diverging layer to the first comparison that fails. The check stands even if none is found."""
        samples = self.verifier.samples
        if check.status != "failed" or self.traces or samples is None or self.original is None:
            return check
        kept, runtimes = {"key"}, ["onnxruntime", runtime]
        if self.verifier.compared_with == "TensorFlow":
            kept, runtimes = self.options.keys() - set(FOR_UFF_ALONE), [runtime]
        options = cast(ModelOptions, {key: value for key, value in self.options.items() if key in kept})
        try:
            with Lineup([self.original, onnx_path], runtimes, options, self.settings, self.progress).opened() as sides:
                sides[0].label, sides[1].label = self.verifier.compared_with, label
                (found,) = SideBySide(sides, self.verifier.judge.tolerance, self.progress).run(samples).agreements
        except UffmigError:
            return check
        if found.trace:
            self.traces.append(found.trace)
        findings = " ".join(map(str, filter(None, [found.trace, *found.hints])))
        return replace(check, detail=f"{check.detail}. {findings}") if findings else check

    def speeds(self, engines: Sequence[Engine]) -> list[Speed]:
        """None without a GPU. An engine that does not run has failed its check already."""
        samples = self.verifier.samples
        if not engines or samples is None:
            return []
        try:
            with Lineup([engine.path for engine in engines], (), {}, self.settings, quiet).opened() as sides:
                timed = time_candidates(sides, samples.feeds[0], self.settings.max_batch, self.progress)
        except (UffmigError, RunError):
            return []
        self.notes += timing_notes(sides)
        return [speed for speed, _ in timed]
