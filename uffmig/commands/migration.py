"""The steps of `migrate`."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from uffmig.commands.detecting import detecting
from uffmig.commands.loading import Model, load, protect_inputs
from uffmig.commands.pipeline import translate
from uffmig.commands.reference import reference_for
from uffmig.commands.uff_writing import Bind, write_uff
from uffmig.engines.building import Settings, build_engine, require_buildable
from uffmig.errors import InputError, MissingComponentError
from uffmig.files import atomic
from uffmig.options import ModelOptions
from uffmig.progress import Progress
from uffmig.reading.formats import open_model
from uffmig.results import Check, Conversion, Engine, Finding, Report
from uffmig.runtimes.base import Runtime
from uffmig.runtimes.frozen_graph import FrozenGraph
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.verification.checks import Verifier, verdict_of
from uffmig.verification.images import DRAWN_FROM, USUAL_SCALINGS, Pictures
from uffmig.verification.judging import HALF_TOLERANCE, TOLERANCE
from uffmig.verification.samples import load_samples, random_samples

_ROUNDING_AT_MOST = 100  # tolerances: a larger error is no matter of rounding, and not worth a second build
_HAS_PLUGINS = "ONNX Runtime cannot run TensorRT plugins"


@dataclass
class Migration:
    path: Path
    folder: Path
    options: ModelOptions
    settings: Settings
    may_turn_precise: bool
    progress: Progress
    pictures: Pictures | None = None
    _checks: list[Check] = field(default_factory=list)
    _missing: set[str] = field(default_factory=set)

    def run(self, data: Path | None, bind: Bind) -> Report:
        report_path = self.folder / "report.json"
        wants_uff = bool(self.options.get("plugin_map") or bind)
        self._check_destinations(report_path, data, wants_uff)
        model = load(open_model(self.path), self.options, self.progress)
        conversion, verifier = self._onnx(model, data)
        engine = self._engine("Engine", conversion.path, self._file(".engine"), verifier)
        uff, uff_engine = self._uff(model, bind, verifier) if wants_uff else (None, None)
        verdict, summary = verdict_of(self._checks)
        return Report(
            verdict=verdict,
            summary=summary,
            checks=tuple(self._checks),
            conversion=conversion,
            engine=engine,
            uff=uff,
            uff_engine=uff_engine,
            missing=tuple(self._missing),
        )

    def _file(self, ending: str) -> Path:
        return self.folder / f"{self.path.stem}{ending}"

    def _check_destinations(self, report_path: Path, data: Path | None, wants_uff: bool) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give -o a folder for the model, the engine and the report.")
        endings = [".onnx", ".engine", *([".fixed.uff", ".fixed.engine"] if wants_uff else [])]
        images, drawings = (self.pictures.paths, self.pictures.drawings(self.folder)) if self.pictures else ([], [])
        for path in [*map(self._file, endings), report_path, *drawings]:
            protect_inputs(path, self.path, self.options, data, *self.settings.plugin_libs, *images)

    def _onnx(self, model: Model, data: Path | None) -> tuple[Conversion, Verifier]:
        """Everything that can refuse the job comes before the first file is written."""
        translation = translate(model, self.progress)
        translation.require_no_blockers()
        inputs, lowering = translation.inputs(), translation.lowering
        require_buildable(self.path, inputs)
        detects = detecting(model, translation)
        tensorflow = detects.reference if detects else reference_for(model, translation)
        types = tensorflow.input_types if isinstance(tensorflow, FrozenGraph) else {}
        candidates = [load_samples(data, inputs)] if data else random_samples(inputs, self.settings.max_batch, types)
        if self.pictures:
            scalings = detects.scalings if detects else USUAL_SCALINGS
            candidates = self.pictures.samples(inputs, self.settings.max_batch, scalings)
        names = [output.name for output in translation.outputs()]
        tolerance = HALF_TOLERANCE if lowering.uses_half() else TOLERANCE
        verifier = Verifier(inputs, names, translation.constant_outputs(), tolerance, self.progress)
        verifier.detector = detects.detector if detects else None

        conversion = translation.write_onnx(self._file(".onnx"))
        self._checks.append(Check(name="ONNX model is valid", status="passed", detail="onnx's full check"))
        onnx = _HAS_PLUGINS if lowering.keeps_plugins() else OnnxRuntime(conversion.path)
        self._checks += verifier.start(candidates, onnx, tensorflow)
        return self._with_drawings(conversion, verifier), verifier

    def _with_drawings(self, conversion: Conversion, verifier: Verifier) -> Conversion:
        if self.pictures is None or (detector := verifier.detector) is None or not verifier.results:
            return conversion
        if detector.is_batched_nms:
            message = "No detections are drawn: BatchedNMS_TRT does not say in which order or unit its corners are."
        else:
            self.pictures.draw(self.folder, [detector.read(results)[0] for results in verifier.results])
            message = (
                f"Your images, with the detections that score {DRAWN_FROM} or more, are in {self.folder}/detections."
            )
        return replace(conversion, notes=(*conversion.notes, Finding(message=message)))

    def _uff(self, model: Model, bind: Bind, verifier: Verifier) -> tuple[Conversion | None, Engine | None]:
        """The written file is read back by the parser's rules alone: the frozen graph only explains its plugins."""
        name = "Fixed UFF is written"
        try:
            uff = write_uff(model, bind, self.progress).save(self._file(".fixed.uff"))
        except InputError as error:
            self._checks.append(Check(name=name, status="not run", detail=str(error)))
            return None, None
        self._checks.append(Check(name=name, status="passed", detail="every input is a plain node id"))
        file, options = open_model(uff.path), self.options | {"outputs": (), "ports": None}
        written = load(file, options | {"source": None, "plugin_map": None, "lowerings": None}, self.progress)
        written.source, written.trusts_source_ports = model.source or model.read(), False
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            try:
                translation = translate(written, self.progress)
                onnx_path = translation.write_onnx(Path(scratch, "fixed.onnx")).path
            except InputError as error:
                self._checks.append(Check(name="Fixed UFF reads back", status="failed", detail=str(error)))
                return uff, None
            onnx: Runtime | str = _HAS_PLUGINS if translation.lowering.keeps_plugins() else OnnxRuntime(onnx_path)
            self._checks.append(verifier.check("Fixed UFF", onnx))
            return uff, self._engine("Fixed UFF's engine", onnx_path, self._file(".fixed.engine"), verifier)

    def _engine(self, subject: str, onnx_path: Path, path: Path, verifier: Verifier) -> Engine | None:
        self.progress(f"Building {path.name}")
        name, engine = f"{subject} builds", None
        stale = f" {path.name} is left from an earlier run." if path.exists() else ""
        try:
            engine = build_engine(onnx_path, path, self.path, self.settings, {})
        except MissingComponentError as error:
            self._missing.add("TensorRT")
            self._checks.append(Check(name=name, status="not run", detail=f"{error}{stale}"))
        except InputError as error:
            self._checks.append(Check(name=name, status="failed", detail=f"{error}{stale}"))
        else:
            batches = f", for batches up to {engine.max_batch}" if engine.max_batch else ""
            self._checks.append(Check(name=name, status="passed", detail=f"{engine.tensorrt}{batches}"))
        check = verifier.check_engine(subject, engine)
        is_near_miss = check.status == "failed" and 1 < (check.error or 0) / verifier.tolerance <= _ROUNDING_AT_MOST
        if engine and is_near_miss and self.may_turn_precise:
            engine, check = self._precise_engine(subject, onnx_path, engine, check, verifier)
        self._checks.append(check)
        return engine

    def _precise_engine(
        self, subject: str, onnx_path: Path, usual: Engine, missed: Check, verifier: Verifier
    ) -> tuple[Engine, Check]:
        """Replace the engine only if shorter sums cure it, which also proves that rounding was the cause."""
        self.progress(f"Building {usual.path.name} again, with shorter sums")
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            settings = replace(self.settings, precise=True)
            try:
                engine = build_engine(onnx_path, Path(scratch, "precise.engine"), self.path, settings, {})
            except InputError:
                return usual, missed
            if (check := verifier.check_engine(subject, engine)).status != "passed":
                return usual, missed
            with atomic(usual.path) as replacement:
                replacement.write_bytes(engine.path.read_bytes())
        note = Finding(
            message=f"The GPU's rounding put the usual engine off by {missed.error:.1e}, so {usual.path.name} is built "
            "with --precise, which is slower. If that error is harmless to you, `uffmig build` makes the usual one."
        )
        return replace(engine, path=usual.path, notes=(*engine.notes, note)), check
