"""Choose the inputs that every candidate is given, and try a model on them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.candidate import Candidate, Run
from uffmig.comparison.differences import Flaw
from uffmig.comparison.images import USUAL_SCALINGS, Pictures, Scaling
from uffmig.comparison.judge import Flaws
from uffmig.comparison.recordings import recorded_feeds
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.core.text import shell_word
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.recordings import is_recording, load_recording
from uffmig.runtimes.base import RunError
from uffmig.runtimes.samples import Samples, load_samples, random_samples

Numbers = float | Sequence[float]
Runner = Callable[[Sequence[Feed]], list[Results]]


@dataclass(frozen=True)
class Trial:
    """One model's results on one set of inputs."""

    samples: Samples
    results: list[Results]


def most_telling(
    alternatives: Sequence[Samples], run: Runner, flaws_of: Callable[[Sequence[Feed], list[Results]], Flaws]
) -> tuple[Trial, Flaws]:
    """A file does not say what range its inputs have. Take the first in which the outputs tell most."""
    flawed, errors = [], []
    for samples in alternatives:
        try:
            trial = Trial(samples, run(samples.feeds))
            flaws = flaws_of(samples.feeds, trial.results)
        except (InputError, RunError) as error:
            errors.append(error)
            continue
        if not flaws:
            return trial, flaws
        flawed.append((trial, flaws))
    if not flawed:
        raise errors[0]
    return min(flawed, key=lambda pair: (Flaw.NOT_FINITE in pair[1].values(), len(pair[1])))


def run_others(run: Runner, others: Sequence[Samples]) -> list[Trial]:
    """The results in each range that the model takes."""
    taken = []
    for samples in others:
        with contextlib.suppress(RunError, InputError):
            taken.append(Trial(samples, run(samples.feeds)))
    return taken


def run_at_once(run: Runner, feeds: Sequence[Feed], others: Sequence[Samples]) -> tuple[list[Results], list[Trial]]:
    """The results for `feeds` and those of `run_others`, for a runtime that takes long to start."""
    if others:
        with contextlib.suppress(RunError, InputError):
            done = iter(run([*feeds, *(feed for samples in others for feed in samples.feeds)]))
            return [next(done) for _ in feeds], [Trial(each, [next(done) for _ in each.feeds]) for each in others]
    return run(feeds), run_others(run, others)


def in_common(got: Sequence[Trial], expected: Sequence[Trial]) -> list[tuple[Trial, Trial]]:
    return [(mine, theirs) for mine in got for theirs in expected if mine.samples is theirs.samples]


@dataclass(frozen=True)
class InputChoice:
    """What the user said about the inputs."""

    file: Path | None = None
    pictures: Pictures | None = None
    span: tuple[float, float] | None = None
    seed: int | None = None
    max_batch: int = 1

    @classmethod
    def of(
        cls,
        inputs: AnyPath | None,
        images: AnyPath | Sequence[AnyPath],
        span: Sequence[float] | None = None,
        seed: int | None = None,
        scale: Numbers | None = None,
        offset: Numbers | None = None,
        bgr: bool = False,
        max_batch: int = 1,
    ) -> InputChoice:
        if bool(inputs) + bool(images) + (span is not None or seed is not None) > 1:
            raise InputError("--inputs, --images, and --range or --seed each say what to run on. Give one kind.")
        if not images and (scale is not None or offset is not None or bgr):
            raise InputError("--scale, --offset and --bgr say how to read images. Give --images too.")
        if span is not None and not (len(span) == 2 and -math.inf < span[0] < span[1] < math.inf):
            raise InputError("--range takes two numbers, the lower first, as in --range -1,1.")
        if seed is not None and seed < 0:
            raise InputError(f"--seed must not be negative, as {seed} is.")
        paths = [Path(images)] if isinstance(images, str | PathLike) else list(map(Path, images))
        factor = np.ravel(1.0 if scale is None else scale)
        term = np.ravel(0.0 if offset is None else offset)
        if not all(part.size in (1, 3) and np.isfinite(part).all() for part in (factor, term)):
            raise InputError("--scale and --offset each take one number, or one for each of three channels.")
        scaling = None if scale is None and offset is None else (factor, term)
        return cls(
            Path(inputs) if inputs else None,
            Pictures.find(paths, bgr, scaling) if paths else None,
            None if span is None else (span[0], span[1]),
            seed,
            max_batch,
        )

    @property
    def files(self) -> list[Path]:
        files = [self.file] if self.file else []
        if self.pictures:
            files += self.pictures.paths
        return files

    def samples(self, candidates: Sequence[Candidate]) -> Samples:
        """One set of inputs for all."""
        alternatives = self.for_all(candidates)
        if len(alternatives) == 1:
            return alternatives[0]
        quickest = min(candidates, key=lambda each: each.is_tensorflow)
        tolerance = max(TOLERANCES[each.precision] for each in candidates)
        trial, _ = most_telling(
            alternatives, quickest.run, lambda feeds, results: Run(quickest, feeds, results).flaws(tolerance)
        )
        return trial.samples

    def for_all(self, candidates: Sequence[Candidate]) -> list[Samples]:
        """The sets of inputs to choose among, for models whose bindings may differ."""
        recordings = [each for each in candidates if each.recording]
        if recordings:
            (samples,) = self.for_one(recordings[0])
            for other in recordings[1:]:
                _require_recorded_on(samples, other)
            return [samples]
        if self.file:
            return [_stored(self.file, candidates, self.max_batch)]
        # Whole numbers suit every model, so one that takes nothing else decides.
        model = min(candidates, key=lambda each: (len(_unsized(each.inputs)), -_whole_inputs(each)))
        _require_sizes(model)
        inputs = model.inputs
        if self.pictures:  # a candidate takes any batch, in groups
            inputs = tuple(replace(entry, shape=("batch", *(entry.shape or ())[1:])) for entry in inputs)
        scalings = min((each.scalings for each in candidates), key=len)
        return self.for_bindings(inputs, model.input_types, scalings)

    def for_one(self, model: Candidate) -> list[Samples]:
        """The sets of inputs to choose among, in this model's bindings."""
        if model.recording:
            if self.file or self.pictures or self.span or self.seed is not None:
                raise InputError(f"The recording {model.path} dictates the inputs. Leave out the options for them.")
            return [_recorded(model.recording.feeds, model.path)]
        return self.for_bindings(model.inputs, model.input_types, model.scalings)

    def for_bindings(
        self, inputs: Sequence[Binding], drawn_as: Mapping[str, Any], scalings: Sequence[Scaling] = USUAL_SCALINGS
    ) -> list[Samples]:
        if self.file and is_recording(self.file):
            return [_recorded(recorded_feeds(self.file, inputs, self.max_batch), self.file)]
        if self.file:
            return [load_samples(self.file, inputs, max_batch=self.max_batch)]
        if self.pictures:
            return self.pictures.samples(inputs, self.max_batch, scalings)
        return random_samples(inputs, self.max_batch, drawn_as, self.span, self.seed or 0)


def _unsized(inputs: Sequence[Binding]) -> list[Binding]:
    return [e for e in inputs if e.shape is None or not all(isinstance(size, int) for size in e.shape[1:])]


def _require_sizes(model: Candidate) -> None:
    for entry in _unsized(model.inputs):
        sizes = "x".join(str(size) if isinstance(size, int) else "SIZE" for size in (entry.shape or ("", ""))[1:])
        raise InputError(
            f"{model.path} does not state all sizes of {entry.name}. "
            f"Give them with --shape {shell_word(entry.name)}:-1x{sizes}."
        )


def _whole_inputs(model: Candidate) -> int:
    return sum(np.dtype(model.input_types.get(entry.name, entry.dtype)).kind != "f" for entry in model.inputs)


def _recorded(feeds: list[Feed], path: Path) -> Samples:
    return Samples(feeds, f"the inputs in {path.name}")


def _require_recorded_on(samples: Samples, candidate: Candidate) -> None:
    assert candidate.recording
    feeds, stored = list(map(candidate.own, samples.feeds)), candidate.recording.feeds
    is_same = len(feeds) == len(stored) and all(
        np.array_equal(array, recorded[name], equal_nan=True)
        for feed, recorded in zip(feeds, stored, strict=True)
        for name, array in feed.items()
    )
    if not is_same:
        raise InputError(
            f"{candidate.path} was recorded on other inputs than the first recording. "
            "Record it again, with that recording as --inputs."
        )


def _stored(path: Path, candidates: Sequence[Candidate], max_batch: int) -> Samples:
    """The file may fit the bindings of any of them."""
    if is_recording(path):
        return _recorded(load_recording(path).feeds, path)
    errors = []
    for candidate in candidates:
        try:
            return load_samples(path, candidate.inputs, least=1, max_batch=max_batch)
        except InputError as error:
            errors.append(error)
    raise errors[0]
