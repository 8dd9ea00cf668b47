"""Pair a model that is ready to be written with what it is judged by, and find the reading that this bears out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from uffmig.api.steps.old_engine import UffAsGiven
from uffmig.api.steps.references import (
    combined_detector,
    count_outputs,
    detecting,
    on_tensorflow,
    tensorflow_at,
    without_tensorflow,
)
from uffmig.api.steps.routes import source_to_onnx
from uffmig.comparison.candidate import Candidate
from uffmig.comparison.checks import PASS_SOURCE, failed, not_run, passed
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.judge import Judge
from uffmig.comparison.recordings import in_place_of
from uffmig.comparison.results import Agreement, Comparison
from uffmig.compat.fallback.route import Converted, reason_for_tf2onnx, through_tf2onnx
from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Check, Engine, Reading
from uffmig.core.tensors import Feed
from uffmig.core.text import shell_word
from uffmig.core.tolerances import TOLERANCES, coarsest, precision_of
from uffmig.formats.model_files import ONNX, UFF, ModelFile
from uffmig.formats.onnx_model import plugin_nodes
from uffmig.frontend.graph import attr
from uffmig.frontend.old_parser.reading_notes import finding_of, other_reading, with_evidence
from uffmig.frontend.surgery.control_flow import nodes_within
from uffmig.lowering.draft import Draft, onnx_draft
from uffmig.lowering.readings import as_plain, in_reading, translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import Absent, RunError, Runtime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.refitted import Refitted
from uffmig.runtimes.samples import Samples
from uffmig.runtimes.tf_process import is_installed
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.uff_engines import OldEngineError

HAS_PLUGINS = "ONNX Runtime cannot run TensorRT plugins"
_ORIGINAL = "the original"
_UNROLLED = "Unrolled suppression is exact"
OLD_ENGINE = "the old engine"
_READINGS: tuple[Reading, ...] = ("engine", "graph")
_NOT_TENSORFLOWS = (
    "this is the old engine's reading, and TensorFlow computes the graph's. To compare with the old engine, give "
    "--tensorrt or --reference"
)
_NOT_THE_ENGINES = f"this is the graph's reading, and the old engine computes another. If you have it, {PASS_SOURCE}"


@dataclass
class Subject:
    """`reference` has the draft's bindings. Its runtime is `Absent` if there is nothing to compare with."""

    draft: Translation | Draft
    reference: Candidate
    has_plugins: bool = False
    model: SourceModel | None = None  # of a UFF file or a frozen graph
    second: Draft | str | None = None  # tf2onnx's model beside ours, or why it has none

    @property
    def is_unrolled(self) -> bool:
        if not isinstance(self.draft, Translation):
            return False
        return any(attr(node, "nms", None) == "unrolled" for node in nodes_within(self.draft.graph))

    def runtime(self, written: Path, feed: Feed) -> Runtime:
        """ONNX Runtime on the written model. If it cannot run the original either, that is no fault of ours."""
        if self.has_plugins:
            return Absent(OnnxRuntime.name, HAS_PLUGINS)
        runtime = OnnxRuntime(written)
        if self.reference.runtime.name != _ORIGINAL or not _failure(runtime, feed):
            return runtime
        failure = _failure(self.reference.runtime, feed)
        if failure is None:
            return runtime
        self.reference.runtime = Absent(_ORIGINAL, f"on the original too, {failure}")
        return self.reference.runtime


def _failure(runtime: Runtime, feed: Feed) -> str | None:
    try:
        runtime.run([feed])
    except RunError as error:
        return str(error)
    return None


def subject_of(file: ModelFile, options: ModelOptions, progress: Progress, *destinations: Path) -> Subject:
    """`destinations` are refused if they hold the model's external data."""
    if file.format == ONNX:
        return _onnx_subject(file, onnx_draft(file, options, progress, *destinations))
    return source_subject(load(file, options, progress), progress)


def source_subject(model: SourceModel, progress: Progress) -> Subject:
    translation = source_to_onnx(model, progress, prefers_own=model.options.get("via") == "tf2onnx")
    translation.require_no_blockers()
    if isinstance(translation, Converted):
        tensorflow = tensorflow_at(model, translation.graph, translation.bound, None)
        return Subject(translation, _reference_for(translation, tensorflow), model=model)
    detects = detecting(model, translation)
    reference = on_tensorflow(model, translation, detects)
    reference.constant_outputs |= count_outputs(translation)
    if not detects:
        reference.detector = combined_detector(translation)
    second = _second(model, translation, progress, is_detector=bool(detects))
    return Subject(translation, reference, translation.lowering.keeps_plugins(), model, second)


def _reference_for(draft: Draft, runtime: Runtime) -> Candidate:
    precision = coarsest("fp16" if draft.uses_half() else "fp32", precision_of(draft.model))  # it may be quantized
    reference = Candidate(draft.source, draft.format, precision, draft.inputs(), draft.outputs(), runtime)
    reference.constant_outputs = draft.constant_outputs()
    return reference


def _second(model: SourceModel, ours: Translation, progress: Progress, *, is_detector: bool) -> Draft | str | None:
    reason = reason_for_tf2onnx(model, ours)
    if reason is None:
        return None
    if is_detector:
        return "tf2onnx does not pack detections as TensorRT's plugins do"
    try:
        return through_tf2onnx(model, ours, reason, progress)
    except InputError as error:
        return " ".join(map(str, error.blockers)) or str(error)


def _onnx_subject(file: ModelFile, draft: Draft) -> Subject:
    for entry in draft.inputs():
        if entry.dtype in (None, "object"):
            raise InputError(f"{file.path}: the input {entry.name} is no tensor of numbers, which TensorRT needs.")
        if entry.shape is None:
            flag = f"--shape {shell_word(entry.name)}:-1xCxHxW"
            raise InputError(f"{file.path} has no shape for {entry.name}. Give it with {flag}.")
    if any(not node.domain.startswith("com.microsoft") for node in plugin_nodes(draft.model)):
        return Subject(draft, _reference_for(draft, Absent(_ORIGINAL, HAS_PLUGINS)), has_plugins=True)
    original = Refitted(OnnxRuntime(file.plain_path), draft.before[0])  # a repair may change the inputs' types
    original.name = _ORIGINAL
    return Subject(draft, _reference_for(draft, original))


def unrolling_check(model: SourceModel, samples: Samples | None, scratch: Path) -> Check:
    """Both forms are run in FP32, where they are equal to the bit unless a chain is too long."""
    if samples is None:
        return not_run(_UNROLLED, "the model did not run")
    results = []
    for form in ("exact", "unrolled"):
        options = model.options | {"nms": form, "precision": "fp32", "calibration": None, "all_layers": False}
        written = translate_as_chosen(replace(model, options=options), quiet).write_onnx(scratch / "suppression.onnx")
        try:
            results.append(OnnxRuntime(written.path).run(samples.feeds))
        except RunError as error:
            return not_run(_UNROLLED, str(error))
    wrong = sum(not all(map(np.array_equal, *pair)) for pair in zip(*results, strict=True))
    if wrong:
        detail = f"{wrong} of {len(samples.feeds)} runs have longer chains of overlaps. Use --nms exact or --nms plugin"
        return failed(_UNROLLED, detail)
    return passed(_UNROLLED, f"on {samples.description}")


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
        has_tensorflow = not isinstance(subject.reference.runtime, Absent) and is_installed("tensorflow")
        if has_tensorflow:
            self._ask_tensorflow(subject)
        if not has_tensorflow or isinstance(subject.reference.runtime, Absent):
            self._ask_old_engine(subject)
        return subject

    def _by_recording(self, subject: Subject, path: Path) -> Subject:
        readings = _translation(subject).readings
        if readings is None:
            return subject
        matching = self._matching(lambda each: in_place_of(each.reference, path, self.max_batch))
        if matching is None:
            return subject
        other = other_reading(readings)
        if self.model.options.get("reading", "auto") == "auto" and matching == [other]:
            subject = source_subject(in_reading(self.model, other), self.progress)
            readings = replace(readings, chosen=other, why=f"that matches {path.name}")
        _translation(subject).readings = with_evidence(readings, path.name, matching, is_tensorflow=False)
        return subject

    def _ask_tensorflow(self, subject: Subject) -> None:
        readings = _translation(subject).readings
        if readings is None:
            return
        matching = self._matching(lambda each: each.reference)
        if matching is None:
            return
        _translation(subject).readings = with_evidence(readings, "TensorFlow", matching, is_tensorflow=True)
        if readings.chosen == "engine" and matching == ["graph"]:
            subject.reference.runtime = without_tensorflow(_NOT_TENSORFLOWS)

    def _ask_old_engine(self, subject: Subject) -> None:
        translation, options = _translation(subject), self.model.options
        is_altered = options.get("plugin_options") or options.get("nms") == "none"
        if self.trt is None or self.content is None or not translation.old_calls or is_altered:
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
    comparison: Comparison, sides: Sequence[Candidate], outcomes_in: Callable[[Reading], Sequence[Agreement]]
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
        is_tensorflow = witness.runtime.name.startswith("TensorFlow")
        told = finding_of(with_evidence(side.readings, witness.label, matching, is_tensorflow=is_tensorflow))
        untold = finding_of(side.readings)
        return replace(comparison, notes=tuple(told if note == untold else note for note in comparison.notes))
    return comparison
