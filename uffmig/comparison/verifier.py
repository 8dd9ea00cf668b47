"""The judge's rulings as the checks of `migrate`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from uffmig.comparison.checks import ENGINE, MATCHES, ON_CPU, RESPONDS, failed, not_run, passed
from uffmig.comparison.detections import Detector
from uffmig.comparison.inputs import Trial, in_common, most_telling, run_at_once, run_others
from uffmig.comparison.judge import Flaws, Judge, outcome_of, worst
from uffmig.comparison.other_ranges import parting, ranges_remark, suits_other_ranges
from uffmig.core.errors import MissingComponentError
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Check, Engine
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import Absent, Replay, RunError, Runtime
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.samples import Samples, has_free_batch
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.unpadded import Padded, Unpadded, without_counts


class Verifier:
    """`start` settles the inputs and the reference. Every later comparison uses the same ones."""

    def __init__(
        self,
        inputs: Sequence[Binding],
        output_names: Sequence[str],
        constant_outputs: set[str],
        tolerance: float,
        progress: Progress,
        detector: Detector | None = None,
        padded: Padded | None = None,
    ) -> None:
        self.judge = Judge(without_counts(output_names, padded or {}), tolerance, detector, constant_outputs)
        self.reference = ""  # what the model should be compared with
        self.compared_with = ""  # what it is, since that may not run
        self.samples: Samples | None = None
        self.results: list[Results] = []  # of the converted model, or of the reference if that alone could run
        self.expected: list[Results] = []
        self._inputs, self._output_names, self._padded, self._progress = inputs, output_names, padded, progress
        self._flaws: Flaws = {}
        self._elsewhere: list[Trial] = []  # what is expected in the other ranges
        self._ranges_tried = False  # on the ONNX model, which its engine then need not repeat

    def start(self, alternatives: Sequence[Samples], onnx: Runtime, reference: Runtime) -> list[Check]:
        """Whether the outputs respond, and whether the ONNX model matches. Either runtime may be `Absent`."""
        self.reference = self.compared_with = reference.name
        name = ON_CPU + MATCHES + reference.name
        if isinstance(onnx, Absent) and isinstance(reference, Absent):
            return [not_run(RESPONDS, reference.why), not_run(name, onnx.why)]
        first = reference if isinstance(onnx, Absent) else self._unpadded(onnx)
        try:
            samples = self._choose(alternatives, first)
        except (MissingComponentError, RunError) as error:
            response = not_run(RESPONDS, str(error)) if first is reference else failed(RESPONDS, str(error))
            return [response, not_run(name, f"{first.name} did not run")]
        others = samples.in_other_ranges() if suits_other_ranges(self.judge.tolerance) else []
        if isinstance(onnx, Absent):
            if others:
                self._elsewhere = run_at_once(reference.run, samples.feeds[:1], others)[1]
            match = not_run(name, onnx.why)
        elif isinstance(reference, Absent):
            match = not_run(name, reference.why)
        else:
            match = self._match(name, samples, reference, run_others(first.run, others))
        return [self._response(samples, reference), match]

    def check(
        self, subject: str, runtime: Runtime, max_batch: int | None = None, where: str = "", *, ranges: bool = True
    ) -> Check:
        if self.samples is None:
            return self.skip(subject, "there is no reference to compare with")
        name, feeds = subject + MATCHES + self.compared_with, self.samples.feeds
        runs = [at for at, feed in enumerate(feeds) if max_batch is None or self._batch(feed) <= max_batch]
        if not runs:
            return self.skip(subject, f"every input has more than {max_batch} items. Raise --max-batch")
        self._progress(f"Running {runtime.name}")
        feeds, expected = [feeds[at] for at in runs], [self.expected[at] for at in runs]
        try:
            match = self._worded(name, runtime.run(feeds), expected, f"{self._batches(feeds)}{where}")
        except RunError as error:
            return failed(name, str(error))
        others = [each.samples for each in self._elsewhere if ranges]
        return self._in_other_ranges(match, run_others(runtime.run, others))

    def check_engine(self, engine: Engine, trt: TensorRT) -> Check:
        try:
            runtime = EngineRuntime(engine.path, [output.name for output in engine.outputs], trt)
        except MissingComponentError as error:
            return self.skip(ENGINE, str(error))
        where = f", {runtime.name}, TF32 off"
        return self.check(ENGINE, self._unpadded(runtime), engine.max_batch, where, ranges=not self._ranges_tried)

    def skip(self, subject: str, why: str) -> Check:
        return not_run(subject + MATCHES + self.compared_with, why)

    def _unpadded(self, runtime: Runtime) -> Runtime:
        """The converted model or its engine, answering as the reference does."""
        return Unpadded(runtime, self._output_names, self._padded) if self._padded else runtime

    def _choose(self, alternatives: Sequence[Samples], runtime: Runtime) -> Samples:
        self._progress(f"Running {runtime.name}")
        trial, self._flaws = most_telling(alternatives, runtime.run, self.judge.flaws)
        self.samples, self.compared_with = trial.samples, runtime.name
        self.results = self.expected = trial.results
        return trial.samples

    def _match(self, name: str, samples: Samples, reference: Runtime, elsewhere: Sequence[Trial]) -> Check:
        self._progress(f"Running {reference.name}")
        others = [each.samples for each in elsewhere]
        try:
            self.expected, self._elsewhere = run_at_once(reference.run, samples.feeds, others)
        except MissingComponentError as error:
            return not_run(name, f"{error}. Or give its recorded outputs with --reference")
        except RunError as error:
            return not_run(name, str(error))
        self.compared_with, self._ranges_tried = reference.name, True
        match = self._worded(name, self.results, self.expected, self._batches(samples.feeds))
        return self._in_other_ranges(match, elsewhere)

    def _response(self, samples: Samples, reference: Runtime) -> Check:
        flaws, option = list(self._flaws.items()), "--inputs"
        if not flaws:
            return passed(RESPONDS, f"on {samples.description}")
        if self.judge.detector:
            flaws, option = flaws[:1], "--images"
        if isinstance(reference, Replay):  # which dictates the inputs
            option = "another --reference"
        found = "; ".join(f"{name} {flaw.value}" for name, flaw in flaws)
        detail = f"{found}, on {samples.description}. Try real data with {option}"
        return failed(RESPONDS, detail) if any(flaw.is_failure for _, flaw in flaws) else not_run(RESPONDS, detail)

    def _worded(self, name: str, got: Sequence[Results], expected: Sequence[Results], where: str) -> Check:
        rulings = self.judge.rule(got, expected, self._flaws)
        outcome, ruling = outcome_of(each.outcome for each in rulings), worst(rulings)
        found = ruling.difference
        if outcome == "inconclusive":
            return not_run(name, f"{found.output} {ruling.doubt}")
        if found.fault:
            return failed(name, f"{found.output} {found.fault}")
        check, lead = (passed, "largest error") if outcome == "agree" else (failed, "off by")
        figures = ruling.tally or f"{lead} {found.error:.1e} in {found.place} (allowed {found.allowed:.0e})"
        return check(name, f"{figures}{where}", found.error)

    def _in_other_ranges(self, match: Check, got: Sequence[Trial]) -> Check:
        if match.status == "failed":
            return match
        pairs = in_common(got, self._elsewhere)
        for mine, theirs in pairs:
            if self.judge.differ_grossly(mine.results, theirs.results, mine.samples):
                found = self._worded(match.name, mine.results, theirs.results, "")
                return replace(found, detail=f"{found.detail}. {parting(mine.samples, '--inputs')}")
        if match.status == "passed":
            return replace(match, detail=f"{match.detail}{ranges_remark(len(pairs))}")
        return match

    def _batch(self, feed: Feed) -> int:
        """0 if the batch is not free."""
        return max((len(feed[entry.name]) for entry in self._inputs if has_free_batch(entry)), default=0)

    def _batches(self, feeds: Sequence[Feed]) -> str:
        sizes = sorted(set(map(self._batch, feeds)) - {0})
        return f", at batch {' and '.join(map(str, sizes))}" if sizes else ""
