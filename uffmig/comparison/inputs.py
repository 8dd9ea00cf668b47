"""Choose the inputs that every side is given."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.differences import Flaw
from uffmig.comparison.images import Pictures, Scaling
from uffmig.comparison.judge import Run
from uffmig.comparison.sides import Side
from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.results import Binding
from uffmig.core.tensors import Results
from uffmig.core.text import shell_word
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.recordings import Recording, is_recording, load_recording
from uffmig.runtimes.base import RunError
from uffmig.runtimes.samples import Samples, load_samples, random_samples

Numbers = float | Sequence[float]


@dataclass(frozen=True)
class Trial:
    """One runtime's results on one candidate, and what keeps each output from being evidence."""

    samples: Samples
    results: list[Results]
    flaws: dict[str, Flaw]


def most_telling(
    candidates: Sequence[Samples], attempt: Callable[[Samples], Trial], excused: Collection[str] = ()
) -> Trial:
    """A file does not say what range its inputs have. Take the first in which the outputs tell most."""
    trials, errors = [], []
    for samples in candidates:
        try:
            trial = attempt(samples)
        except (InputError, RunError) as error:
            errors.append(error)
            continue
        if all(name in excused for name in trial.flaws):
            return trial
        trials.append(trial)
    if not trials:
        raise errors[0]
    return min(trials, key=lambda trial: (Flaw.NOT_FINITE in trial.flaws.values(), len(trial.flaws)))


@dataclass(frozen=True)
class InputChoice:
    """What the user said about the inputs."""

    file: Path | None
    pictures: Pictures | None
    span: tuple[float, float] | None
    seed: int | None
    scaling: Scaling | None
    max_batch: int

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
        factor, term = (np.ravel(usual if given is None else given) for given, usual in ((scale, 1.0), (offset, 0.0)))
        if not all(part.size in (1, 3) and np.isfinite(part).all() for part in (factor, term)):
            raise InputError("--scale and --offset each take one number, or one for each of three channels.")
        return cls(
            Path(inputs) if inputs else None,
            Pictures.find(paths, bgr) if paths else None,
            None if span is None else (span[0], span[1]),
            seed,
            None if scale is None and offset is None else (factor, term),
            max_batch,
        )

    @property
    def files(self) -> list[Path]:
        return [*([self.file] if self.file else []), *(self.pictures.paths if self.pictures else [])]

    def samples(self, sides: Sequence[Side]) -> Samples:
        for side in sides:
            if isinstance(recording := side.source, Recording):
                if self.file or self.pictures or self.span or self.seed is not None:
                    raise InputError(f"The recording {side.path} dictates the inputs. Leave out the options for them.")
                return _recorded(recording, side.path)
        if len(candidates := self.candidates(sides)) == 1:
            return candidates[0]
        quickest = min(sides, key=lambda side: side.runtime_name == "TensorFlow")
        tolerance = max(TOLERANCES[side.precision] for side in sides)

        def attempt(samples: Samples) -> Trial:
            results = quickest.run(samples.feeds)
            return Trial(samples, results, Run(quickest, samples.feeds, results).flaws(tolerance))

        return most_telling(candidates, attempt, quickest.constant_outputs).samples

    def candidates(self, sides: Sequence[Side]) -> list[Samples]:
        if self.file:
            return [_stored(self.file, sides, self.max_batch)]
        # Whole numbers suit every side, so a side that takes nothing else decides.
        model = min(sides, key=lambda side: (len(_unsized(side.inputs)), -_whole_inputs(side)))
        if unsized := _unsized(model.inputs):
            sizes = "x".join(str(s) if isinstance(s, int) else "SIZE" for s in (unsized[0].shape or ("", ""))[1:])
            raise InputError(
                f"{model.path} does not state all sizes of {unsized[0].name}. "
                f"Give them with --shape {shell_word(unsized[0].name)}:-1x{sizes}."
            )
        inputs = model.inputs
        if self.pictures:  # a side takes any batch, in groups
            inputs = tuple(replace(entry, shape=("batch", *(entry.shape or ())[1:])) for entry in inputs)
        return self.for_bindings(inputs, min((side.scalings for side in sides), key=len), model.input_types)

    def for_bindings(
        self, inputs: Sequence[Binding], scalings: Sequence[Scaling], drawn_as: Mapping[str, Any]
    ) -> list[Samples]:
        """The candidates for one model. `scalings` are those that it may want of an image."""
        if self.file:
            return [load_samples(self.file, inputs, max_batch=self.max_batch)]
        if self.pictures:
            return self.pictures.samples(inputs, self.max_batch, [self.scaling] if self.scaling else scalings)
        return random_samples(inputs, self.max_batch, drawn_as, self.span, self.seed or 0)


def _unsized(inputs: Sequence[Binding]) -> list[Binding]:
    return [e for e in inputs if e.shape is None or not all(isinstance(size, int) for size in e.shape[1:])]


def _whole_inputs(side: Side) -> int:
    return sum(np.dtype(side.input_types.get(e.name, e.dtype)).kind != "f" for e in side.inputs)


def _recorded(recording: Recording, path: Path) -> Samples:
    return Samples(recording.feeds, f"the inputs in {path.name}")


def _stored(path: Path, sides: Sequence[Side], max_batch: int) -> Samples:
    """The file may fit the bindings of any side."""
    if is_recording(path):
        return _recorded(load_recording(path), path)
    errors = []
    for side in sides:
        try:
            return load_samples(path, side.inputs, least=1, max_batch=max_batch)
        except InputError as error:
            errors.append(error)
    raise errors[0]
