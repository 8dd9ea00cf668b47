"""One candidate's results beside the reference's: paired for the judge, measured, and searched for the usual slips."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uffmig.comparison.candidate import Run, bindings_for
from uffmig.comparison.detections import Detector
from uffmig.comparison.differences import without_masks
from uffmig.comparison.hints import other_feeds, output_hint
from uffmig.comparison.judge import Flaws, Judge, Ruling, outcome_of, worst
from uffmig.comparison.pairing import arranged, common_name, pair
from uffmig.comparison.results import Outcome, OutputAgreement
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.tensors import Array, Results, without_ones

_MOST_HINTS = 8  # each tries every other output
_TOP = 5
_NO_COUNTERPART = "has no counterpart. To compare fewer outputs, name them with -O"


class Matchup:
    """`got` and `expected` are in the form that `judge` takes, under the reference's names."""

    def __init__(self, reference: Run, subject: Run, tolerance: float, detector: Detector | None) -> None:
        self.reference, self.subject, self._detector = reference, subject, detector
        self.notes: list[Finding] = []
        self.got: list[Results]
        self.expected: list[Results]
        mine, theirs = subject.detector, reference.detector
        if mine and theirs and mine.is_batched_nms == theirs.is_batched_nms:
            self._partners = {reference.names[0]: subject.names[0]}
            self.got, self.expected = subject.detections, reference.detections
            self.judge = Judge(list(self._partners), tolerance, detector or mine)
            return
        wanted, offered = (bindings_for(run.named(0)) for run in (reference, subject))
        places = zip(reference.names, pair(wanted, offered), strict=True)
        self._partners = {name: subject.names[place] for name, place in places if place is not None}
        row_counts = self._row_counts()
        fitted = [self._fitted(name, other, row_counts) for name, other in self._partners.items()]
        paired = [reference.of(name) for name in self._partners]
        self.got = [[arrays[run] for arrays in fitted] for run in range(len(subject.results))]
        self.expected = [[arrays[run] for arrays in paired] for run in range(len(reference.results))]
        known = reference.candidate.constant_outputs | subject.candidate.constant_outputs
        constants = {name for name, other in self._partners.items() if name in known or other in known}
        self.judge = Judge(list(self._partners), tolerance, None, constants)

    @functools.cached_property
    def outputs(self) -> list[OutputAgreement]:
        """One for each output of the reference, or one for its detections."""
        judged = {ruling.difference.output: self._measured(at, ruling) for at, ruling in enumerate(self._rulings)}
        return [
            judged.get(name) or OutputAgreement(name=name, paired_with=None, verdict="differ", detail=_NO_COUNTERPART)
            for name in self._compared
        ]

    @property
    def outcome(self) -> Outcome:
        return outcome_of(output.verdict for output in self.outputs)

    @property
    def failing(self) -> dict[str, str]:
        """The subject's outputs that differ, each with the reference's name for it."""
        return {each.paired_with: each.name for each in self.outputs if each.paired_with and each.verdict == "differ"}

    @functools.cached_property
    def worst_place(self) -> tuple[int, int]:
        """The run that is furthest off, and the item of its batch."""
        if not self.failing:
            return 0, 0
        found = worst(self._rulings).difference
        if self.judge.detector:
            return found.run, 0
        at = self.judge.names.index(found.output)
        return found.run, _worst_item(self.got[found.run][at], self.expected[found.run][at])

    def hints(self) -> list[str]:
        run, _ = self.worst_place
        got, expected = self.subject.named(run), self.reference.named(run)
        failing = list(self.failing.items())[:_MOST_HINTS]
        found = [output_hint(other, got, expected[name], self.judge.tolerance) for other, name in failing]
        return [hint for hint in found if hint] or self._input_hints(run)

    @property
    def _compared(self) -> Sequence[str]:
        return self.judge.names if self.judge.detector else self.reference.names

    @functools.cached_property
    def _rulings(self) -> list[Ruling]:
        return self.judge.rule(self.got, self.expected, self._flaws())

    def _flaws(self) -> Flaws:
        """One that can be run again tells more than a recording."""
        if self.subject.candidate.recording:
            return self.reference.flaws(self.judge.tolerance)
        flaws = self.subject.flaws(self.judge.tolerance)
        return {name: flaws[other] for name, other in self._partners.items() if other in flaws}

    def _row_counts(self) -> list[str]:
        """The outputs that `fix` adds when it gives NonMaxSuppression a fixed number of rows."""
        paired, counts = set(self._partners.values()), []
        for name, array in self.subject.named(0).items():
            if name not in paired:
                self._note(name, f"{self.reference.candidate.label} has no such output, so it is not compared.")
                if name.endswith("_count") and array.shape == (1,) and array.dtype == np.int32:
                    counts.append(name)
        return counts

    def _fitted(self, name: str, other: str, row_counts: Sequence[str]) -> list[Array]:
        """The subject's output `other` in the form of the reference's `name`."""
        if common_name(other) != common_name(name):
            self._note(other, f"Paired with {name} by its shape and place.")
        got, expected = self.subject.of(other), self.reference.of(name)
        for count in row_counts:
            cut = list(map(_true_rows, got, self.subject.of(count), expected))
            if any(rows is not padded for rows, padded in zip(cut, got, strict=True)):
                self._note(other, f"Only its first `{count}` rows are compared.")
            got = cut
        for run, (mine, theirs) in enumerate(zip(got, expected, strict=True)):
            fitted = arranged(mine, theirs.shape)
            if fitted is None:
                continue
            got[run] = fitted
            if run == 0 and without_ones(mine.shape) != without_ones(theirs.shape):
                self._note(other, f"Its layout differs: {list(mine.shape)} is compared as {list(theirs.shape)}.")
        return got

    def _note(self, output: str, message: str) -> None:
        self.notes.append(Finding(message=message, nodes=(f"{output} of {self.subject.candidate.label}",)))

    def _measured(self, at: int, ruling: Ruling) -> OutputAgreement:
        found = ruling.difference
        result = OutputAgreement(name=found.output, paired_with=self._partners[found.output], verdict=ruling.outcome)
        if found.fault:
            return replace(result, detail=found.fault)
        detail = ""
        if ruling.tally:
            detail = str(ruling.tally)
        elif self.expected[0][at].dtype.kind != "f":
            detail = "as a share of the integers"
        else:
            result = _with_figures(result, [run[at] for run in self.got], [run[at] for run in self.expected])
            if found.channel:
                detail = f"in {found.place}, on that channel's own scale"
        return replace(result, error=found.error, allowed=found.allowed, detail=ruling.doubt or detail)

    def _input_hints(self, run: int) -> list[str]:
        """Try other inputs on one of the two that can be run."""
        tried, fixed = self.subject, self.reference
        if tried.candidate.recording:
            tried, fixed = fixed, tried
        variants = dict(other_feeds(tried.candidate.own(tried.feeds[run])))
        if tried.candidate.recording or not variants:
            return []
        try:
            results = tried.candidate.run(list(variants.values()))
        except InputError:
            return []
        for how, result in zip(variants, results, strict=True):
            runs = [Run(fixed.candidate, [], [fixed.results[run]]), Run(tried.candidate, [], [result])]
            if tried is self.reference:
                runs.reverse()
            if Matchup(runs[0], runs[1], self.judge.tolerance, self._detector)._is_cured():
                return [f"{tried.candidate.label} would agree {how}."]
        return []

    def _is_cured(self) -> bool:
        """One run shows no response, so none is asked for."""
        outcomes = [ruling.outcome for ruling in self.judge.rule(self.got, self.expected, {})]
        return len(outcomes) == len(self._compared) and outcome_of(outcomes) == "agree"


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


def _with_figures(result: OutputAgreement, got: Sequence[Array], expected: Sequence[Array]) -> OutputAgreement:
    """Those that are shown, and not judged."""
    got = [mine.reshape(theirs.shape).astype(np.float64) for mine, theirs in zip(got, expected, strict=True)]
    expected = [theirs.astype(np.float64) for theirs in expected]
    gaps, cosines = [], []
    for mine, theirs in zip(*without_masks(got, expected), strict=True):
        gaps.append(float(np.abs(mine - theirs).max(initial=0)))
        size = np.linalg.norm(mine) * np.linalg.norm(theirs)
        if size:
            cosines.append(float(np.vdot(mine, theirs) / size))
    result = replace(result, absolute=max(gaps), cosine=min(cosines, default=None))
    item, *others = {tuple(without_ones(theirs.shape[1:])) for theirs in expected}
    if others or len(item) != 1 or not all(theirs.size for theirs in expected):
        return result
    k = min(_TOP, int(item[0]) // 2)  # each item is one vector of scores
    mine, theirs = _best_classes(got, k), _best_classes(expected, k)
    shared = (mine[:, :, None] == theirs[:, None]).any(2)
    return replace(result, top_1=float(np.mean(mine[:, 0] == theirs[:, 0])), top_k=float(shared.mean()), k=k)


def _best_classes(runs: Sequence[Array], count: int) -> Array:
    scores = np.concatenate([run.reshape(len(run), -1) for run in runs])
    return np.argsort(-scores, 1, kind="stable")[:, :count]
