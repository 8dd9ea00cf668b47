"""Something to compare: a model on a runtime, or a recording. It runs on inputs that were made for another."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.detections import FLOORS, Detector, as_detections, unknown_detector
from uffmig.comparison.images import USUAL_SCALINGS, Scaling
from uffmig.comparison.judge import Flaws, Judge, items_apart
from uffmig.comparison.layers import Layers
from uffmig.comparison.pairing import arranged, common_name, pair
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.measurements import Wiring
from uffmig.core.results import Binding, Readings
from uffmig.core.tensors import Array, Feed, Results, without_ones
from uffmig.formats.recordings import Recording
from uffmig.runtimes.base import Replay, RunError, Runtime, require_numbers
from uffmig.runtimes.refitted import groups_of, items_in


@dataclass
class Candidate:
    path: Path
    format: str
    precision: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    runtime: Runtime
    label: str = ""
    batches: range | None = None  # that a free batch axis takes, where it has limits
    layers: Layers | None = None
    constant_outputs: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # outputs that -O leaves out
    input_types: Mapping[str, Any] = field(default_factory=dict)  # where the graph's differ from the bindings'
    detector: Detector | None = None
    scalings: Sequence[Scaling] = USUAL_SCALINGS  # that it may want of an image
    wirings: Sequence[Wiring] = ()
    notes: list[Finding] = field(default_factory=list)
    readings: Readings | None = None  # of a converted UFF file
    _last: tuple[Sequence[Feed], list[Results]] | None = None

    @property
    def recording(self) -> Recording | None:
        return self.runtime.recording if isinstance(self.runtime, Replay) else None

    @property
    def is_tensorflow(self) -> bool:
        return self.runtime.name == "TensorFlow"

    @property
    def compared_outputs(self) -> tuple[Binding, ...]:
        return tuple(entry for entry in self.outputs if entry.name != FLOORS and entry.name not in self.ignored)

    @property
    def fixed_batch(self) -> int | None:
        leading = {entry.shape[0] if entry.shape and len(entry.shape) > 1 else None for entry in self.inputs}
        if len(leading) != 1:
            return None
        size = leading.pop()
        return size if isinstance(size, int) and size > 0 else None

    def batch_near(self, count: int) -> int:
        if self.fixed_batch:
            return self.fixed_batch
        if self.batches:
            return min(max(count, self.batches[0]), self.batches[-1])
        return count

    def input_notes(self, feed: Feed) -> list[Finding]:
        """What was assumed to give it the feed."""
        given, own, notes = bindings_for(feed), self.own(feed), []
        for entry, place in zip(self.inputs, pair(self.inputs, given), strict=True):
            name, where = given[place or 0].name, (f"{entry.name} of {self.label}",)
            if len(given) > 1 and common_name(name) != common_name(entry.name):
                notes.append(Finding(message=f"Paired with {name} by its shape and place.", nodes=where))
            old, new = feed[name].shape, own[entry.name].shape
            if without_ones(old) != without_ones(new):
                notes.append(Finding(message=f"Its layout differs: {list(old)} is fed as {list(new)}.", nodes=where))
        return notes

    def own(self, feed: Feed) -> Feed:
        """The feed under this model's names, in its layouts and types, with as many items as it had."""
        given = bindings_for(feed)
        own = {}
        for entry, place in zip(self.inputs, pair(self.inputs, given), strict=True):
            if place is None:
                names = ", ".join(feed)
                raise InputError(f"{self.path} needs the input {entry.name}, and the others take only {names}.")
            array = feed[given[place].name]
            shape = array.shape if entry.shape is None else entry.shape
            fitted = arranged(array, ("batch", *shape[1:])) if self.fixed_batch else None
            if fitted is None:
                fitted = arranged(array, shape)
            if fitted is None:
                raise InputError(
                    f"{self.path} takes {entry.name} as {list(shape)}, which is no layout of {given[place].name} "
                    f"{list(array.shape)}. Give free sizes with --shape or --uff-input."
                )
            own[entry.name] = fitted.astype(entry.dtype or fitted.dtype, order="C")
            if own[entry.name].dtype.kind != "f" and not np.array_equal(own[entry.name], fitted):
                raise InputError(
                    f"{self.path} takes {entry.name} as {entry.dtype}, which cannot hold the values that the others "
                    "are given. Give whole numbers with --inputs."
                )
        return own

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        """Batches that the model does not take are run in groups that it does."""
        if self.recording:
            return self.recording.results
        if self._last is None or self._last[0] is not feeds:  # choosing the inputs has run them already
            self._last = feeds, self._run([self.own(feed) for feed in feeds])
        return self._last[1]

    def _run(self, own: Sequence[Feed]) -> list[Results]:
        groups = [self._groups(feed) for feed in own]
        try:
            results = self.runtime.run([group for each in groups for group in each])
            require_numbers((entry.name for entry in self.outputs), results[0])
        except RunError as error:
            raise InputError(f"Cannot run {self.path}: {error}") from error
        done = iter(results)
        return [self._joined([next(done) for _ in each], each[0], feed) for each, feed in zip(groups, own, strict=True)]

    def _groups(self, feed: Feed) -> list[Feed]:
        count = items_in(feed)
        size = self.batch_near(count)
        return [feed] if count in (0, size) else groups_of(feed, size)

    def _joined(self, parts: list[Results], group: Feed, feed: Feed) -> Results:
        if group is feed:
            return parts[0]
        joined = []
        for output, arrays in zip(self.outputs, zip(*parts, strict=True), strict=True):
            if output.name in self.constant_outputs or len({array.shape for array in arrays}) > 1:
                joined.append(arrays[0])
            elif arrays[0].shape[:1] == (items_in(group),):
                joined.append(np.concatenate(arrays)[: items_in(feed)])
            else:
                joined.append(np.stack(arrays)[: items_in(feed)])
        return joined


class Run:
    """A candidate's results on the common inputs. `names` are those of the outputs that are compared."""

    def __init__(self, candidate: Candidate, feeds: Sequence[Feed], results: Sequence[Results]) -> None:
        self.candidate, self.feeds, self.results = candidate, feeds, results
        self.names = list(dict.fromkeys(entry.name for entry in candidate.compared_outputs))
        self._places = {entry.name: at for at, entry in enumerate(candidate.outputs)}

    def named(self, run: int) -> dict[str, Array]:
        return {name: self.results[run][self._places[name]] for name in self.names}

    def of(self, name: str) -> list[Array]:
        return [results[self._places[name]] for results in self.results]

    @functools.cached_property
    def detections(self) -> list[Results]:
        """As a `Detector` reads them, with TensorFlow's floors. Empty unless every run looks like a detector's."""
        runs = []
        for run, results in enumerate(self.results):
            found = as_detections(list(self.named(run).values()))
            if found is None:
                return []
            if FLOORS in self._places:
                found.append(results[self._places[FLOORS]])
            runs.append(found)
        return runs

    @property
    def detector(self) -> Detector | None:
        return unknown_detector(self.detections[0]) if self.detections else None

    def flaws(self, tolerance: float) -> Flaws:
        """One input shows no response, so a model that had only one also gets its mirror image."""
        run = self
        if not self.candidate.recording and any(len(items_apart(self.feeds, self.of(n))) == 1 for n in self.names):
            feeds = [self.feeds[0], {name: np.flip(array) for name, array in self.feeds[0].items()}]
            run = Run(self.candidate, feeds, self.candidate.run(feeds))
        results = run.detections or [list(run.named(at).values()) for at in range(len(run.results))]
        return Judge(run.names, tolerance, run.detector, self.candidate.constant_outputs).flaws(run.feeds, results)


def bindings_for(arrays: Mapping[str, Array]) -> tuple[Binding, ...]:
    return tuple(Binding(name=name, dtype=array.dtype.name, shape=array.shape) for name, array in arrays.items())
