"""What must change in the application that loaded the old model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from uffmig.core.findings import Task, as_finding
from uffmig.core.options import ModelOptions
from uffmig.core.results import Conversion

if TYPE_CHECKING:
    from uffmig.core.report import Report

_RUNTIME_CALLS = Task(
    "In your application, the batch is now the first axis of each binding. Set it with setInputShape "
    "(setBindingDimensions before TensorRT 8.5), call executeV2 or enqueueV3 in place of execute or enqueue, "
    "and find bindings by name. In its folder, `uffmig port .` writes that patch."
)
_DETECTNET = (
    "jetson-inference's detectNet expects raw scores and boxes from an .onnx file, and not these outputs. "
    "`uffmig migrate --for jetson-inference` writes a model for it."
)


def advised(report: Report, options: ModelOptions) -> Report:
    if report.conversion.model_format == "uff" or options.get("plugin_map"):
        report = noted(report, _RUNTIME_CALLS)
    return replace(report, conversion=with_detectnet_warning(report.conversion))


def with_detectnet_warning(conversion: Conversion) -> Conversion:
    shapes = [output.shape or () for output in conversion.outputs]
    is_ssd = [len(shape) for shape in shapes] == [4, 4] and shapes[0][3] == 7 and conversion.outputs[1].dtype == "int32"
    if not is_ssd:
        return conversion
    return replace(conversion, notes=(*conversion.notes, as_finding(_DETECTNET)))


def without_advice(report: Report) -> Report:
    """DeepStream makes the runtime calls itself."""
    notes = tuple(note for note in report.conversion.notes if note.message not in (_RUNTIME_CALLS, _DETECTNET))
    return replace(report, conversion=replace(report.conversion, notes=notes))


def noted(report: Report, *messages: str) -> Report:
    notes = (*report.conversion.notes, *map(as_finding, messages))
    return replace(report, conversion=replace(report.conversion, notes=notes))
