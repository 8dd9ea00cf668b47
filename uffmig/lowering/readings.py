"""A source model's translation in the reading that is wanted. Only a UFF file has two."""

from __future__ import annotations

from dataclasses import replace

from uffmig.core.errors import InputError
from uffmig.core.progress import Progress
from uffmig.core.results import Reading
from uffmig.formats.model_files import UFF
from uffmig.lowering.source_model import SourceModel
from uffmig.lowering.translation import Translation, translate


def translate_as_chosen(model: SourceModel, progress: Progress) -> Translation:
    """`translate`, in the reading that the user names or would expect."""
    graph = translate(model, progress)
    if model.format == UFF:
        from uffmig.lowering.reading_choice import chosen_translation  # with the whole model of the old parser

        return chosen_translation(model, as_plain(model), graph, progress)
    if model.options.get("reading") == "engine":
        raise InputError(f"--reading engine is for UFF files, and {model.path} is none. Leave it out.")
    return graph


def in_reading(model: SourceModel, reading: Reading) -> SourceModel:
    return replace(model, options=model.options | {"reading": reading})


def as_plain(model: SourceModel) -> SourceModel:
    """Without the options that keep ONNX Runtime from running it, or that round its numbers."""
    options = model.options | {"nms": "exact", "keep_plugins": False, "target": None}
    return replace(model, options=options | {"precision": "fp32", "calibration": None, "all_layers": False})
