"""Run the candidates, judge each against the first, and follow up what differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from uffmig.comparison.bisection import Bisection, Probed
from uffmig.comparison.candidate import Candidate, Run
from uffmig.comparison.detections import drawings_of
from uffmig.comparison.images import Pictures
from uffmig.comparison.inputs import Trial, in_common, run_at_once, run_others
from uffmig.comparison.matchup import Matchup
from uffmig.comparison.other_ranges import parting, ranges_remark, suits_other_ranges
from uffmig.comparison.results import Agreement, ComparedModel, Comparison, Outcome
from uffmig.comparison.speed import time_candidates, timing_notes
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing, Speed, Trace
from uffmig.core.progress import Progress
from uffmig.core.tensors import Feed
from uffmig.core.tolerances import TOLERANCES, coarsest
from uffmig.runtimes.base import RunError
from uffmig.runtimes.refitted import items_in, items_of
from uffmig.runtimes.samples import Samples

_WORST_FIRST: tuple[Outcome, ...] = ("differ", "inconclusive", "agree")


@dataclass
class SideBySide:
    sides: Sequence[Candidate]
    tolerance: float | None
    progress: Progress
    surveys: bool = False  # layers all over a model, and not only on the way to a fault
    pictures: Pictures | None = None
    _notes: list[Finding] = field(default_factory=list)

    def run(self, samples: Samples, timed_batch: int | None = None) -> Comparison:
        constant = set().union(*(side.constant_outputs for side in self.sides))  # an engine does not know its own
        for side in self.sides:
            side.constant_outputs = constant
            self._notes += [*side.notes, *side.input_notes(samples.feeds[0])]
        runs, elsewhere = self._run_all(samples)
        agreements = self._agreements(runs, elsewhere)
        speeds = self._speeds(samples.feeds[0], timed_batch) if timed_batch else []
        return Comparison(
            verdict=min((each.verdict for each in agreements), key=_WORST_FIRST.index),
            summary=" ".join(_sentence(self.sides[0].label, each) for each in agreements),
            compared_on=f"{samples.description}{ranges_remark(min(map(len, elsewhere)))}",
            models=tuple(map(_described, self.sides)),
            agreements=tuple(agreements),
            speeds=tuple(speeds),
            drawings=tuple(self._drawings(runs[0], runs[1:])),
            wirings=tuple({wiring.node: wiring for side in self.sides for wiring in side.wirings}.values()),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _run_all(self, samples: Samples) -> tuple[list[Run], list[list[Trial]]]:
        """TensorFlow comes last, and only gets ranges that another side took: nothing ends its endless loops."""
        others = samples.in_other_ranges() if suits_other_ranges(min(map(self._loosest, self.sides[1:]))) else []
        runs, elsewhere = {}, dict[int, list[Trial]]()
        for at, side in sorted(enumerate(self.sides), key=lambda pair: pair[1].is_tensorflow):
            self.progress(f"Running {side.label}")
            if side.is_tensorflow:
                spans = {each.samples.span for taken in elsewhere.values() for each in taken}
                safe = [each for each in others if each.span in spans or not elsewhere]
                results, elsewhere[at] = run_at_once(side.run, samples.feeds, safe)
            else:
                results, elsewhere[at] = side.run(samples.feeds), run_others(side.run, others)
            runs[at] = Run(side, samples.feeds, results)
        return [runs[at] for at in sorted(runs)], [elsewhere[at] for at in sorted(runs)]

    def _agreements(self, runs: Sequence[Run], elsewhere: Sequence[Sequence[Trial]]) -> list[Agreement]:
        reference, *others = runs
        matchups = [
            self._deciding(self._matchup(reference, run), in_common(taken, elsewhere[0]))
            for run, taken in zip(others, elsewhere[1:], strict=True)
        ]
        # A model that agrees with a recording or an engine can stand in for it, with the layers that those lack.
        vouched = [reference, *(matchup.subject for matchup in matchups if matchup.outcome == "agree")]
        witness = next((run.candidate for run in vouched if run.candidate.layers), None)
        return [self._agreement(matchup, witness) for matchup in matchups]

    def _matchup(self, reference: Run, subject: Run) -> Matchup:
        detector = next((side.detector for side in self.sides if side.detector), None)
        return Matchup(reference, subject, self._tolerance(reference.candidate, subject.candidate), detector)

    def _deciding(self, here: Matchup, elsewhere: Sequence[tuple[Trial, Trial]]) -> Matchup:
        """Two that agree here and part in another range are judged there."""
        reference, subject = here.reference.candidate, here.subject.candidate
        if here.outcome == "differ" or not suits_other_ranges(self._loosest(subject)):
            return here
        for mine, theirs in elsewhere:
            samples = mine.samples
            there = self._matchup(
                Run(reference, samples.feeds, theirs.results), Run(subject, samples.feeds, mine.results)
            )
            judge = replace(there.judge, tolerance=self._loosest(subject))
            if judge.differ_grossly(there.got, there.expected, samples):
                there.notes.append(Finding(message=f"{parting(samples, '--range')}.", nodes=(subject.label,)))
                for at, output in enumerate(there.outputs):
                    detail = ", ".join(filter(None, [output.detail, f"on {samples.description}"]))
                    there.outputs[at] = replace(output, detail=detail)
                return there
        return here

    def _loosest(self, subject: Candidate) -> float:
        """For the other ranges, where --tolerance does not make rounding any smaller."""
        return max(self.tolerance or 0, TOLERANCES[coarsest(self.sides[0].precision, subject.precision)])

    def _tolerance(self, first: Candidate, second: Candidate) -> float:
        return self.tolerance or TOLERANCES[coarsest(first.precision, second.precision)]

    def _agreement(self, matchup: Matchup, witness: Candidate | None) -> Agreement:
        subject = matchup.subject.candidate
        self._notes += matchup.notes
        if matchup.outcome == "differ":
            self.progress(f"Looking for where {subject.label} goes wrong")
        wants_trace = witness is not subject and (matchup.failing or self.surveys)
        return Agreement(
            label=subject.label,
            verdict=matchup.outcome,
            tolerance=matchup.judge.tolerance,
            tolerance_from="--tolerance" if self.tolerance else coarsest(self.sides[0].precision, subject.precision),
            outputs=tuple(matchup.outputs),
            hints=tuple(matchup.hints()) if matchup.failing else (),
            trace=self._trace(matchup, witness) if wants_trace else None,
        )

    def _trace(self, matchup: Matchup, witness: Candidate | None) -> Trace | None:
        subject, (run, item) = matchup.subject.candidate, matchup.worst_place
        if not (witness and witness.layers and subject.layers):
            if matchup.failing:
                why = "an engine or a recording has no inner tensors. Add the model that it was made from."
                self._note_untraced(subject, why)
            return None
        feed = matchup.subject.feeds[run]
        count = items_in(feed)
        size = min(witness.batch_near(count), subject.batch_near(count))
        if count not in (0, size):
            feed = items_of(feed, item, size)
        tolerance = max(matchup.judge.tolerance, self._tolerance(witness, subject))
        theirs = Probed(witness.label, witness.layers, witness.own(feed))
        mine = Probed(subject.label, subject.layers, subject.own(feed))
        try:
            trace = Bisection(theirs, mine, tolerance, self.progress).trace(list(matchup.failing), self.surveys)
        except (InputError, RunError) as error:
            self._note_untraced(subject, str(error))
            return None
        if trace.layers:
            return trace
        self._note_untraced(subject, f"it shares no tensor's name and shape with {witness.label}.")
        return None

    def _note_untraced(self, side: Candidate, why: str) -> None:
        self._notes.append(Finding(message=f"Its layers were not compared: {why}", nodes=(side.label,)))

    def _speeds(self, feed: Feed, batch: int) -> list[Speed]:
        try:
            timed = time_candidates(self.sides, feed, batch, self.progress)
        except RunError as error:
            self._notes.append(Finding(message=f"Nothing was timed: {error}"))
            return []
        self._notes += timing_notes(self.sides)
        return [speed for speed, _ in timed]

    def _drawings(self, reference: Run, others: Sequence[Run]) -> Iterator[Drawing]:
        for run in others:
            if self.pictures and all(each.detector and not each.detector.is_batched_nms for each in (reference, run)):
                yield from drawings_of(
                    self.pictures, reference.candidate.label, reference.detections, run.candidate.label, run.detections
                )


def _described(side: Candidate) -> ComparedModel:
    return ComparedModel(
        label=side.label,
        path=side.path,
        model_format=side.format,
        runtime=side.runtime.name,
        precision=side.precision,
        inputs=side.inputs,
        outputs=side.compared_outputs,
    )


def _sentence(reference: str, agreement: Agreement) -> str:
    label, trace = agreement.label, agreement.trace
    if agreement.verdict == "inconclusive":
        return f"These inputs cannot tell whether {label} agrees with {reference}."
    if agreement.verdict == "differ":
        differing = ", ".join(output.name for output in agreement.outputs if output.verdict == "differ")
        first = f", from the layer {trace.first.name} on" if trace and trace.first else ""
        return f"{label} differs from {reference} in {differing}{first}."
    idle = ", ".join(output.name for output in agreement.outputs if output.verdict == "inconclusive")
    doubt = f", though that proves nothing for {idle}" if idle else ""
    return f"{label} agrees with {reference} to {agreement.tolerance:g} ({agreement.tolerance_from}){doubt}."
