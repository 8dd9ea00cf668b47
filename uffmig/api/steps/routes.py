"""Choose the way from a model file to ONNX."""

from __future__ import annotations

from pathlib import Path

from uffmig.compat.fallback.route import Converted, reason_for_tf2onnx, through_tf2onnx
from uffmig.core.collector import collector_paused
from uffmig.core.options import ModelOptions
from uffmig.core.progress import Progress
from uffmig.formats.model_files import ONNX, ModelFile
from uffmig.lowering.draft import Draft, onnx_draft
from uffmig.lowering.readings import translate_as_chosen
from uffmig.lowering.source_model import SourceModel, load
from uffmig.lowering.translation import Translation


def to_onnx(file: ModelFile, options: ModelOptions, progress: Progress, *destinations: Path) -> Draft:
    """`destinations` are the files that the command will write besides, which must not be the model's data."""
    if file.format == ONNX:
        return onnx_draft(file, options, progress, *destinations)
    with collector_paused():  # its next run then frees the source graph, whose memory the assembly reuses
        converted = source_to_onnx(load(file, options, progress), progress)
        if isinstance(converted, Draft):
            return converted
        make_draft = converted.drafter()
        del converted
    return make_draft()


def source_to_onnx(model: SourceModel, progress: Progress, *, prefers_own: bool = False) -> Translation | Converted:
    """`prefers_own` is for a caller that will ask tf2onnx too, and hold the two against each other."""
    translation = translate_as_chosen(model, progress)
    reason = reason_for_tf2onnx(model, translation)
    if reason is None or (prefers_own and not translation.blockers):
        return translation
    return through_tf2onnx(model, translation, reason, progress)
