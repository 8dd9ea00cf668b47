"""The steps of `record`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from uffmig.api.steps.candidates import opened, without_tf32_choice
from uffmig.api.steps.destinations import protect_with_data
from uffmig.api.steps.inspection import describe
from uffmig.comparison.candidate import Candidate, Run
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.results import Recorded
from uffmig.comparison.speed import time_candidates
from uffmig.core.errors import InputError, UffmigError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.recordings import Recording, save_recording
from uffmig.runtimes.base import Absent, RunError
from uffmig.runtimes.engine import is_engine
from uffmig.runtimes.recorder.kit import kit_files, write_recorder
from uffmig.runtimes.trt.settings import Settings


@dataclass
class Recorder:
    path: Path
    options: ModelOptions
    settings: Settings
    runtime: str | Sequence[str]
    choice: InputChoice
    progress: Progress

    def here(self, destination: Path) -> Recorded:
        self._protect(destination)
        with self._opened() as (side,):
            samples = self.choice.samples([side])
            self.progress(f"Running {side.label}")
            feeds = [side.own(feed) for feed in samples.feeds]
            run = Run(side, feeds, side.run(samples.feeds))
            flaws = run.flaws(TOLERANCES[side.precision])
            try:
                timed = time_candidates([side], feeds[0], self.settings.max_batch, self.progress)
            except RunError as error:
                raise InputError(f"Cannot time {self.path}: {error}") from error
        speed, latencies = timed[0] if timed else (None, ())
        kept = [at for at, entry in enumerate(side.outputs) if entry.name not in side.ignored]
        outputs, results = tuple(side.outputs[at] for at in kept), [[each[at] for at in kept] for each in run.results]
        save_recording(
            Recording(side.inputs, outputs, feeds, results, side.runtime.name, side.precision, tuple(latencies)),
            destination,
        )
        idle = [
            Finding(message=f"It {flaw.value}, so it will prove nothing. Try --inputs or --images.", nodes=(name,))
            for name, flaw in flaws.items()
        ]
        return Recorded(
            model=self.path,
            paths=(destination,),
            runtime=side.runtime.name,
            recorded_on=samples.description,
            inputs=side.inputs,
            outputs=outputs,
            speed=speed,
            notes=(*side.notes, *idle),
        )

    def for_old_host(self, folder: Path) -> Recorded:
        """The model is run, where it can be, only to choose a range in which its outputs tell something."""
        for path in kit_files(folder):
            self._protect(path)
        try:
            with self._opened() as (side,):
                samples = self.choice.samples([side])
        except UffmigError as error:
            side = self._bindings_alone(error)
            samples = self.choice.for_all([side])[0]
        outputs = side.compared_outputs
        feeds = [side.own(feed) for feed in samples.feeds]
        return Recorded(
            model=self.path,
            paths=tuple(write_recorder(folder, side.inputs, [entry.name for entry in outputs], feeds)),
            runtime=None,
            recorded_on=samples.description,
            inputs=side.inputs,
            outputs=outputs,
            notes=tuple(side.notes),
        )

    def _opened(self) -> AbstractContextManager[list[Candidate]]:
        return opened([self.path], self.runtime, self.options, self.settings, self.progress)

    def _bindings_alone(self, why: UffmigError) -> Candidate:
        """The old host has the plugins, or the TensorFlow, that this one lacks."""
        if is_engine(self.path):
            raise InputError(
                f"The engine {self.path} does not load here, so its bindings are unknown. Give --script the model "
                "that it was built from, and give the engine to the recorder on the old host."
            ) from why
        try:
            found = describe(self.path, without_tf32_choice(self.options), quiet)
        except InputError:
            raise why from None
        if any(entry.shape is None or entry.dtype is None for entry in found.inputs):
            raise why
        nothing = Absent("", str(why))
        note = Finding(message="The model does not run here, so nothing shows that it responds to these inputs.")
        return Candidate(self.path, found.model_format, "fp32", found.inputs, found.outputs, nothing, notes=[note])

    def _protect(self, destination: Path) -> None:
        others = [*self.choice.files, *self.settings.plugin_libs]
        protect_with_data(destination, self.path, without_tf32_choice(self.options), *others)
