"""Pair a model that is ready to be written with what it is to be judged by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.api.steps.references import combined_detector, count_outputs, detecting, reference_at, reference_for
from uffmig.api.steps.routes import source_to_onnx
from uffmig.comparison.detections import Detector
from uffmig.comparison.images import USUAL_SCALINGS, Scaling
from uffmig.compat.fallback.route import Converted, reason_for_tf2onnx, through_tf2onnx
from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress, quiet
from uffmig.core.results import Check
from uffmig.core.tensors import Feed
from uffmig.core.text import shell_word
from uffmig.formats.model_files import ONNX, ModelFile
from uffmig.formats.onnx_model import plugin_nodes
from uffmig.frontend.reference.frozen_graph import FrozenGraph
from uffmig.lowering.draft import Draft, onnx_draft
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation
from uffmig.runtimes.base import RunError, Runtime
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.original_onnx import OriginalOnnx
from uffmig.runtimes.samples import Samples

HAS_PLUGINS = "ONNX Runtime cannot run TensorRT plugins"
_UNROLLED = "Unrolled suppression is exact"


@dataclass
class Subject:
    """A reference that cannot be had is given as the reason why."""

    draft: Translation | Draft
    reference: Runtime | str
    uses_half: bool
    has_plugins: bool = False
    model: SourceModel | None = None  # of a UFF file or a frozen graph
    reference_name: str = "TensorFlow"
    drawn_as: Mapping[str, Any] = field(default_factory=dict)  # the input types of the reference
    detector: Detector | None = None
    counts: set[str] = field(default_factory=set)  # outputs that are compared, but need not move
    scalings: Sequence[Scaling] = USUAL_SCALINGS
    second: Draft | str | None = None  # tf2onnx's model beside ours, or why it has none

    @property
    def precision(self) -> str:
        return "fp16" if self.uses_half else "fp32"

    def runtime(self, written: Path, feed: Feed) -> Runtime | str:
        """ONNX Runtime on the written model. If it cannot run the original either, that is no fault of ours."""
        if self.has_plugins:
            return HAS_PLUGINS
        runtime = OnnxRuntime(written)
        if isinstance(self.reference, OriginalOnnx) and _failure(runtime, feed):
            self.reference = (why := _failure(self.reference, feed)) or self.reference
            return why or runtime
        return runtime


def _failure(runtime: Runtime, feed: Feed) -> str | None:
    try:
        runtime.run([feed])
    except RunError as error:
        return f"on the original too, {error}"
    return None


def subject_of(file: ModelFile, options: ModelOptions, progress: Progress, *destinations: Path) -> Subject:
    """`destinations` are refused if they hold the model's external data."""
    if file.format == ONNX:
        return _onnx_subject(file, onnx_draft(file, options, progress, *destinations))
    return source_subject(load(file, options, progress), progress)


def source_subject(model: SourceModel, progress: Progress) -> Subject:
    translation = source_to_onnx(model, progress, prefers_own=model.options.get("via") == "tf2onnx")
    if isinstance(translation, Converted):
        tensorflow = reference_at(model, translation.graph, translation.bound, None)
        return Subject(translation, tensorflow, translation.uses_half(), model=model)
    translation.require_no_blockers()
    lowering, detects = translation.lowering, detecting(model, translation)
    reference = detects.reference if detects else reference_for(model, translation)
    return Subject(
        translation,
        reference,
        lowering.uses_half(),
        lowering.keeps_plugins(),
        model,
        drawn_as=reference.input_types if isinstance(reference, FrozenGraph) else {},
        detector=detects.detector if detects else combined_detector(translation),
        counts=count_outputs(translation),
        scalings=detects.scalings if detects else USUAL_SCALINGS,
        second=_second(model, translation, progress, is_detector=bool(detects)),
    )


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
    has_plugins = any(not node.domain.startswith("com.microsoft") for node in plugin_nodes(draft.model))
    reference = HAS_PLUGINS if has_plugins else OriginalOnnx(file, draft.before[0])
    return Subject(draft, reference, draft.uses_half(), has_plugins, reference_name=OriginalOnnx.name)


def unrolling_check(model: SourceModel, samples: Samples | None, scratch: Path) -> Check:
    """Both forms are run in FP32, where they are equal to the bit unless a chain is too long."""
    if samples is None:
        return Check(name=_UNROLLED, status="not run", detail="the model did not run")
    results = []
    for form in ("exact", "unrolled"):
        options = model.options | {"nms": form, "precision": "fp32", "calibration": None, "all_layers": False}
        written = source_subject(replace(model, options=options), quiet).draft.write_onnx(scratch / "suppression.onnx")
        try:
            results.append(OnnxRuntime(written.path).run(samples.feeds))
        except RunError as error:
            return Check(name=_UNROLLED, status="not run", detail=str(error))
    wrong = sum(not all(map(np.array_equal, *pair)) for pair in zip(*results, strict=True))
    if wrong:
        detail = f"{wrong} of {len(samples.feeds)} runs have longer chains of overlaps. Use --nms exact or --nms plugin"
        return Check(name=_UNROLLED, status="failed", detail=detail)
    return Check(name=_UNROLLED, status="passed", detail=f"on {samples.description}")
