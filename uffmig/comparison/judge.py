"""The one judge: whether two sets of outputs agree, and whether agreeing means anything.

Every command brings its outputs into one order and layout, asks here, and puts the answer into its own words.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.comparison.detections import Detector, Tally
from uffmig.comparison.differences import Difference, Flaw, difference_over, flaw_of
from uffmig.comparison.other_ranges import detections_part, outputs_part
from uffmig.comparison.results import Outcome
from uffmig.core.tensors import Array, Feed, Results
from uffmig.runtimes.refitted import items_in
from uffmig.runtimes.samples import Samples

Flaws = Mapping[str, Flaw]  # by output


@dataclass(frozen=True)
class Ruling:
    """On one output, or on a detector's outputs together. `doubt` says why agreeing proves nothing."""

    outcome: Outcome
    difference: Difference
    tally: Tally | None = None
    doubt: str = ""


@dataclass(frozen=True)
class Judge:
    """Results are given for each run, and hold the outputs that `names` lists."""

    names: Sequence[str]
    tolerance: float
    detector: Detector | None = None
    constants: Collection[str] = ()  # such as anchors: compared, but no evidence, and not expected to move

    def flaws(self, feeds: Sequence[Feed], results: Sequence[Results]) -> Flaws:
        """What keeps each output that should follow the inputs from being evidence."""
        if self.detector:
            flaw = self.detector.flaw_of(results, self.tolerance)
            return dict.fromkeys(self.names, flaw) if flaw else {}
        if all(name in self.constants for name in self.names):
            return dict.fromkeys(self.names, Flaw.FLAT)
        flaws = {}
        for at, name in enumerate(self.names):
            if name in self.constants:
                continue
            flaw = _flaw_over(feeds, [run[at] for run in results], self.tolerance)
            if flaw:
                flaws[name] = flaw
        return flaws

    def rule(self, got: Sequence[Results], expected: Sequence[Results], flaws: Flaws) -> list[Ruling]:
        """`flaws` are those of either side: where the two agree, both have them."""
        if self.detector:
            return [self._on_detections(self.detector, got, expected, flaws)]
        rulings = []
        for at, name in enumerate(self.names):
            found = difference_over(name, [run[at] for run in got], [run[at] for run in expected], self.tolerance)
            flaw = Flaw.FLAT if name in self.constants else flaws.get(name)
            if not found.passes:
                rulings.append(Ruling("differ", found))
            elif flaw:
                rulings.append(Ruling("inconclusive", found, doubt=flaw.doubt))
            else:
                rulings.append(Ruling("agree", found))
        return rulings

    def differ(self, got: Sequence[Results], expected: Sequence[Results]) -> bool:
        return any(ruling.outcome == "differ" for ruling in self.rule(got, expected, {}))

    def differ_grossly(self, got: Sequence[Results], expected: Sequence[Results], samples: Samples) -> bool:
        """For a range of inputs that the models may not be made for."""
        if self.detector:
            is_gross = detections_part(self.detector, got, expected, samples, self.tolerance)
        else:
            is_gross = outputs_part(got, expected, self.tolerance)
        return is_gross and self.differ(got, expected)

    def _on_detections(
        self, detector: Detector, got: Sequence[Results], expected: Sequence[Results], flaws: Flaws
    ) -> Ruling:
        name, tolerance = self.names[0], self.tolerance
        mine, theirs = (list(map(detector.read, side)) for side in (got, expected))
        if not all(np.isfinite(item).all() for items in (*mine, *theirs) for item in items):
            return Ruling("differ", Difference(name, 0, tolerance, Flaw.NOT_FINITE.value))
        if list(map(len, mine)) != list(map(len, theirs)):
            return Ruling("differ", Difference(name, 0, tolerance, "has detections for another number of items"))
        tally = detector.tally(got, expected, tolerance)
        if not tally.passes:
            passes = [detector.tally([a], [b], tolerance).passes for a, b in zip(got, expected, strict=True)]
            return Ruling("differ", Difference(name, tally.error, tolerance, run=int(np.argmin(passes))), tally)
        doubt = ""
        if tally.excused and not tally.matched:
            doubt = detector.why_none_is_common(tally)
        elif flaws:
            doubt = next(iter(flaws.values())).doubt
        elif not tally.matched:
            doubt = Flaw.NO_DETECTIONS.doubt
        return Ruling("inconclusive" if doubt else "agree", Difference(name, tally.error, tolerance), tally, doubt)


def outcome_of(outcomes: Iterable[Outcome]) -> Outcome:
    """Of a model, from those of its outputs: none may differ, and one must be evidence."""
    found = set(outcomes)
    if "differ" in found:
        return "differ"
    return "agree" if "agree" in found else "inconclusive"


def worst(rulings: Sequence[Ruling]) -> Ruling:
    return max(rulings, key=lambda ruling: ruling.difference.badness)


def items_apart(feeds: Sequence[Feed], runs: Sequence[Array]) -> list[Array]:
    """One output for each input. The items of a batch count too, unless the runs show that its size is fixed."""
    counts = list(map(items_in, feeds))
    if len(counts) > 1 and len(set(counts)) == 1:
        return list(runs)
    items: list[Array] = []
    for run, count in zip(runs, counts, strict=True):
        items += np.split(run, count) if count > 1 and run.shape[:1] == (count,) else [run]
    return items


def _flaw_over(feeds: Sequence[Feed], runs: Sequence[Array], tolerance: float) -> Flaw | None:
    items = items_apart(feeds, runs)
    flaw = flaw_of(items, tolerance)
    if flaw is Flaw.NOT_FINITE:
        return flaw
    fed = [tuple(array.shape for array in feed.values()) for feed in feeds]
    if len({(shapes, run.shape) for shapes, run in zip(fed, runs, strict=True)}) > len(set(fed)):
        return None  # its size follows the input's values
    if len(items) == 1 and flaw is not Flaw.EMPTY:
        return Flaw.ONE_INPUT
    return flaw
