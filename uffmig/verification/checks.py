"""Run the comparisons that this machine allows, and say what they add up to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from uffmig.errors import MissingComponentError
from uffmig.progress import Progress
from uffmig.results import Check, Conversion, Engine, Status, Verdict
from uffmig.runtimes.base import Feed, Results, RunError, Runtime
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.verification.judging import HALF_TOLERANCE, TOLERANCE, Flaw, flaw_of, worst_difference
from uffmig.verification.samples import Samples

RESPONDS = "Outputs depend on the input"
ONNX_MATCHES = "ONNX Runtime matches TensorFlow"


@dataclass
class _Trial:
    """ONNX Runtime's results on one set of samples."""

    samples: Samples
    results: list[Results]
    flaws: dict[str, Flaw] = field(default_factory=dict)


@dataclass
class Verifier:
    conversion: Conversion
    constant_outputs: set[str]  # such as anchors: compared, but not expected to move
    uses_half: bool
    progress: Progress

    @property
    def _names(self) -> list[str]:
        return [output.name for output in self.conversion.outputs]

    @property
    def _tolerance(self) -> float:
        return HALF_TOLERANCE if self.uses_half else TOLERANCE

    def run(self, candidates: Sequence[Samples], tensorflow: Runtime | None, engine: Engine | None) -> list[Check]:
        self.progress("Running ONNX Runtime")
        try:
            trial = self._best_trial(candidates)
        except RunError as error:
            names = (ONNX_MATCHES, "Engine matches " + (tensorflow or OnnxRuntime).name)
            skipped = [Check(name=name, status="not run", detail="the ONNX model does not run") for name in names]
            return [Check(name=RESPONDS, status="failed", detail=str(error)), *skipped]

        reference_name, expected = OnnxRuntime.name, trial.results
        detail = "no frozen graph to compare with; if you have it, pass --source"
        onnx_check = Check(name=ONNX_MATCHES, status="not run", detail=detail)
        if tensorflow is not None:
            self.progress("Running TensorFlow")
            try:
                reference_name, expected = tensorflow.name, tensorflow.run(trial.samples.feeds)
                onnx_check = self._compare(ONNX_MATCHES, trial, trial.results, expected, trial.samples.feeds)
            except (MissingComponentError, RunError) as error:
                onnx_check = Check(name=ONNX_MATCHES, status="not run", detail=str(error))
        engine_check = self._check_engine(f"Engine matches {reference_name}", engine, trial, expected)
        return [self._response(trial), onnx_check, engine_check]

    def _best_trial(self, candidates: Sequence[Samples]) -> _Trial:
        """A file does not say what range its inputs have. Take the first in which every output tells something."""
        runtime, trials, errors = OnnxRuntime(self.conversion.path), [], []
        for samples in candidates:
            try:
                trial = _Trial(samples, runtime.run(samples.feeds))
            except RunError as error:
                errors.append(error)
                continue
            exempt = self.constant_outputs if len(self.constant_outputs) < len(self._names) else set()
            for name, runs in zip(self._names, zip(*trial.results, strict=True), strict=True):
                if name not in exempt and (flaw := flaw_of(runs, self._tolerance)):
                    trial.flaws[name] = Flaw.FLAT if name in self.constant_outputs else flaw
            if not trial.flaws:
                return trial
            trials.append(trial)
        if not trials:
            raise errors[0]
        # An output that is flat in one range and saturated in another has still not been seen to respond.
        return min(trials, key=lambda trial: (Flaw.NOT_FINITE in trial.flaws.values(), len(trial.flaws)))

    def _response(self, trial: _Trial) -> Check:
        if not trial.flaws:
            return Check(name=RESPONDS, status="passed", detail=f"on {trial.samples.description}")
        status: Status = "failed" if any(flaw.is_failure for flaw in trial.flaws.values()) else "not run"
        found = "; ".join(f"{name} {flaw.value}" for name, flaw in trial.flaws.items())
        detail = f"{found}, on {trial.samples.description}. Try real data with --inputs"
        return Check(name=RESPONDS, status=status, detail=detail)

    def _check_engine(self, name: str, engine: Engine | None, trial: _Trial, expected: list[Results]) -> Check:
        if engine is None:
            return Check(name=name, status="not run", detail="there is no engine")
        fitting = [at for at, feed in enumerate(trial.samples.feeds) if _fits(engine, feed)]
        feeds = [trial.samples.feeds[at] for at in fitting]
        try:
            runtime = EngineRuntime(engine.path, self._names)
            self.progress(f"Running {runtime.name}")
            got = runtime.run(feeds)
        except MissingComponentError as error:
            return Check(name=name, status="not run", detail=str(error))
        except RunError as error:
            return Check(name=name, status="failed", detail=str(error))
        return self._compare(name, trial, got, [expected[at] for at in fitting], feeds, f", {runtime.name}, TF32 off")

    def _compare(
        self, name: str, trial: _Trial, got: list[Results], expected: list[Results], feeds: list[Feed], where: str = ""
    ) -> Check:
        worst = worst_difference(self._names, got, expected, self._tolerance)
        if worst.fault:
            return Check(name=name, status="failed", detail=f"{worst.output} {worst.fault}")
        figures = f"{worst.error:.1e} in {worst.output} (allowed {worst.allowed:.0e}){self._batches(feeds)}{where}"
        if not worst.passes:
            return Check(name=name, status="failed", detail=f"off by {figures}", error=worst.error)
        if trial.flaws.keys() | self.constant_outputs >= set(self._names):
            return Check(
                name=name, status="not run", detail="the outputs agree, but on these inputs that proves nothing"
            )
        return Check(name=name, status="passed", detail=f"largest error {figures}", error=worst.error)

    def _batches(self, feeds: list[Feed]) -> str:
        free = [entry.name for entry in self.conversion.inputs if entry.shape and entry.shape[0] == "batch"]
        sizes = sorted({len(feed[name]) for feed in feeds for name in free})
        return f", at batch {' and '.join(map(str, sizes))}" if sizes else ""


def _fits(engine: Engine, feed: Feed) -> bool:
    free = [entry.name for entry in engine.inputs if entry.shape and entry.shape[0] == "batch"]
    return all(len(feed[name]) <= (engine.max_batch or 1) for name in free)


def verdict_of(checks: Sequence[Check]) -> tuple[Verdict, str]:
    """The verdict, and one sentence on what it rests on."""
    failed, passed, skipped = (
        [check.name for check in checks if check.status == status] for status in ("failed", "passed", "not run")
    )
    if failed:
        return "failed", f"Do not deploy this model. Failed: {'; '.join(failed)}."
    if not skipped:
        return "verified", "The ONNX model and the engine give TensorFlow's numbers."
    if compared := [name for name in passed if " matches " in name]:
        return "partly verified", f"{'; '.join(compared)}. Not run: {'; '.join(skipped)}."
    return "not verified", "The model converts, but no numbers could be compared here."
