"""One model among those compared, and running it on inputs that were made for another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.detections import FLOORS, Detector
from uffmig.comparison.images import USUAL_SCALINGS, Scaling
from uffmig.comparison.layers import Layers
from uffmig.comparison.pairing import arranged, common_name, pair, without_ones
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.limits import check_fill
from uffmig.core.measurements import Wiring
from uffmig.core.results import Binding, Readings
from uffmig.core.tensors import Array, Feed, Results
from uffmig.formats.recordings import Recording
from uffmig.runtimes.base import RunError, Runtime


@dataclass
class Side:
    path: Path
    format: str
    precision: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    source: Runtime | Recording
    label: str = ""
    batches: range | None = None  # that a free batch axis takes, where it has limits
    layers: Layers | None = None
    constant_outputs: set[str] = field(default_factory=set)
    ignored: set[str] = field(default_factory=set)  # outputs that -O leaves out
    input_types: Mapping[str, Any] = field(default_factory=dict)  # where the graph's differ from the bindings'
    detector: Detector | None = None
    scalings: Sequence[Scaling] = USUAL_SCALINGS
    wirings: Sequence[Wiring] = ()
    notes: list[Finding] = field(default_factory=list)
    readings: Readings | None = None  # of a converted UFF file
    _last: tuple[Sequence[Feed], list[Results]] | None = None

    @property
    def runtime_name(self) -> str:
        return self.source.runtime if isinstance(self.source, Recording) else self.source.name

    @property
    def fixed_batch(self) -> int | None:
        leading = {entry.shape[0] if entry.shape and len(entry.shape) > 1 else None for entry in self.inputs}
        return size if len(leading) == 1 and isinstance(size := leading.pop(), int) and size > 0 else None

    def compares(self, output: str) -> bool:
        return output != FLOORS and output not in self.ignored

    def input_notes(self, feed: Feed) -> list[Finding]:
        """What was assumed to give it the feed."""
        given, own, notes = bindings_for(feed), self.own(feed), []
        for entry, place in zip(self.inputs, pair(self.inputs, given), strict=True):
            name, where = given[place or 0].name, (f"{entry.name} of {self.label}",)
            if len(given) > 1 and common_name(name) != common_name(entry.name):
                notes.append(Finding(message=f"Paired with {name} by its shape and place.", nodes=where))
            if without_ones(old := feed[name].shape) != without_ones(new := own[entry.name].shape):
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
            if (fitted := arranged(array, ("batch", *shape[1:]) if self.fixed_batch else shape)) is None:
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
        if self._last is None or self._last[0] is not feeds:  # choosing the inputs has run them already
            self._last = feeds, self._run([self.own(feed) for feed in feeds])
        return self._last[1]

    def _run(self, own: Sequence[Feed]) -> list[Results]:
        if isinstance(self.source, Recording):
            return self._recorded(self.source, own)
        groups = [self._groups(feed) for feed in own]
        try:
            results = self.source.run([group for each in groups for group in each])
        except RunError as error:
            raise InputError(f"Cannot run {self.path}: {error}") from error
        for output, result in zip(self.outputs, results[0], strict=True):
            if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf":
                raise InputError(f"{self.path}: the output {output.name} is no tensor of numbers. Export it without.")
        done = iter(results)
        return [self._joined([next(done) for _ in each], each[0], feed) for each, feed in zip(groups, own, strict=True)]

    def batch_near(self, count: int) -> int:
        return self.fixed_batch or (min(max(count, self.batches[0]), self.batches[-1]) if self.batches else count)

    def _groups(self, feed: Feed) -> list[Feed]:
        count = items_in(feed)
        if not count or (size := self.batch_near(count)) == count:
            return [feed]
        for name, array in feed.items():
            check_fill(name, (size, *array.shape[1:]), 1, array[0].size * size)
        return [items_of(feed, start, size) for start in range(0, count, size)]

    def _joined(self, parts: list[Results], group: Feed, feed: Feed) -> Results:
        def joined(output: Binding, arrays: Sequence[Array]) -> Array:
            if output.name in self.constant_outputs or len({array.shape for array in arrays}) > 1:
                return arrays[0]
            has_batch = arrays[0].shape[:1] == (items_in(group),)
            return (np.concatenate(arrays) if has_batch else np.stack(arrays))[: items_in(feed)]

        return parts[0] if group is feed else list(map(joined, self.outputs, zip(*parts, strict=True)))

    def _recorded(self, recording: Recording, feeds: Sequence[Feed]) -> list[Results]:
        is_same = len(feeds) == len(recording.feeds) and all(
            np.array_equal(array, recorded[name], equal_nan=True)
            for feed, recorded in zip(feeds, recording.feeds, strict=True)
            for name, array in feed.items()
        )
        if not is_same:
            raise InputError(
                f"{self.path} was recorded on other inputs than the first recording. "
                "Record it again, with that recording as --inputs."
            )
        return recording.results


def bindings_for(arrays: Mapping[str, Array]) -> tuple[Binding, ...]:
    return tuple(Binding(name=name, dtype=array.dtype.name, shape=array.shape) for name, array in arrays.items())


def items_in(feed: Feed) -> int:
    """0 if the inputs share no first axis."""
    counts = {len(array) if array.ndim else 0 for array in feed.values()}
    return counts.pop() if len(counts) == 1 else 0


def items_of(feed: Feed, start: int, count: int) -> Feed:
    """Past the last item comes the first again."""
    return {name: array[np.arange(start, start + count) % len(array)] for name, array in feed.items()}
