"""The steps of `record`, for a lineup of one file."""

from __future__ import annotations

from pathlib import Path

from uffmig.api.steps.candidates import Lineup
from uffmig.api.steps.inspection import describe
from uffmig.comparison.candidate import Candidate, Run
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.results import Recorded
from uffmig.comparison.speed import time_candidates
from uffmig.core.errors import InputError, UffmigError
from uffmig.core.findings import Finding
from uffmig.core.progress import quiet
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.recordings import Recording, save_recording
from uffmig.runtimes.base import Absent, RunError
from uffmig.runtimes.engine import is_engine
from uffmig.runtimes.recorder.kit import kit_files, write_recorder


def record_here(lineup: Lineup, choice: InputChoice, destination: Path) -> Recorded:
    (model,) = lineup.paths
    lineup.protect_from(destination, choice)
    with lineup.opened() as (side,):
        samples = choice.samples([side])
        lineup.progress(f"Running {side.label}")
        feeds = [side.own(feed) for feed in samples.feeds]
        run = Run(side, feeds, side.run(samples.feeds))
        flaws = run.flaws(TOLERANCES[side.precision])
        try:
            timed = time_candidates([side], feeds[0], lineup.settings.max_batch, lineup.progress)
        except RunError as error:
            raise InputError(f"Cannot time {model}: {error}") from error
    speed, latencies = timed[0] if timed else (None, ())
    kept = [at for at, entry in enumerate(side.outputs) if entry.name not in side.ignored]
    outputs, results = tuple(side.outputs[at] for at in kept), [[each[at] for at in kept] for each in run.results]
    recording = Recording(side.inputs, outputs, feeds, results, side.runtime.name, side.precision, tuple(latencies))
    save_recording(recording, destination)
    idle = [
        Finding(message=f"It {flaw.value}, so it will prove nothing. Try --inputs or --images.", nodes=(name,))
        for name, flaw in flaws.items()
    ]
    return Recorded(
        model=model,
        paths=(destination,),
        runtime=side.runtime.name,
        recorded_on=samples.description,
        inputs=side.inputs,
        outputs=outputs,
        speed=speed,
        notes=(*side.notes, *idle),
    )


def record_for_old_host(lineup: Lineup, choice: InputChoice, folder: Path) -> Recorded:
    """The model is run, where it can be, only to choose a range in which its outputs tell something."""
    for path in kit_files(folder):
        lineup.protect_from(path, choice)
    try:
        with lineup.opened() as (side,):
            samples = choice.samples([side])
    except UffmigError as error:
        side = _bindings_alone(lineup, error)
        samples = choice.for_all([side])[0]
    outputs = side.compared_outputs
    feeds = [side.own(feed) for feed in samples.feeds]
    return Recorded(
        model=lineup.paths[0],
        paths=tuple(write_recorder(folder, side.inputs, [entry.name for entry in outputs], feeds)),
        runtime=None,
        recorded_on=samples.description,
        inputs=side.inputs,
        outputs=outputs,
        notes=tuple(side.notes),
    )


def _bindings_alone(lineup: Lineup, why: UffmigError) -> Candidate:
    """The old host has the plugins, or the TensorFlow, that this one lacks."""
    (model,) = lineup.paths
    if is_engine(model):
        raise InputError(
            f"The engine {model} does not load here, so its bindings are unknown. Give --script the model "
            "that it was built from, and give the engine to the recorder on the old host."
        ) from why
    try:
        found = describe(model, lineup.model_options, quiet)
    except InputError:
        raise why from None
    if any(entry.shape is None or entry.dtype is None for entry in found.inputs):
        raise why
    note = Finding(message=f"The model does not run here, so nothing shows that it responds to these inputs. {why}")
    return Candidate(model, found.model_format, "fp32", found.inputs, found.outputs, Absent("", str(why)), notes=[note])
