"""Run the sides, judge each against the first, and follow up what differs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from uffmig.comparison.bisection import Bisection, Probed
from uffmig.comparison.detections import drawings_of
from uffmig.comparison.images import Pictures
from uffmig.comparison.judge import Judge, Run
from uffmig.comparison.other_ranges import (
    InRange,
    in_common,
    ranges_remark,
    run_at_once,
    run_others,
    suits_other_ranges,
)
from uffmig.comparison.results import Agreement, ComparedModel, Comparison, Outcome, OutputAgreement
from uffmig.comparison.sides import Side, items_in, items_of
from uffmig.comparison.speed import time_sides, timing_notes
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing, Speed, Trace
from uffmig.core.progress import Progress
from uffmig.core.tensors import Feed
from uffmig.core.tolerances import TOLERANCES, coarsest
from uffmig.runtimes.base import RunError
from uffmig.runtimes.samples import Samples


@dataclass
class SideBySide:
    sides: Sequence[Side]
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
        verdict, summary = _verdict(self.sides[0].label, agreements)
        return Comparison(
            verdict=verdict,
            summary=summary,
            compared_on=f"{samples.description}{ranges_remark(min(map(len, elsewhere)))}",
            models=tuple(map(_described, self.sides)),
            agreements=tuple(agreements),
            speeds=tuple(speeds),
            drawings=tuple(self._drawings(runs[0], runs[1:])),
            wirings=tuple({wiring.node: wiring for side in self.sides for wiring in side.wirings}.values()),
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _run_all(self, samples: Samples) -> tuple[list[Run], list[list[InRange]]]:
        """TensorFlow comes last, and only gets ranges that another side took: nothing ends its endless loops."""
        others = samples.in_other_ranges() if suits_other_ranges(min(map(self._loosest, self.sides[1:]))) else []
        runs, elsewhere = {}, dict[int, list[InRange]]()
        for at, side in sorted(enumerate(self.sides), key=lambda pair: pair[1].runtime_name == "TensorFlow"):
            self.progress(f"Running {side.label}")
            if side.runtime_name == "TensorFlow":
                spans = {each.samples.span for taken in elsewhere.values() for each in taken}
                safe = [each for each in others if each.span in spans or not elsewhere]
                results, elsewhere[at] = run_at_once(side.run, samples.feeds, safe)
            else:
                results, elsewhere[at] = side.run(samples.feeds), run_others(side.run, others)
            runs[at] = Run(side, samples.feeds, results)
        return [runs[at] for at in sorted(runs)], [elsewhere[at] for at in sorted(runs)]

    def _agreements(self, runs: Sequence[Run], elsewhere: Sequence[Sequence[InRange]]) -> list[Agreement]:
        reference, *others = runs
        detector = next((side.detector for side in self.sides if side.detector), None)
        judges = [Judge(reference, run, self._tolerance(reference.side, run.side)[0], detector) for run in others]
        judged = [
            self._judged(judge, in_common(taken, elsewhere[0]))
            for judge, taken in zip(judges, elsewhere[1:], strict=True)
        ]
        # A model that agrees with a recording or an engine can stand in for it, with the layers that those lack.
        vouched = [reference, *(judge.subject for judge, outputs in judged if _outcome(outputs) == "agree")]
        witness = next((run.side for run in vouched if run.side.layers), None)
        return [self._agreement(judge, outputs, witness) for judge, outputs in judged]

    def _judged(
        self, judge: Judge, elsewhere: Sequence[tuple[InRange, InRange]]
    ) -> tuple[Judge, list[OutputAgreement]]:
        """Two that agree here and part in another range are judged there."""
        outputs, reference, subject = judge.outputs(), judge.reference.side, judge.subject.side
        if _outcome(outputs) == "differ" or not suits_other_ranges(self._loosest(subject)):
            return judge, outputs
        for mine, theirs in elsewhere:
            feeds = mine.samples.feeds
            runs = Run(reference, feeds, theirs.results), Run(subject, feeds, mine.results)
            there = Judge(*runs, judge.tolerance, judge.detector)
            if there.parts(mine.samples, self._loosest(subject)) and _outcome(found := there.outputs()) == "differ":
                there.notes.append(Finding(message=f"{mine.parting('--range')}.", nodes=(subject.label,)))
                where = f"on {mine.samples.description}"
                return there, [replace(each, detail=", ".join(filter(None, [each.detail, where]))) for each in found]
        return judge, outputs

    def _loosest(self, subject: Side) -> float:
        """For the other ranges, where --tolerance does not make rounding any smaller."""
        return max(self.tolerance or 0, TOLERANCES[coarsest(self.sides[0].precision, subject.precision)])

    def _tolerance(self, *sides: Side) -> tuple[float, str]:
        precision = coarsest(*(side.precision for side in sides))
        return (TOLERANCES[precision], precision) if self.tolerance is None else (self.tolerance, "--tolerance")

    def _agreement(self, judge: Judge, outputs: Sequence[OutputAgreement], witness: Side | None) -> Agreement:
        subject, differing = judge.subject.side, [output for output in outputs if output.verdict == "differ"]
        self._notes += judge.notes
        if differing:
            self.progress(f"Looking for where {subject.label} goes wrong")
        failing = [output.paired_with for output in differing if output.paired_with]
        wants_trace = witness is not subject and (failing or self.surveys)
        return Agreement(
            label=subject.label,
            verdict=_outcome(outputs),
            tolerance=judge.tolerance,
            tolerance_from=self._tolerance(judge.reference.side, subject)[1],
            outputs=tuple(outputs),
            hints=tuple(judge.hints(differing)) if failing else (),
            trace=self._trace(judge, failing, witness) if wants_trace else None,
        )

    def _trace(self, judge: Judge, failing: Sequence[str], witness: Side | None) -> Trace | None:
        subject, feed = judge.subject.side, judge.subject.feeds[judge.worst_run]
        if not (witness and witness.layers and subject.layers):
            why = "an engine or a recording has no inner tensors. Add the model that it was made from."
            return self._no_trace(subject, why if failing else None)
        if (count := items_in(feed)) and (size := min(s.batch_near(count) for s in (witness, subject))) != count:
            feed = items_of(feed, judge.worst_item, size)
        tolerance = max(judge.tolerance, self._tolerance(witness, subject)[0])
        theirs = Probed(witness.label, witness.layers, witness.own(feed))
        mine = Probed(subject.label, subject.layers, subject.own(feed))
        try:
            trace = Bisection(theirs, mine, tolerance, self.progress).trace(failing, self.surveys)
        except (InputError, RunError) as error:
            return self._no_trace(subject, str(error))
        why = f"it shares no tensor's name and shape with {witness.label}."
        return trace if trace.layers else self._no_trace(subject, why)

    def _no_trace(self, side: Side, why: str | None) -> Trace | None:
        if why:
            self._notes.append(Finding(message=f"Its layers were not compared: {why}", nodes=(side.label,)))
        return None

    def _speeds(self, feed: Feed, batch: int) -> list[Speed]:
        try:
            timed = time_sides(self.sides, feed, batch, self.progress)
        except RunError as error:
            self._notes.append(Finding(message=f"Nothing was timed: {error}"))
            return []
        self._notes += timing_notes(self.sides)
        return [speed for speed, _ in timed]

    def _drawings(self, reference: Run, others: Sequence[Run]) -> Iterator[Drawing]:
        if self.pictures and (expected := reference.detections()):
            for run in others:
                if (got := run.detections()) and len(got[0]) == len(expected[0]) == 2:
                    yield from drawings_of(self.pictures, reference.side.label, expected, run.side.label, got)


def _described(side: Side) -> ComparedModel:
    return ComparedModel(
        label=side.label,
        path=side.path,
        model_format=side.format,
        runtime=side.runtime_name,
        precision=side.precision,
        inputs=side.inputs,
        outputs=tuple(entry for entry in side.outputs if side.compares(entry.name)),
    )


def _outcome(outputs: Sequence[OutputAgreement]) -> Outcome:
    verdicts = {output.verdict for output in outputs}
    return "differ" if "differ" in verdicts else "agree" if "agree" in verdicts else "inconclusive"


def _verdict(reference: str, agreements: Sequence[Agreement]) -> tuple[Outcome, str]:
    sentences = []
    for each in agreements:
        differing, idle = ([o.name for o in each.outputs if o.verdict == kind] for kind in ("differ", "inconclusive"))
        if differing:
            first = f", from the layer {each.trace.first.name} on" if each.trace and each.trace.first else ""
            sentences.append(f"{each.label} differs from {reference} in {', '.join(differing)}{first}.")
        elif each.verdict == "inconclusive":
            sentences.append(f"These inputs cannot tell whether {each.label} agrees with {reference}.")
        else:
            doubt = f", though that proves nothing for {', '.join(idle)}" if idle else ""
            sentences.append(
                f"{each.label} agrees with {reference} to {each.tolerance:g} ({each.tolerance_from}){doubt}."
            )
    verdicts = {each.verdict for each in agreements}
    outcome: Outcome = "differ" if "differ" in verdicts else "inconclusive" if "inconclusive" in verdicts else "agree"
    return outcome, " ".join(sentences)
