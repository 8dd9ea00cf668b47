"""Pair a model that is ready to be written with what it is judged by."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from uffmig.api.steps.references import combined_detector, count_outputs, detecting, on_tensorflow, tensorflow_at
from uffmig.api.steps.routes import source_to_onnx
from uffmig.comparison.candidate import Candidate
from uffmig.comparison.checks import failed, not_run, passed
from uffmig.compat.fallback.route import Converted, reason_for_tf2onnx, through_tf2onnx
from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Check
from uffmig.core.tensors import Feed
from uffmig.core.text import shell_word
from uffmig.core.tolerances import coarsest, precision_of
from uffmig.formats.model_files import ONNX, ModelFile
from uffmig.formats.onnx_model import plugin_nodes
from uffmig.frontend.graph import attr
from uffmig.frontend.surgery.control_flow import nodes_within
from uffmig.lowering.draft import Draft, onnx_draft
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import Absent, RunError, Runtime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.refitted import Refitted
from uffmig.runtimes.samples import Samples

HAS_PLUGINS = "ONNX Runtime cannot run TensorRT plugins"
_ORIGINAL = "the original"
_UNROLLED = "Unrolled suppression is exact"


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
