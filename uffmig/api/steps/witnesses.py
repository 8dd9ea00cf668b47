"""Find which reading of a UFF file is borne out by TensorFlow, by a recording or by the old engine."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from uffmig.api.steps.candidates import Lineup
from uffmig.api.steps.old_engine import UffAsGiven
from uffmig.api.steps.references import without_tensorflow
from uffmig.api.steps.subjects import Subject, source_subject
from uffmig.comparison.candidate import Candidate
from uffmig.comparison.checks import PASS_SOURCE
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.judge import Judge
from uffmig.comparison.recordings import in_place_of
from uffmig.comparison.results import Comparison
from uffmig.comparison.side_by_side import SideBySide
from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Engine, Reading, Readings
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.model_files import ONNX, UFF
from uffmig.frontend.old_parser.reading_notes import finding_of, other_reading, with_evidence
from uffmig.lowering.readings import as_plain, in_reading
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import Absent, RunError, Runtime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.samples import Samples
from uffmig.runtimes.tf_process import is_installed
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.uff_engines import OldEngineError

OLD_ENGINE = "the old engine"
_READINGS: tuple[Reading, ...] = ("engine", "graph")
_NOT_TENSORFLOWS = (
    "this is the old engine's reading, and TensorFlow computes the graph's. To compare with the old engine, give "
    "--tensorrt or --reference"
)
_NOT_THE_ENGINES = f"this is the graph's reading, and the old engine computes another. If you have it, {PASS_SOURCE}"


@dataclass
class Witnesses:
    """`content` is the file. `trt` has the UFF parser, and is None if no such TensorRT is at hand."""

    model: SourceModel
    content: bytes
    trt: TensorRT | None
    max_batch: int
    scratch: Path
    progress: Progress
    _converted: dict[Reading, tuple[Subject, Runtime]] = field(default_factory=dict)

    def settle(self, subject: Subject, recorded: Path | None) -> Subject:
        """The subject with its reference. A recording can make it one of the other reading."""
        readings = _translation(subject).readings
        if recorded:
            return self._by_recording(subject, readings, recorded) if readings else subject
        has_tensorflow = not isinstance(subject.reference.runtime, Absent) and is_installed("tensorflow")
        if has_tensorflow and readings:
            self._ask_tensorflow(subject, readings)
        if not has_tensorflow or isinstance(subject.reference.runtime, Absent):
            self._ask_old_engine(subject)
        return subject

    def _by_recording(self, subject: Subject, readings: Readings, path: Path) -> Subject:
        matching = self._matching(lambda each: in_place_of(each.reference, path, self.max_batch))
        if matching is None:
            return subject
        other = other_reading(readings)
        if self.model.options.get("reading", "auto") == "auto" and matching == [other]:
            subject = source_subject(in_reading(self.model, other), self.progress)
            readings = replace(readings, chosen=other, why=f"that matches {path.name}")
        _translation(subject).readings = with_evidence(readings, path.name, matching, is_tensorflow=False)
        return subject

    def _ask_tensorflow(self, subject: Subject, readings: Readings) -> None:
        matching = self._matching(lambda each: each.reference)
        if matching is None:
            return
        _translation(subject).readings = with_evidence(readings, "TensorFlow", matching, is_tensorflow=True)
        if readings.chosen == "engine" and matching == ["graph"]:
            subject.reference.runtime = without_tensorflow(_NOT_TENSORFLOWS)

    def _ask_old_engine(self, subject: Subject) -> None:
        translation, options = _translation(subject), self.model.options
        is_altered = options.get("plugin_options") or options.get("nms") == "none"
        if self.trt is None or not translation.old_calls or is_altered:
            return
        trt, given = self.trt, UffAsGiven(self.content, self.model, translation)
        try:
            engine = given.in_fp32().build(trt, self.scratch / "old.engine", self.max_batch, self.progress)
            old = _on_old_engine(subject, given, engine, trt)
        except (OldEngineError, MissingComponentError) as error:
            subject.reference.runtime = Absent(OLD_ENGINE, str(error).rstrip("."))
            return
        readings = translation.readings
        if readings:
            matching = self._matching(lambda each: _on_old_engine(each, given, engine, trt))
            if matching is not None:
                witness = f"The engine from the UFF parser of {trt.label}"
                translation.readings = with_evidence(readings, witness, matching, is_tensorflow=False)
            if readings.chosen == "graph" and "graph" not in (matching or ()):
                if not self.model.frozen:
                    subject.reference.runtime = without_tensorflow(_NOT_THE_ENGINES)
                return
        subject.reference = replace(old, input_types={})

    def _matching(self, witness: Callable[[Subject], Candidate]) -> list[Reading] | None:
        """The readings that give what the witness does. None if it could be held to neither."""
        self.progress("Finding the reading that the evidence bears out")
        outcomes = {}
        for reading in _READINGS:
            try:
                subject, onnx = self._in_reading(reading)
                reference = witness(subject)
                if not isinstance(reference.runtime, Absent):
                    outcomes[reading] = _agree(onnx, reference)
            except (InputError, MissingComponentError, RunError):
                continue
        return [reading for reading, agrees in outcomes.items() if agrees] if outcomes else None

    def _in_reading(self, reading: Reading) -> tuple[Subject, Runtime]:
        if reading not in self._converted:
            subject = source_subject(in_reading(as_plain(self.model), reading), quiet)
            written = subject.draft.write_onnx(self.scratch / f"{reading}.onnx")
            self._converted[reading] = subject, OnnxRuntime(written.path)
        return self._converted[reading]


def _translation(subject: Subject) -> Translation:
    assert isinstance(subject.draft, Translation)
    return subject.draft


def _on_old_engine(subject: Subject, given: UffAsGiven, engine: Engine, trt: TensorRT) -> Candidate:
    translation = _translation(subject)
    runtime = replace(given, translation=translation).runtime(engine, translation.outputs(), trt)
    runtime.name = OLD_ENGINE
    return replace(subject.reference, runtime=runtime)


def _agree(onnx: Runtime, witness: Candidate) -> bool:
    """Outputs that ignore the input count here, since a misreading can make them so."""
    feeds = InputChoice().for_one(witness)[0].feeds
    judge = Judge([entry.name for entry in witness.outputs], TOLERANCES[witness.precision], witness.detector)
    return not judge.differ(onnx.run(feeds), witness.runtime.run(feeds))


def with_reading_evidence(
    comparison: Comparison, sides: Sequence[Candidate], lineup: Lineup, samples: Samples, tolerance: float | None
) -> Comparison:
    """The files are compared again in the other reading. Another conversion is no witness."""
    reference = sides[0]
    pairs = [
        (at, side, witness)
        for at, subject in enumerate(sides[1:])
        for side, witness in ((subject, reference), (reference, subject))
        if witness.format not in (ONNX, UFF)
    ]
    for at, side, witness in pairs:
        if side.readings is None:
            continue
        other = other_reading(side.readings)
        try:
            with replace(lineup, options=lineup.options | {"reading": other}).opened() as again:
                second = SideBySide(again, tolerance, lineup.progress).run(samples)
        except InputError:
            break
        outcomes = {side.readings.chosen: comparison.agreements[at], other: second.agreements[at]}
        matching = [reading for reading, agreement in outcomes.items() if agreement.verdict != "differ"]
        is_tensorflow = witness.runtime.name.startswith("TensorFlow")
        told = finding_of(with_evidence(side.readings, witness.label, matching, is_tensorflow=is_tensorflow))
        untold = finding_of(side.readings)
        return replace(comparison, notes=tuple(told if note == untold else note for note in comparison.notes))
    return comparison
