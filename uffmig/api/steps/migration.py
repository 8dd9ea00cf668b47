"""The steps of `migrate`."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from uffmig.api.steps.candidates import wirings_for
from uffmig.api.steps.destinations import protect_inputs
from uffmig.api.steps.evidence import Evidence
from uffmig.api.steps.fixed_uff import FixedUff, staleness
from uffmig.api.steps.old_engine import uff_parser_in
from uffmig.api.steps.subjects import Subject, subject_of, unrolling_check
from uffmig.api.steps.witnesses import OLD_ENGINE, Witnesses
from uffmig.comparison.checks import ENGINE, ENGINE_BUILDS, failed, not_run, passed, verdict_of
from uffmig.comparison.detections import drawings_of
from uffmig.comparison.images import DRAWN_FROM
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.recordings import in_place_of
from uffmig.comparison.verifier import Verifier
from uffmig.core.errors import InputError, MissingComponentError, WriteError
from uffmig.core.files import atomic
from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing
from uffmig.core.options import ModelOptions, without_effect
from uffmig.core.progress import Progress
from uffmig.core.report import Report
from uffmig.core.results import Check, Conversion, Engine
from uffmig.core.targets import older_target, parse_target
from uffmig.core.tensors import Feed
from uffmig.core.tolerances import TOLERANCES, coarsest
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.model_files import ONNX, SAVED_MODEL_FILE, UFF, ModelFile, open_shared
from uffmig.lowering.draft import Draft
from uffmig.lowering.uff.conversion import Bind
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.refitted import Refitted, retyped
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.onnx_engines import build_engine, require_buildable
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.unpadded import Unpadded

_ROUNDING_AT_MOST = 100  # tolerances: a larger error is no matter of rounding, and not worth a second build
_SECOND = ".tf2onnx.onnx"


@dataclass
class Migration:
    path: Path
    folder: Path
    options: ModelOptions
    settings: Settings
    may_turn_precise: bool
    progress: Progress
    choice: InputChoice
    recorded: Path | None  # outputs to compare with, which dictate the inputs
    further_endings: tuple[str, ...] = ()  # of files that the caller will write
    _checks: list[Check] = field(default_factory=list)
    _real_feeds: list[Feed] = field(default_factory=list)  # every ONNX model gets its precision from the same ones
    _notes: list[Finding] = field(default_factory=list)
    _missing: set[str] = field(default_factory=set)
    _drawings: list[Drawing] = field(default_factory=list)
    _evidence: Evidence = field(init=False)

    def run(self, bind: Bind) -> Report:
        wants_uff = bool(self.options.get("plugin_map") or bind)
        destinations = self._destinations(wants_uff)
        file = open_shared(self.path, self.options.get("key"))
        if file.format == ONNX:
            wants_uff = False
            self._notes += without_effect({"bind": bind}, ["bind"], "no UFF file is written for an ONNX model")
        with scratch_in_memory(file.encrypted), tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            subject = self._subject(file, destinations, Path(scratch))
            model, draft = subject.model, subject.draft
            wirings = wirings_for(model, draft) if model and not isinstance(draft, Draft) else []
            conversion, verifier = self._onnx(subject)
            if model and subject.is_unrolled:
                self._checks.append(unrolling_check(model, verifier.samples, Path(scratch)))
            if subject.second:
                self._checks.append(self._second(subject.second, conversion, verifier))
            engine = self._engine(conversion.path, verifier)
            uff, uff_engine = self._uff(subject, bind, verifier) if wants_uff else (None, None)
            speeds = self._evidence.speeds([each for each in (engine, uff_engine) if each])
        verdict, summary = verdict_of(self._checks, verifier.reference)
        return Report(
            verdict=verdict,
            summary=summary,
            checks=tuple(self._checks),
            conversion=replace(conversion, notes=(*conversion.notes, *self._notes, *self._evidence.notes)),
            engine=engine,
            uff=uff,
            uff_engine=uff_engine,
            missing=tuple(self._missing),
            traces=tuple(self._evidence.traces),
            speeds=tuple(speeds),
            drawings=tuple(self._drawings),
            wirings=tuple(wirings),
        )

    def _subject(self, file: ModelFile, destinations: list[Path], scratch: Path) -> Subject:
        trt = uff_parser_in(self.settings) if file.format == UFF else None
        subject = subject_of(file, self.options, self.progress, *destinations)
        if file.format != UFF or subject.model is None:
            return subject
        witnesses = Witnesses(subject.model, file.content, trt, self.settings.max_batch, scratch, self.progress)
        return witnesses.settle(subject, self.recorded)

    def _file(self, ending: str) -> Path:
        named = self.path.absolute().parent if self.path.name == SAVED_MODEL_FILE else self.path
        return self.folder / f"{named.resolve().name if named.is_dir() else named.stem}{ending}"

    def _destinations(self, wants_uff: bool) -> list[Path]:
        """The files to be written, none of which is an input."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give -o a folder for the model, the engine and the report.")
        endings = [".onnx", ".engine", *self.further_endings]
        if wants_uff:
            endings += [".fixed.uff", ".fixed.engine"]
        if self.options.get("via") == "tf2onnx":
            endings.append(_SECOND)
        drawings = self.choice.pictures.drawings(self.folder) if self.choice.pictures else []
        paths = [*map(self._file, endings), self.folder / "report.json", self.folder / "report.html", *drawings]
        for path in paths:
            protect_inputs(path, self.path, self.options, self.recorded, *self.settings.plugin_libs, *self.choice.files)
        return paths

    def _onnx(self, subject: Subject) -> tuple[Conversion, Verifier]:
        """Everything that can refuse the job comes before the first file is written."""
        require_buildable(self.path, subject.reference.inputs)
        if self.recorded:
            subject.reference = in_place_of(subject.reference, self.recorded, self.settings.max_batch)
        reference = subject.reference
        alternatives = self.choice.for_one(reference)
        if self.recorded or self.choice.files:
            self._real_feeds = [feed for samples in alternatives for feed in samples.feeds]
        conversion = subject.draft.write_onnx(self._file(".onnx"), self._real_feeds)
        self._checks.append(passed("ONNX model is valid", "onnx's full check"))
        alternatives = [replace(samples, feeds=retyped(samples.feeds, conversion.inputs)) for samples in alternatives]
        names, padded = [output.name for output in conversion.outputs], subject.draft.padded
        tolerance = TOLERANCES[coarsest(reference.precision, self.options.get("precision", "fp32"))]
        verifier = Verifier(
            conversion.inputs, names, reference.constant_outputs, tolerance, self.progress, reference.detector, padded
        )
        onnx = subject.runtime(conversion.path, alternatives[0].feeds[0])
        response, match = verifier.start(alternatives, onnx, reference.runtime)
        original = subject.model.frozen.path if subject.model and subject.model.frozen else self.path
        if verifier.compared_with in (OnnxRuntime.name, OLD_ENGINE):
            original = conversion.path
        has_layers = not padded and not self.recorded
        self._evidence = Evidence(
            original if has_layers else None, self.options, self.settings, verifier, self.progress
        )
        self._checks += [response, self._evidence.explained(match, conversion.path.name, conversion.path)]
        self._draw(conversion.path.name, verifier)
        return conversion, verifier

    def _draw(self, name: str, verifier: Verifier) -> None:
        pictures, detector = self.choice.pictures, verifier.judge.detector
        if pictures is None or detector is None or not verifier.results:
            return
        if detector.is_batched_nms:
            self._note("No detections are drawn: the model does not say in which order or unit its corners are.")
            return
        self._drawings = drawings_of(pictures, verifier.compared_with, verifier.expected, name, verifier.results)
        pictures.draw(self.folder, [detector.read(results)[0] for results in verifier.results])
        self._note(
            f"Your images, with the detections that score {DRAWN_FROM} or more, are in {self.folder}/detections."
        )

    def _second(self, draft: Draft | str, ours: Conversion, verifier: Verifier) -> Check:
        """Write tf2onnx's model, and compare it."""
        subject = "tf2onnx's ONNX"
        if isinstance(draft, str):
            return verifier.skip(subject, draft)
        try:
            written = draft.write_onnx(self._file(_SECOND), self._real_feeds)
        except WriteError:
            raise
        except InputError as error:
            return verifier.skip(subject, str(error))
        self._note(f"{written.path} is tf2onnx's conversion, and serves only for comparison.")
        runtime = Unpadded(OnnxRuntime(written.path), [output.name for output in written.outputs], draft.padded)
        return verifier.check(subject, Refitted(runtime, written.inputs, ours.inputs))

    def _note(self, message: str) -> None:
        self._notes.append(Finding(message=message))

    def _uff(self, subject: Subject, bind: Bind, verifier: Verifier) -> tuple[Conversion | None, Engine | None]:
        steps = FixedUff(
            self.options, self.settings, verifier, self._evidence, self._real_feeds, self.progress, self._checks
        )
        return steps.run(subject, bind, self._file(".fixed.uff"), self._file(".fixed.engine"))

    def _engine(self, onnx_path: Path, verifier: Verifier) -> Engine | None:
        path, engine = self._file(".engine"), None
        self.progress(f"Building {path.name}")
        try:
            trt = self.settings.for_onnx()
            engine = self._built(trt, onnx_path, path)
        except MissingComponentError as error:
            self._missing.add("TensorRT")
            self._checks.append(not_run(ENGINE_BUILDS, f"{error}{staleness(path)}"))
        except WriteError:
            raise
        except InputError as error:
            self._checks.append(failed(ENGINE_BUILDS, f"{error}{staleness(path)}"))
        if engine is None:
            self._checks.append(verifier.skip(ENGINE, "there is no engine"))
            return None
        batches = f", for batches up to {engine.max_batch}" if engine.max_batch else ""
        self._checks.append(passed(ENGINE_BUILDS, f"{engine.tensorrt}{batches}"))
        check = verifier.check_engine(engine, trt)
        tolerances = (check.error or 0) / verifier.judge.tolerance
        if check.status == "failed" and 1 < tolerances <= _ROUNDING_AT_MOST and self.may_turn_precise:
            engine, check = self._precise_engine(trt, onnx_path, engine, check, verifier)
        self._checks.append(self._evidence.explained(check, path.name, onnx_path, "tensorrt"))
        return engine

    def _built(self, trt: TensorRT, onnx_path: Path, path: Path) -> Engine:
        try:
            return build_engine(trt, onnx_path, path, self.path, self.settings, {})
        except WriteError:
            raise
        except InputError as error:
            wanted = parse_target(self.options.get("target"))
            if not wanted.is_default and not wanted.includes(trt.is_rtx, trt.version):
                lack = f"{wanted.label} is not at hand to judge: name its Python with --tensorrt."
                raise MissingComponentError(f"{lack} Here, {error}") from error
            target = None if trt.is_rtx or self.options.get("target") else older_target(trt.version)
            if target is None:
                raise
            raise InputError(f"{error}\nThe model was written for 8.6 and later. Give --target {target}.") from error

    def _precise_engine(
        self, trt: TensorRT, onnx_path: Path, usual: Engine, missed: Check, verifier: Verifier
    ) -> tuple[Engine, Check]:
        """Replace the engine only if shorter sums cure it, which also proves that rounding was the cause."""
        self.progress(f"Building {usual.path.name} again, with shorter sums")
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            settings = replace(self.settings, precise=True)
            try:
                engine = build_engine(trt, onnx_path, Path(scratch, "precise.engine"), self.path, settings, {})
            except InputError:
                return usual, missed
            check = verifier.check_engine(engine, trt)
            if check.status != "passed":
                return usual, missed
            with atomic(usual.path) as replacement:
                replacement.write_bytes(engine.path.read_bytes())
        note = Finding(
            message=f"The GPU's rounding put the usual engine off by {missed.error:.1e}, so {usual.path.name} is built "
            "with --precise, which is slower. If that error is harmless to you, `uffmig build` makes the usual one."
        )
        return replace(engine, path=usual.path, notes=(*engine.notes, note)), check
