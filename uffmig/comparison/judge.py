"""Judge one model's results against the reference's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from uffmig.comparison.detecting import FLOORS, as_detections, unknown_detector
from uffmig.comparison.hints import agrees, other_feeds, output_hint
from uffmig.comparison.metrics import flaw_over, measure
from uffmig.comparison.pairing import arranged, common_name, pair, without_ones
from uffmig.comparison.results import OutputAgreement
from uffmig.comparison.sides import Side, bindings_for, items_in
from uffmig.errors import InputError
from uffmig.graph import Array
from uffmig.recordings import Recording
from uffmig.results import Finding
from uffmig.runtimes.base import Feed, Results
from uffmig.verification.detections import Detector
from uffmig.verification.judging import Flaw


@dataclass
class Run:
    """One side's results on the common inputs."""

    side: Side
    feeds: Sequence[Feed]
    results: Sequence[Results]

    def named(self, run: int) -> dict[str, Array]:
        return {
            e.name: array
            for e, array in zip(self.side.outputs, self.results[run], strict=True)
            if self.side.compares(e.name)
        }

    def of(self, name: str) -> list[Array]:
        return [self.named(run)[name] for run in range(len(self.results))]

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

    def outputs(self) -> list[OutputAgreement]:
        wanted, offered = (bindings_for(run.named(0)) for run in (self.reference, self.subject))
        places = zip(wanted, pair(wanted, offered), strict=True)
        self._partners = {entry.name: offered[place].name for entry, place in places if place is not None}
        got, expected = self.subject.detections(), self.reference.detections()
        if got and expected and len(got[0]) == len(expected[0]):
            return [self._detections(got, expected)]
        for entry in offered:
            if entry.name not in self._partners.values():
                self._note(entry.name, f"{self.reference.side.label} has no such output, so it is not compared.")
        flaws = self._flaws()
        return [self._output(entry.name, flaws.get(entry.name)) for entry in wanted]

    def _flaws(self) -> dict[str, Flaw]:
        """Where the two agree, either can tell. One that can be run again tells more than a recording."""
        if isinstance(self.subject.side.source, Recording):
            return self.reference.flaws(self.tolerance)
        flaws = self.subject.flaws(self.tolerance)
        return {name: flaws[other] for name, other in self._partners.items() if other in flaws}

    def _row_counts(self) -> list[str]:
        """The outputs that `fix` adds when it gives NonMaxSuppression a fixed number of rows."""
        return [
            name
            for name, array in self.subject.named(0).items()
            if name.endswith("_count") and array.shape == (1,) and array.dtype == np.int32
            if name not in self._partners.values()
        ]

    def _output(self, name: str, flaw: Flaw | None) -> OutputAgreement:
        if (other := self._partners.get(name)) is None:
            detail = "has no counterpart. To compare fewer outputs, name them with -O"
            return OutputAgreement(name=name, paired_with=None, verdict="differ", detail=detail)
        if common_name(other) != common_name(name):
            self._note(other, f"Paired with {name} by its shape and place.")
        got, expected = self.subject.of(other), self.reference.of(name)
        for count in self._row_counts():
            cut = list(map(_true_rows, got, self.subject.of(count), expected))
            if any(rows is not padded for rows, padded in zip(cut, got, strict=True)):
                self._note(other, f"Only its first `{count}` rows are compared.")
            got = cut
        for run, (mine, theirs) in enumerate(zip(got, expected, strict=True)):
            if (fitted := arranged(mine, theirs.shape)) is not None:
                got[run] = fitted
                if run == 0 and without_ones(mine.shape) != without_ones(theirs.shape):
                    self._note(other, f"Its layout differs: {list(mine.shape)} is compared as {list(theirs.shape)}.")
        result, run = measure(name, other, got, expected, self.tolerance)
        if result.verdict == "differ":
            self.worst_run, self.worst_item = run, _worst_item(got[run], expected[run])
        elif flaw:
            return replace(result, verdict="inconclusive", detail=f"{flaw.value}, so agreeing proves nothing")
        return result

    def _detections(self, got: list[Results], expected: list[Results]) -> OutputAgreement:
        detector = self.detector or unknown_detector(got[0])
        name, other = (next(iter(run.named(0))) for run in (self.reference, self.subject))
        result = OutputAgreement(name=name, paired_with=other, verdict="differ")
        if not all(np.isfinite(item).all() for results in (*got, *expected) for item in detector.read(results)):
            return replace(result, detail=Flaw.NOT_FINITE.value)
        if [len(detector.read(results)) for results in got] != [len(detector.read(results)) for results in expected]:
            return replace(result, detail="has detections for another number of items")
        if floored := [run for run in (self.reference, self.subject) if run.side.outputs[-1].name == FLOORS]:
            expected = [[*each, results[-1]] for each, results in zip(expected, floored[0].results, strict=True)]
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
        found = [output_hint(e.paired_with, got, expected[e.name], self.tolerance) for e in differing if e.paired_with]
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
            agrees(mine.named(0)[other], theirs.named(0)[name], self.tolerance)
            for name, other in self._partners.items()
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
        return int(np.unravel_index(np.abs(got.astype(np.float64) - expected).argmax(), got.shape)[0])
