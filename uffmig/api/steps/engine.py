"""The steps of `build`."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

from uffmig.api.steps.old_engine import UffAsGiven, why_converted
from uffmig.api.steps.routes import to_onnx
from uffmig.compat.fallback.route import Converted
from uffmig.core.errors import InputError
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions, given_options
from uffmig.core.progress import Progress
from uffmig.core.results import Engine
from uffmig.core.targets import older_target
from uffmig.formats.model_files import ONNX, UFF, ModelFile
from uffmig.formats.onnx_model import read_onnx
from uffmig.lowering.draft import Draft
from uffmig.lowering.translation import Translation
from uffmig.runtimes.trt.onnx_engines import build_engine
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.trt.uff_engines import OldEngineError
from uffmig.transforms.repair.shapes import infer_shapes
from uffmig.transforms.repair.sizes import check_sizes

_IMPLICIT = (
    "The UFF parser built this engine. Its batch is implicit, so run it with enqueue(batch, ...), and it computes what "
    "that parser makes of the file, which `uffmig check --target 8.5` tells. For an engine with an explicit batch, "
    "`uffmig convert` the file to ONNX, and build that."
)
_EXPLICIT = "The file was converted to ONNX instead, so the engine's batch is explicit"


def build_any(file: ModelFile, path: Path, settings: Settings, options: ModelOptions, progress: Progress) -> Engine:
    if file.format == ONNX and given_options(options) <= {"shapes", "key"}:
        _check_onnx(file, path)
        trt = settings.for_onnx()
        progress(f"Building the engine with {trt.label}")
        engine = build_engine(trt, file.plain_path, path, file.path, settings, options.get("shapes") or {})
        return _with_notes(engine, *file.notes_given(options))
    trt = settings.for_onnx()  # its absence should show before the long conversion
    if not options.get("target") and not trt.is_rtx:
        options = options | {"target": older_target(trt.version)}
    if file.format == UFF and settings.for_uff().has_uff_parser:
        return _from_uff(file, path, settings, options, progress)
    return _through_onnx(to_onnx(file, options, progress, path), file.path, path, settings, progress)


def _from_uff(file: ModelFile, path: Path, settings: Settings, options: ModelOptions, progress: Progress) -> Engine:
    trt = settings.for_uff()
    why = "the UFF parser cannot apply --precise" if settings.precise else why_converted(trt, options)
    if why:
        engine = _through_onnx(to_onnx(file, options, progress, path), file.path, path, settings, progress)
        return _with_notes(engine, Finding(message=f"{_EXPLICIT}: {why}."))
    given = UffAsGiven.read(file, options, progress)
    try:
        engine = given.build(trt, path, settings.max_batch, progress)
    except OldEngineError as refusal:
        said = str(refusal).rstrip(".")
        if given.translation.blockers:
            raise InputError(f"{said}.\nNor can uffmig convert it:", given.translation.blockers) from refusal
        engine = _through_onnx(given.translation, file.path, path, settings, progress)
        return _with_notes(engine, Finding(message=f"{said}. {_EXPLICIT}."))
    return _with_notes(engine, *file.notes_given(options), Finding(message=_IMPLICIT))


def _through_onnx(
    draft: Translation | Draft, source: Path, path: Path, settings: Settings, progress: Progress
) -> Engine:
    if isinstance(draft, Converted):
        draft.require_no_blockers()
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        conversion = draft.write_onnx(Path(scratch, "model.onnx"))
        trt = settings.for_onnx()
        progress(f"Building the engine with {trt.label}")
        return _with_notes(build_engine(trt, conversion.path, path, source, settings, {}), *conversion.notes)


def _with_notes(engine: Engine, *notes: Finding) -> Engine:
    return replace(engine, notes=(*notes, *engine.notes))


def _check_onnx(file: ModelFile, destination: Path) -> None:
    model = read_onnx(file, destination)
    infer_shapes(model)
    check_sizes(model, file.path)
