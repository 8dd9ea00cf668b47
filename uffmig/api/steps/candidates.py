"""Open each file that is to be compared or recorded as a candidate, with the options that apply to it."""

from __future__ import annotations

import contextlib
import functools
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, cast

from uffmig.api.steps.destinations import protect_with_data
from uffmig.api.steps.old_engine import UffAsGiven, why_converted
from uffmig.api.steps.references import (
    Detecting,
    ExportedDetections,
    FrozenLayers,
    candidate_of,
    detecting,
    on_tensorflow,
)
from uffmig.comparison.candidate import Candidate
from uffmig.comparison.detections import FLOORS
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.layers import OnnxLayers
from uffmig.comparison.pairing import common_name
from uffmig.comparison.recordings import is_npz, recorded
from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.findings import Finding
from uffmig.core.measurements import Wiring
from uffmig.core.options import NO_EFFECT, ROUNDING, ModelOptions, check_options, flag_of, without_effect
from uffmig.core.progress import Progress
from uffmig.core.results import Binding
from uffmig.core.tolerances import precision_of
from uffmig.formats import model_files as formats
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.onnx_graphs import bindings_of, constant_outputs
from uffmig.formats.onnx_model import read_onnx
from uffmig.formats.recordings import is_recording
from uffmig.formats.schema.graphdef_pb2 import GraphDef
from uffmig.frontend.graph import spec_of
from uffmig.frontend.wirings import wirings_of
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import Absent, RunError, Runtime
from uffmig.runtimes.engine import BuiltEngine, EngineRuntime, is_engine, loaded_by_any
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.samples import has_free_batch
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.settings import Settings, tensorrts_for
from uffmig.transforms.repair.sizes import check_sizes

FOR_UFF_ALONE = ("source", "reading", "ports", "keep_plugins", "target", *ROUNDING)
_UFF = (formats.UFF, formats.UFF_TEXT)
_WHY_UNUSED = {
    "plugin_map": "it is for a frozen graph, or for a UFF file with --source",
    "precision": "it is for an engine, or for a UFF file that is not the reference",
}


@dataclass
class Lineup:
    """Of several files, the first is the reference, and is not converted to a lower precision."""

    paths: Sequence[Path]
    runtime: str | Sequence[str]
    options: ModelOptions
    settings: Settings
    progress: Progress
    _used: set[str] = field(init=False, default_factory=lambda: {"outputs", "shapes", "key"})
    _scratch: Path = field(init=False)
    _scratch_files: int = field(init=False, default=0)

    @property
    def model_options(self) -> ModelOptions:
        """`tf32` can describe an engine, but cannot be written into a model."""
        return self.options | {"precision": "fp32"} if self.options.get("precision") == "tf32" else self.options

    def protect_from(self, destination: Path, choice: InputChoice) -> None:
        for path in self.paths:
            protect_with_data(destination, path, self.model_options, *choice.files, *self.settings.plugin_libs)

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[Candidate]]:
        check_options(self.model_options)
        files = {
            at: formats.open_shared(path, self.options.get("key"))
            for at, path in enumerate(self.paths)
            if not (is_engine(path) or is_npz(path) or is_recording(path))
        }
        is_secret = any(file.encrypted for file in files.values())
        with scratch_in_memory(is_secret), tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            self._scratch = Path(scratch)
            yield self._open(files)

    def _open(self, files: dict[int, formats.ModelFile]) -> list[Candidate]:
        paths, tensorrts = self.paths, tensorrts_for(files, self.runtime, self.settings)
        last_uff = max((at for at, file in files.items() if file.format in _UFF), default=0)
        sides: dict[int, Candidate] = {}
        for at, path in enumerate(paths):
            if at in files:
                may_round = at > 0 or len(paths) == 1
                sides[at] = self._model(files[at], tensorrts.get(at), may_round, is_last_uff=at == last_uff)
            elif is_engine(path):
                sides[at] = self._engine(path)
            elif is_recording(path):
                sides[at] = recorded(path)
        known = [entry for side in sides.values() for entry in side.inputs]
        for at, path in enumerate(paths):
            if at not in sides:
                sides[at] = recorded(path, known)
        if sum(file.format != formats.ONNX for file in files.values()) > 1:  # an option may be meant for another one
            for side in sides.values():
                side.notes = [note for note in side.notes if NO_EFFECT not in note.message]
        sides[0].notes += self._idle_options(sides.values(), files.values(), builds=bool(tensorrts))
        return _labelled([self._with_chosen_outputs(sides[at]) for at in range(len(paths))])

    def _idle_options(
        self, sides: Collection[Candidate], files: Collection[formats.ModelFile], *, builds: bool
    ) -> list[Finding]:
        settings, notes = self.settings, []
        for name in sorted(self.options.keys() - self._used):
            notes += without_effect(self.options, [name], _WHY_UNUSED.get(name, "it applies to none of these files"))
        given = {"precise": settings.precise, "plugin_libs": settings.plugin_libs, "tensorrt": settings.pythons}
        if not builds:
            notes += without_effect(given, ["precise"], "no engine is built without --runtime tensorrt")
            if all(side.format != "engine" for side in sides):
                notes += without_effect(given, ["plugin_libs", "tensorrt"], "none of these files runs on TensorRT")
                if settings.max_batch > 1 and any(side.recording for side in sides):
                    notes += without_effect(vars(settings), ["max_batch"], "the recording dictates the inputs")
        if all(file.format == formats.ONNX for file in files):  # a source graph refuses a name that it lacks
            sized = [entry for side in sides for entry in side.inputs if self._given_shape(entry) is not None]
            notes += self._unknown("shapes", sized, "none of these files has an input of that name and shape")
            outputs = [entry for side in sides for entry in side.outputs]
            notes += self._unknown("outputs", outputs, "none of these files has such an output")
        if not any(file.format in (formats.ONNX, *_UFF) for file in files):
            notes += without_effect({"runtime": self.runtime}, ["runtime"], "it is for ONNX and UFF files")
        if not any(file.encrypted for file in files):
            notes += without_effect(self.options, ["key"], "none of these files is encrypted")
        return notes

    def _unknown(self, option: Literal["shapes", "outputs"], bindings: Sequence[Binding], why: str) -> list[Finding]:
        known = {common_name(entry.name) for entry in bindings}
        names = tuple(name for name in self.options.get(option) or () if common_name(name) not in known)
        return [Finding(message=f"{flag_of(option)}{NO_EFFECT}{why}.", nodes=names)] if names else []

    def _model(self, file: formats.ModelFile, trt: TensorRT | None, may_round: bool, *, is_last_uff: bool) -> Candidate:
        if file.format == formats.ONNX:
            self.progress(f"Reading {file.path}")
            return self._onnx(file, file.path, trt)
        is_uff = file.format in _UFF
        left_out = {"key", "via"} if is_uff else {"key", *FOR_UFF_ALONE}  # the file is decoded by now
        if is_uff and not self.options.get("source"):
            left_out.add("plugin_map")
        is_parsed = trt is not None and file.format == formats.UFF and not why_converted(trt, self.options)
        may_round = may_round or (is_parsed and is_last_uff)  # the old engine is the reference as it was deployed
        if not may_round or self.options.get("precision") == "tf32":
            left_out.update(ROUNDING)
        options = cast(ModelOptions, {key: value for key, value in self.options.items() if key not in left_out})
        self._used |= options.keys()
        if trt and is_parsed:
            return self._old_engine(UffAsGiven.read(file, options, self.progress), trt)
        model = load(file, options, self.progress)
        translation = translate_as_chosen(model, self.progress)
        wirings, detects = wirings_for(model, translation), detecting(model, translation)
        if is_uff:
            conversion = translation.write_onnx(self._scratch_file(".onnx"))
            side = self._onnx(formats.open_model(conversion.path), file.path, trt)
            side.format, side.notes, side.readings = file.format, list(conversion.notes), conversion.readings
            if detects:
                side.detector, side.scalings = detects.detector, detects.scalings
            if trt:
                message = f"This is not the old engine, but its conversion to ONNX: {why_converted(trt, options)}."
                side.notes.append(Finding(message=message, nodes=(file.path.name,)))
        else:
            side = _frozen(model, translation, detects)
        side.wirings = wirings
        return side

    def _old_engine(self, given: UffAsGiven, trt: TensorRT) -> Candidate:
        translation = given.translation
        engine = given.build(trt, self._scratch_file(".engine"), self.settings.max_batch, self.progress)
        outputs = given.outputs_of(engine)
        runtime = given.runtime(engine, outputs, trt)
        runtime.name = f"{trt.label}'s UFF parser on {trt.gpu}"
        detects = detecting(given.model, translation) if translation.graph.outputs else None
        return replace(
            candidate_of(translation, detects, runtime),
            format=formats.UFF,
            precision=translation.options.get("precision", "fp32"),
            outputs=outputs,
            batches=self._batches(translation.inputs()),
            notes=list(engine.notes),
        )

    def _batches(self, inputs: Sequence[Binding]) -> range | None:
        """Those of an engine that is built here."""
        return range(1, self.settings.max_batch + 1) if any(map(has_free_batch, inputs)) else None

    def _onnx(self, file: formats.ModelFile, source: Path, trt: TensorRT | None) -> Candidate:
        model = read_onnx(file)
        check_sizes(model, source)
        declared, outputs = bindings_of(model)
        for entry in declared:
            if entry.dtype in (None, "object"):
                raise InputError(f"{source}: the input {entry.name} is no tensor of numbers, so it cannot be fed.")
        start = functools.partial(self._start, source, declared, trt)
        return Candidate(
            source,
            file.format,
            precision_of(model),
            tuple(map(self._sized, declared)),
            outputs,
            start(file.plain_path),
            batches=self._batches(declared) if trt else None,
            layers=OnnxLayers(model, start),
            constant_outputs=constant_outputs(model.graph),
        )

    def _start(self, source: Path, inputs: Sequence[Binding], trt: TensorRT | None, path: Path) -> Runtime:
        if trt is None:
            return OnnxRuntime(path)
        return BuiltEngine(trt, path, inputs, self._scratch_file(".engine"), source, self.settings)

    def _given_shape(self, entry: Binding) -> Sequence[int] | None:
        """That of `--shape`, if it fits. It may be meant for another side, in another layout."""
        shapes = {common_name(name): shape for name, shape in (self.options.get("shapes") or {}).items()}
        given = shapes.get(common_name(entry.name))
        if given is None or entry.shape is None:
            return given
        sizes = zip(entry.shape, given, strict=False)
        if len(entry.shape) != len(given) or any(isinstance(old, int) and new not in (old, -1) for old, new in sizes):
            return None
        return given

    def _sized(self, entry: Binding) -> Binding:
        """`--shape` fills in free sizes."""
        given = self._given_shape(entry)
        if given is None:
            return entry
        sizes = zip(entry.shape or ("?",) * len(given), given, strict=True)
        return replace(entry, shape=tuple(new if new > 0 and axis else old for axis, (old, new) in enumerate(sizes)))

    def _engine(self, path: Path) -> Candidate:
        self.progress(f"Loading {path}")
        self._used.add("precision")
        elsewhere = "Record it on its own host, with `uffmig record --script`, and compare the recording."
        try:
            trt, (inputs, outputs, batches) = loaded_by_any(path, self.settings.for_engines())
        except MissingComponentError as error:
            raise MissingComponentError(
                f"Cannot run the engine {path}: {str(error).rstrip('.')}. {elsewhere}"
            ) from error
        except RunError as error:
            raise InputError(
                f"{path}: {error}\nAn engine needs the TensorRT that built it (--tensorrt), and its --plugin-lib. "
                f"{elsewhere}"
            ) from error
        runtime = EngineRuntime(path, [entry.name for entry in outputs], trt)
        precision = self.options.get("precision", "fp32")
        return Candidate(path, "engine", precision, inputs, outputs, runtime, batches=batches)

    def _with_chosen_outputs(self, side: Candidate) -> Candidate:
        """A source graph was cut at the outputs that -O names. Other files can only leave some out."""
        wanted = {common_name(name) for name in self.options.get("outputs", ())}
        if side.format not in (formats.ONNX, "engine", "recording", "npz"):
            return side
        names = [common_name(entry.name) for entry in side.outputs]
        if wanted.isdisjoint(names):
            return side
        if len(names) == 2 and names[1] == f"{names[0]}_1" and (side.outputs[0].shape or ())[-1:] == (7,):
            return side  # NMS_TRT's detections mean nothing without their count
        side.ignored = {e.name for e, name in zip(side.outputs, names, strict=True) if name not in wanted}
        return side

    def _scratch_file(self, suffix: str) -> Path:
        self._scratch_files += 1
        return self._scratch / f"{self._scratch_files}{suffix}"


def wirings_for(model: SourceModel, translation: Translation) -> list[Wiring]:
    wirings = wirings_of(translation.graph, None)
    if not wirings or isinstance(model.proto, GraphDef):
        return wirings
    as_stored = replace(model, options=model.options | {"ports": None}, trusts_source_ports=False).read()
    return wirings_of(translation.graph, {name for name, node in as_stored.nodes.items() if spec_of(node).ports_lost})


def _frozen(model: SourceModel, translation: Translation, detects: Detecting | None) -> Candidate:
    """TensorFlow also runs what uffmig cannot convert, so only the inputs need to be free of blockers."""
    assert model.original is not None
    side = on_tensorflow(model, translation, detects)
    if any(entry.shape is None for entry in side.inputs):
        translation.require_no_blockers()
    if isinstance(side.runtime, Absent):
        raise InputError(f"TensorFlow cannot run {model.path} as it is mapped: {side.runtime.why}.")
    if isinstance(side.runtime, ExportedDetections):
        side.outputs += (Binding(name=FLOORS, dtype="float32", shape=None),)
    side.layers, side.notes = FrozenLayers(model.original, translation), list(translation.map_notes)
    return side


def _labelled(sides: list[Candidate]) -> list[Candidate]:
    """Each gets the shortest label that tells it from the others."""
    levels = [
        [side.path.name for side in sides],
        [str(side.path) for side in sides],
        [f"{side.path.name} on {side.runtime.name.split(' on ')[0]}" for side in sides],
        [f"{side.path.name} ({number})" for number, side in enumerate(sides, 1)],
    ]
    for at, side in enumerate(sides):
        side.label = next(labels[at] for labels in levels if labels.count(labels[at]) == 1)
    return sides
