"""Run the comparisons that this machine allows, and say what they add up to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from uffmig.comparison.detections import Detector
from uffmig.comparison.differences import Flaw, flaw_of, worst_difference
from uffmig.comparison.inputs import Trial, most_telling
from uffmig.comparison.other_ranges import (
    InRange,
    detections_part,
    in_common,
    outputs_part,
    ranges_remark,
    run_at_once,
    run_others,
    suits_other_ranges,
)
from uffmig.core.errors import MissingComponentError
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Check, Engine, Status, Verdict
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import RunError, Runtime
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.samples import Samples
from uffmig.runtimes.trt.installs import TensorRT

FIXED_UFF = "Fixed UFF"
FIXED_UFF_WRITTEN, FIXED_UFF_ENGINE = f"{FIXED_UFF} is written", f"{FIXED_UFF}'s engine"
_RESPONDS = "Outputs depend on the input"
_MATCHES = " matches "


@dataclass
class Verifier:
    """`start` settles the inputs and the reference. Every later comparison uses the same ones."""

    inputs: Sequence[Binding]
    output_names: Sequence[str]
    constant_outputs: set[str]  # such as anchors: compared, but not expected to move
    tolerance: float
    progress: Progress
    detector: Detector | None = None
    reference: str = "TensorFlow"  # what the model should be compared with
    adapt: Callable[[Runtime], Runtime] = lambda runtime: (
        runtime
    )  # makes the written model answer as the reference does
    _trial: Trial | None = None
    _reference_name: str = ""  # what it is compared with, once something has run
    _expected: list[Results] = field(default_factory=list)
    _elsewhere: list[InRange] = field(default_factory=list)  # what is expected in the other ranges
    _ranges_tried: bool = False  # on the ONNX model, which its engine then need not repeat

    def start(self, candidates: Sequence[Samples], onnx: Runtime | str, reference: Runtime | str) -> list[Check]:
        """A runtime that cannot be had is given as the reason why."""
        name = f"ONNX Runtime{_MATCHES}{self.reference}"
        onnx = onnx if isinstance(onnx, str) else self.adapt(onnx)
        first = reference if isinstance(onnx, str) else onnx
        if isinstance(first, str):
            return [_not_run(_RESPONDS, first), _not_run(name, str(onnx))]
        self.progress(f"Running {first.name}")
        try:
            trial = most_telling(candidates, lambda samples: self._attempt(first, samples))
        except (MissingComponentError, RunError) as error:
            status: Status = "failed" if first is onnx else "not run"
            return [
                Check(name=_RESPONDS, status=status, detail=str(error)),
                _not_run(name, f"{first.name} did not run"),
            ]
        self._trial, self._reference_name, self._expected = trial, first.name, trial.results
        others = trial.samples.in_other_ranges() if suits_other_ranges(self.tolerance) else []
        if isinstance(onnx, str) and others:
            self._elsewhere = run_at_once(first.run, trial.samples.feeds[:1], others)[1]
        if isinstance(onnx, str) or isinstance(reference, str):
            return [self._response(trial), _not_run(name, onnx if isinstance(onnx, str) else str(reference))]
        self.progress(f"Running {reference.name}")
        mine = run_others(onnx.run, others)
        try:
            self._expected, self._elsewhere = run_at_once(reference.run, trial.samples.feeds, [m.samples for m in mine])
        except MissingComponentError as error:
            return [self._response(trial), _not_run(name, f"{error}. Or give its recorded outputs with --reference")]
        except RunError as error:
            return [self._response(trial), _not_run(name, str(error))]
        self._reference_name, self._ranges_tried = reference.name, True
        match = self._compare(name, trial, trial.results, range(len(trial.results)))
        return [self._response(trial), self._in_other_ranges(match, mine)]

    def check(
        self,
        subject: str,
        runtime: Runtime | str,
        max_batch: int | None = None,
        where: str = "",
        *,
        ranges: bool = True,
    ) -> Check:
        name = f"{subject}{_MATCHES}{self.compared_with}"
        if isinstance(runtime, str) or self._trial is None:
            return _not_run(name, runtime if isinstance(runtime, str) else "there is no reference to compare with")
        feeds = self._trial.samples.feeds
        runs = [at for at, feed in enumerate(feeds) if max_batch is None or self._batch(feed) <= max_batch]
        if not runs:
            return _not_run(name, f"every input has more than {max_batch} items. Raise --max-batch")
        self.progress(f"Running {runtime.name}")
        try:
            match = self._compare(name, self._trial, runtime.run([feeds[at] for at in runs]), runs, where)
        except RunError as error:
            return Check(name=name, status="failed", detail=str(error))
        others = [each.samples for each in self._elsewhere if ranges]
        return self._in_other_ranges(match, run_others(runtime.run, others))

    def check_engine(self, engine: Engine, trt: TensorRT) -> Check:
        subject = "Engine"
        try:
            runtime = EngineRuntime(engine.path, [output.name for output in engine.outputs], trt)
        except MissingComponentError as error:
            return self.check(subject, str(error))
        where = f", {runtime.name}, TF32 off"
        return self.check(subject, self.adapt(runtime), engine.max_batch, where, ranges=not self._ranges_tried)

    @property
    def samples(self) -> Samples | None:
        return self._trial.samples if self._trial else None

    @property
    def compared_with(self) -> str:
        return self._reference_name or self.reference

    @property
    def expected(self) -> list[Results]:
        return self._expected

    @property
    def results(self) -> list[Results]:
        """Of the converted model on the chosen samples, or of the reference if that alone could run."""
        return self._trial.results if self._trial else []

    def _attempt(self, runtime: Runtime, samples: Samples) -> Trial:
        results = runtime.run(samples.feeds)
        if self.detector:
            flaw = self.detector.flaw_of(results, self.tolerance)
            return Trial(samples, results, {self.output_names[0]: flaw} if flaw else {})
        exempt = self.constant_outputs if len(self.constant_outputs) < len(self.output_names) else set()
        flaws = {}
        for name, runs in zip(self.output_names, zip(*results, strict=True), strict=True):
            if name not in exempt and (flaw := flaw_of(runs, self.tolerance)):
                flaws[name] = Flaw.FLAT if name in self.constant_outputs else flaw
        return Trial(samples, results, flaws)

    def _response(self, trial: Trial) -> Check:
        if not trial.flaws:
            return Check(name=_RESPONDS, status="passed", detail=f"on {trial.samples.description}")
        status: Status = "failed" if any(flaw.is_failure for flaw in trial.flaws.values()) else "not run"
        found = "; ".join(f"{name} {flaw.value}" for name, flaw in trial.flaws.items())
        detail = (
            f"{found}, on {trial.samples.description}. Try real data with {'--images' if self.detector else '--inputs'}"
        )
        return Check(name=_RESPONDS, status=status, detail=detail)

    def _compare(self, name: str, trial: Trial, got: list[Results], runs: Sequence[int], where: str = "") -> Check:
        sizes = sorted({self._batch(trial.samples.feeds[at]) for at in runs} - {0})
        batches = f", at batch {' and '.join(map(str, sizes))}" if sizes else ""
        match = self._judged(name, got, [self._expected[at] for at in runs], f"{batches}{where}")
        is_idle = not self.detector and trial.flaws.keys() | self.constant_outputs >= set(self.output_names)
        if match.status == "passed" and is_idle:
            return _not_run(name, "the outputs agree, but on these inputs that proves nothing")
        return match

    def _judged(self, name: str, got: list[Results], expected: list[Results], where: str) -> Check:
        if self.detector:
            tally = self.detector.tally(got, expected, self.tolerance)
            if tally.passes and not tally.matched and tally.excused:
                return _not_run(name, self.detector.why_none_is_common(tally))
            if tally.passes and not tally.matched:
                return _not_run(name, "there are no detections to compare, which proves nothing. Try --images")
            status: Status = "passed" if tally.passes else "failed"
            return Check(name=name, status=status, detail=f"{tally}{where}", error=tally.error)
        worst = worst_difference(self.output_names, got, expected, self.tolerance)
        if worst.fault:
            return Check(name=name, status="failed", detail=f"{worst.output} {worst.fault}")
        figures = f"{worst.error:.1e} in {worst.place} (allowed {worst.allowed:.0e}){where}"
        if not worst.passes:
            return Check(name=name, status="failed", detail=f"off by {figures}", error=worst.error)
        return Check(name=name, status="passed", detail=f"largest error {figures}", error=worst.error)

    def _in_other_ranges(self, match: Check, got: Sequence[InRange]) -> Check:
        if match.status == "failed":
            return match
        pairs = in_common(got, self._elsewhere)
        for mine, theirs in pairs:
            if self.detector:
                parts = detections_part(self.detector, mine.results, theirs.results, mine.samples, self.tolerance)
            else:
                parts = outputs_part(mine.results, theirs.results, self.tolerance)
            if not parts:
                continue
            found = self._judged(match.name, mine.results, theirs.results, "")
            if found.status == "failed":
                return replace(found, detail=f"{found.detail}. {mine.parting('--inputs')}")
        remark = ranges_remark(len(pairs)) if match.status == "passed" else ""
        return replace(match, detail=f"{match.detail}{remark}")

    def _batch(self, feed: Feed) -> int:
        """0 if the batch is not free."""
        return max((len(feed[e.name]) for e in self.inputs if e.shape and isinstance(e.shape[0], str)), default=0)


def _not_run(name: str, why: str) -> Check:
    return Check(name=name, status="not run", detail=why)


def verdict_of(checks: Sequence[Check], reference: str = "TensorFlow") -> tuple[Verdict, str]:
    """The verdict, and what it rests on."""
    failed, passed, skipped = (
        [check.name for check in checks if check.status == status] for status in ("failed", "passed", "not run")
    )
    if failed:
        return "failed", f"Do not deploy this model yet. What failed: {'; '.join(failed)}."
    if not skipped:
        return "verified", f"Every model and engine written matches {reference}."
    if all(name.startswith(FIXED_UFF_ENGINE) for name in skipped):
        return "partly verified", (
            f"The ONNX model and its engine are verified: they match {reference}. The fixed UFF was checked against "
            "uffmig's model of the old parser, and no engine from the real parser was compared."
        )
    # Two of our own conversions on one runtime are no evidence for either.
    if compared := [name for name in passed if _MATCHES in name and name != f"{FIXED_UFF}{_MATCHES}ONNX Runtime"]:
        return "partly verified", f"{'; '.join(compared)}. Not run: {'; '.join(skipped)}."
    return "not verified", "The model converts, but no numbers could be compared here."
