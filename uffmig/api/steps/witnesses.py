"""What a UFF file is compared with, and which of the file's readings that bears out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from uffmig.api.steps.old_engine import UffAsGiven
from uffmig.api.steps.subjects import Subject, source_subject
from uffmig.comparison.differences import worst_difference
from uffmig.comparison.recorded_reference import RecordedReference, load_reference
from uffmig.comparison.results import Agreement, Comparison
from uffmig.comparison.sides import Side
from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Engine, Reading
from uffmig.core.tolerances import TOLERANCES, coarsest
from uffmig.formats.model_files import ONNX, UFF
from uffmig.frontend.old_parser.reading_notes import finding_of, other_reading, with_evidence
from uffmig.lowering.readings import as_plain, in_reading
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import RunError, Runtime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.samples import random_samples
from uffmig.runtimes.tf_process import is_installed
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.uff_building import OldEngineError

OLD_ENGINE = "the old engine"
_READINGS: tuple[Reading, ...] = ("engine", "graph")
_NOT_TENSORFLOWS = (
    "this is the old engine's reading, and TensorFlow computes the graph's. To compare with the old engine, give "
    "--tensorrt or --reference"
)
_NOT_THE_ENGINES = "this is the graph's reading, and the old engine computes another. If you have it, pass --source"


@dataclass
class Witnesses:
    """`content` is the file, and `trt` has the UFF parser. Both are None if no such TensorRT is at hand."""

    model: SourceModel
    content: bytes | None
    trt: TensorRT | None
    max_batch: int
    scratch: Path
    progress: Progress
    _converted: dict[Reading, tuple[Subject, Runtime]] = field(default_factory=dict)

    def settle(self, subject: Subject, recorded: Path | None) -> Subject:
        """The subject with its reference. A recording can make it one of the other reading."""
        if recorded:
            return self._by_recording(subject, recorded)
        has_tensorflow = not isinstance(subject.reference, str) and is_installed("tensorflow")
        if has_tensorflow:
            self._ask_tensorflow(subject)
        if not has_tensorflow or isinstance(subject.reference, str):
            self._ask_old_engine(subject)
        return subject

    def _by_recording(self, subject: Subject, path: Path) -> Subject:
        def recording(each: Subject) -> Runtime:
            return load_reference(path, self.model.path, each.draft.inputs(), each.draft.outputs(), self.max_batch)

        readings = _translation(subject).readings
        if readings is None or (matching := self._matching(recording)) is None:
            return subject
        other = other_reading(readings)
        if self.model.options.get("reading", "auto") == "auto" and matching == [other]:
            subject = source_subject(in_reading(self.model, other), self.progress)
            readings = replace(readings, chosen=other, why=f"that matches {path.name}")
        _translation(subject).readings = with_evidence(readings, path.name, matching, is_tensorflow=False)
        return subject

    def _ask_tensorflow(self, subject: Subject) -> None:
        readings = _translation(subject).readings
        if readings is None or (matching := self._matching(lambda each: each.reference)) is None:
            return
        _translation(subject).readings = with_evidence(readings, "TensorFlow", matching, is_tensorflow=True)
        if readings.chosen == "engine" and matching == ["graph"]:
            subject.reference = _NOT_TENSORFLOWS

    def _ask_old_engine(self, subject: Subject) -> None:
        translation, options = _translation(subject), self.model.options
        is_altered = options.get("plugin_options") or options.get("nms") == "none"
        if self.trt is None or self.content is None or not translation.old_calls or is_altered:
            return
        trt, given = self.trt, UffAsGiven(self.content, self.model, translation)
        try:
            engine = given.in_fp32().build(trt, self.scratch / "old.engine", self.max_batch, self.progress)
            reference = _old_engine(given, engine, trt)
        except (OldEngineError, MissingComponentError) as error:
            subject.reference, subject.reference_name = str(error).rstrip("."), OLD_ENGINE
            return

        def same_engine(each: Subject) -> Runtime:
            return _old_engine(replace(given, translation=_translation(each)), engine, trt)

        readings = translation.readings
        if readings:
            matching = self._matching(same_engine)
            if matching is not None:
                witness = f"The engine from the UFF parser of {trt.label}"
                translation.readings = with_evidence(readings, witness, matching, is_tensorflow=False)
            if readings.chosen == "graph" and "graph" not in (matching or ()):
                subject.reference = subject.reference if self.model.frozen else _NOT_THE_ENGINES
                return
        subject.reference, subject.reference_name, subject.drawn_as = reference, OLD_ENGINE, {}

    def _matching(self, witness: Callable[[Subject], Runtime | str]) -> list[Reading] | None:
        """The readings that give what the witness does. None if it could be held to neither."""
        self.progress("Finding the reading that the evidence bears out")
        outcomes = {}
        for reading in _READINGS:
            try:
                subject, onnx = self._in_reading(reading)
                reference = witness(subject)
                if not isinstance(reference, str):
                    outcomes[reading] = _agree(subject, onnx, reference)
            except (InputError, RunError):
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


def _old_engine(given: UffAsGiven, engine: Engine, trt: TensorRT) -> Runtime:
    runtime = given.runtime(engine, given.translation.outputs(), trt)
    runtime.name = OLD_ENGINE
    return runtime


def _agree(subject: Subject, onnx: Runtime, witness: Runtime) -> bool:
    """Outputs that ignore the input count here, since a misreading can make them so."""
    precision = subject.precision
    if isinstance(witness, RecordedReference):
        feeds, precision = witness.samples.feeds, coarsest(precision, witness.precision)
    else:
        feeds = random_samples(subject.draft.inputs(), 1, subject.drawn_as)[0].feeds
    got, expected = onnx.run(feeds), witness.run(feeds)
    if subject.detector:
        return subject.detector.tally(got, expected, TOLERANCES[precision]).passes
    names = [entry.name for entry in subject.draft.outputs()]
    return worst_difference(names, got, expected, TOLERANCES[precision]).passes


def with_reading_evidence(
    comparison: Comparison, sides: Sequence[Side], outcomes_in: Callable[[Reading], Sequence[Agreement]]
) -> Comparison:
    """`outcomes_in` compares the same files again. Another conversion is no witness."""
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
            outcomes = {side.readings.chosen: comparison.agreements[at], other: outcomes_in(other)[at]}
        except InputError:
            break
        matching = [reading for reading, agreement in outcomes.items() if agreement.verdict != "differ"]
        is_tensorflow = witness.runtime_name.startswith("TensorFlow")
        told = finding_of(with_evidence(side.readings, witness.label, matching, is_tensorflow=is_tensorflow))
        untold = finding_of(side.readings)
        return replace(comparison, notes=tuple(told if note == untold else note for note in comparison.notes))
    return comparison
