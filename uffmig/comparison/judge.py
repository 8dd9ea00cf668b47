"""Judge one model's results against the reference's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uffmig.comparison.detections import FLOORS, Detector, as_detections, unknown_detector
from uffmig.comparison.differences import Flaw
from uffmig.comparison.hints import agrees, other_feeds, output_hint
from uffmig.comparison.metrics import flaw_over, measure
from uffmig.comparison.other_ranges import detections_part, outputs_part
from uffmig.comparison.pairing import arranged, common_name, pair, without_ones
from uffmig.comparison.results import OutputAgreement
from uffmig.comparison.sides import Side, bindings_for, items_in
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.tensors import Array, Feed, Results
from uffmig.formats.recordings import Recording
from uffmig.runtimes.samples import Samples

_MOST_HINTS = 8  # each tries every other output


@dataclass
class Run:
    """One side's results on the common inputs."""

    side: Side
    feeds: Sequence[Feed]
    results: Sequence[Results]

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {entry.name: at for at, entry in enumerate(self.side.outputs) if self.side.compares(entry.name)}

    def named(self, run: int) -> dict[str, Array]:
        return {name: self.results[run][at] for name, at in self._places.items()}

    def of(self, name: str) -> list[Array]:
        return [results[self._places[name]] for results in self.results]

    def detections(self) -> list[Results] | None:
        found = [as_detections(list(self.named(run).values())) for run in range(len(self.results))]
        return [each for each in found if each] if all(found) else None

    def flaws(self, tolerance: float) -> dict[str, Flaw]:
        """What keeps each output from being evidence."""
        run, counts = self, [items_in(feed) for feed in self.feeds]
        has_items = counts[0] > 1 and all(array.shape[:1] == (counts[0],) for array in self.results[0])
        if len(counts) == 1 and not has_items and not isinstance(self.side.source, Recording):
            feeds = [self.feeds[0], {name: np.flip(array) for name, array in self.feeds[0].items()}]
            run, counts = Run(self.side, feeds, self.side.run(feeds)), counts * 2
        if (detections := run.detections()) is not None:
            flaw = unknown_detector(detections[0]).flaw_of(detections, min(tolerance, 1e-2))
            return dict.fromkeys(self.named(0), flaw) if flaw else {}
        flaws = {name: flaw for name in self.named(0) if (flaw := flaw_over(run.of(name), counts, tolerance))}
        return dict.fromkeys(self.side.constant_outputs & self.named(0).keys(), Flaw.FLAT) | flaws


@dataclass
class Judge:
    reference: Run
    subject: Run
    tolerance: float
    detector: Detector | None
    notes: list[Finding] = field(default_factory=list)
    worst_run: int = 0
    worst_item: int = 0
    _partners: dict[str, str] = field(default_factory=dict)
    _unpaired: list[str] = field(default_factory=list)  # of the subject's outputs

    def outputs(self) -> list[OutputAgreement]:
        self._pair()
        if detections := self._both_detections():
            return [self._detections(*detections)]
        for name in self._unpaired:
            self._note(name, f"{self.reference.side.label} has no such output, so it is not compared.")
        flaws = self._flaws()
        return [self._output(name, flaws.get(name)) for name in self.reference.named(0)]

    def parts(self, samples: Samples, tolerance: float) -> bool:
        """Whether the two differ in a range that they may not be made for."""
        self._pair()
        if detections := self._both_detections():
            return detections_part(*self._as_tallied(*detections), samples, tolerance)
        if not (pairs := [self._fitted(name, other) for name, other in self._partners.items()]):
            return False
        got, expected = ([list(run) for run in zip(*side, strict=True)] for side in zip(*pairs, strict=True))
        return outputs_part(got, expected, tolerance)

    def _pair(self) -> None:
        wanted, offered = (bindings_for(run.named(0)) for run in (self.reference, self.subject))
        places = zip(wanted, pair(wanted, offered), strict=True)
        self._partners = {entry.name: offered[place].name for entry, place in places if place is not None}
        paired = set(self._partners.values())
        self._unpaired = [entry.name for entry in offered if entry.name not in paired]

    def _both_detections(self) -> tuple[list[Results], list[Results]] | None:
        got, expected = self.subject.detections(), self.reference.detections()
        if got and expected and len(got[0]) == len(expected[0]):
            return got, expected
        return None

    def _flaws(self) -> dict[str, Flaw]:
        """Where the two agree, either can tell. One that can be run again tells more than a recording."""
        if isinstance(self.subject.side.source, Recording):
            return self.reference.flaws(self.tolerance)
        flaws = self.subject.flaws(self.tolerance)
        return {name: flaws[other] for name, other in self._partners.items() if other in flaws}

    @functools.cached_property
    def _row_counts(self) -> list[str]:
        """The outputs that `fix` adds when it gives NonMaxSuppression a fixed number of rows."""
        named = self.subject.named(0)
        return [
            name
            for name in self._unpaired
            if name.endswith("_count") and named[name].shape == (1,) and named[name].dtype == np.int32
        ]

    def _output(self, name: str, flaw: Flaw | None) -> OutputAgreement:
        if (other := self._partners.get(name)) is None:
            detail = "has no counterpart. To compare fewer outputs, name them with -O"
            return OutputAgreement(name=name, paired_with=None, verdict="differ", detail=detail)
        if common_name(other) != common_name(name):
            self._note(other, f"Paired with {name} by its shape and place.")
        got, expected = self._fitted(name, other)
        result, run = measure(name, other, got, expected, self.tolerance)
        if result.verdict == "differ":
            self.worst_run, self.worst_item = run, _worst_item(got[run], expected[run])
        elif flaw:
            return replace(result, verdict="inconclusive", detail=f"{flaw.value}, so agreeing proves nothing")
        return result

    def _fitted(self, name: str, other: str) -> tuple[list[Array], list[Array]]:
        """The subject's output `other` in the form of the reference's `name`, and the latter."""
        got, expected = self.subject.of(other), self.reference.of(name)
        for count in self._row_counts:
            cut = list(map(_true_rows, got, self.subject.of(count), expected))
            if any(rows is not padded for rows, padded in zip(cut, got, strict=True)):
                self._note(other, f"Only its first `{count}` rows are compared.")
            got = cut
        for run, (mine, theirs) in enumerate(zip(got, expected, strict=True)):
            if (fitted := arranged(mine, theirs.shape)) is not None:
                got[run] = fitted
                if run == 0 and without_ones(mine.shape) != without_ones(theirs.shape):
                    self._note(other, f"Its layout differs: {list(mine.shape)} is compared as {list(theirs.shape)}.")
        return got, expected

    def _as_tallied(self, got: list[Results], expected: list[Results]) -> tuple[Detector, list[Results], list[Results]]:
        """TensorFlow's detections come with their floors, on whichever side they are."""

        def with_floors(detections: list[Results], run: Run) -> list[Results]:
            if run.side.outputs[-1].name != FLOORS:
                return detections
            return [[*each, results[-1]] for each, results in zip(detections, run.results, strict=True)]

        detector = self.detector or unknown_detector(got[0])
        return detector, with_floors(got, self.subject), with_floors(expected, self.reference)

    def _detections(self, got: list[Results], expected: list[Results]) -> OutputAgreement:
        detector, got, expected = self._as_tallied(got, expected)
        name, other = (next(iter(run.named(0))) for run in (self.reference, self.subject))
        result = OutputAgreement(name=name, paired_with=other, verdict="differ")
        if not all(np.isfinite(item).all() for results in (*got, *expected) for item in detector.read(results)):
            return replace(result, detail=Flaw.NOT_FINITE.value)
        if [len(detector.read(results)) for results in got] != [len(detector.read(results)) for results in expected]:
            return replace(result, detail="has detections for another number of items")
        tally = detector.tally(got, expected, self.tolerance)
        result = replace(result, detail=str(tally), error=tally.error, allowed=self.tolerance)
        if not tally.passes:
            passes = [detector.tally([a], [b], self.tolerance).passes for a, b in zip(got, expected, strict=True)]
            self.worst_run = int(np.argmin(passes))
            return result
        if tally.excused and not tally.matched:
            return replace(result, verdict="inconclusive", detail=detector.why_none_is_common(tally))
        if flaw := next(iter(self._flaws().values()), None if tally.matched else Flaw.NO_DETECTIONS):
            return replace(result, verdict="inconclusive", detail=f"{flaw.value}, so agreeing proves nothing")
        return replace(result, verdict="agree")

    def hints(self, differing: Sequence[OutputAgreement]) -> list[str]:
        got, expected = (run.named(self.worst_run) for run in (self.subject, self.reference))
        paired = [(each.paired_with, each.name) for each in differing if each.paired_with][:_MOST_HINTS]
        found = [output_hint(other, got, expected[name], self.tolerance) for other, name in paired]
        return [hint for hint in found if hint] or self._input_hints()

    def _input_hints(self) -> list[str]:
        """Try other inputs on one of the two that can be run."""
        for tried, fixed in ((self.subject, self.reference), (self.reference, self.subject)):
            if isinstance(tried.side.source, Recording):
                continue
            if not (variants := list(other_feeds(tried.side.own(tried.feeds[self.worst_run])))):
                return []
            try:
                results = tried.side.run([feed for _, feed in variants])
            except InputError:
                return []
            wanted = Run(fixed.side, [], [fixed.results[self.worst_run]])
            for (how, _), result in zip(variants, results, strict=True):
                if self._would_agree(Run(tried.side, [], [result]), wanted):
                    return [f"{tried.side.label} would agree {how}."]
            break
        return []

    def _would_agree(self, first: Run, second: Run) -> bool:
        mine, theirs = (first, second) if first.side is self.subject.side else (second, first)
        if (got := mine.detections()) and (expected := theirs.detections()) and len(got[0]) == len(expected[0]):
            tally = (self.detector or unknown_detector(got[0])).tally(got, expected, self.tolerance)
            return tally.passes and tally.matched > 0
        return len(self._partners) == len(theirs.named(0)) and all(
            agrees(mine.of(other)[0], theirs.of(name)[0], self.tolerance) for name, other in self._partners.items()
        )

    def _note(self, output: str, message: str) -> None:
        self.notes.append(Finding(message=message, nodes=(f"{output} of {self.subject.side.label}",)))


def _true_rows(padded: Array, count: Array, expected: Array) -> Array:
    """Without the spare rows, if the count is the expected one and they are the only difference in shape."""
    if padded.ndim != expected.ndim:
        return padded
    axes = np.flatnonzero(np.not_equal(padded.shape, expected.shape)).tolist()
    if len(axes) != 1 or not count.item() == expected.shape[axes[0]] < padded.shape[axes[0]]:
        return padded
    return padded.take(np.arange(count.item()), axes[0])


def _worst_item(got: Array, expected: Array) -> int:
    if got.shape != expected.shape or not (got.ndim and got.size):
        return 0
    with np.errstate(invalid="ignore"):
        gaps = np.where(got == expected, 0, np.abs(got.astype(np.float64) - expected))
    return int(np.unravel_index(gaps.argmax(), got.shape)[0])
