"""The steps of `fix` for an ONNX model."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from uffmig.diagnoses import Repair
from uffmig.errors import InputError
from uffmig.limits import MAX_FILE_BYTES
from uffmig.onnx_graphs import Bindings, bindings_of, fix_input_sizes
from uffmig.options import ModelOptions, given_options, require_onnx_options
from uffmig.progress import Progress
from uffmig.reading.formats import ModelFile
from uffmig.reading.onnx_model import read_onnx
from uffmig.repair import telling
from uffmig.repair.editing import Fault
from uffmig.repair.facts import FILE_SIZE
from uffmig.repair.proof import same_numbers, try_build
from uffmig.repair.sweep import Outcome, Sighting, repair
from uffmig.results import Check
from uffmig.targets import parse_target
from uffmig.writing.onnx_file import save_onnx


def open_and_repair(
    file: ModelFile, options: ModelOptions, has_plugins: bool, progress: Progress
) -> tuple[ir.Model, Bindings, Outcome]:
    """The model as the rules leave it, and its bindings before them."""
    require_onnx_options(file.path, options)
    if given_options(options) & {"precision", "calibration"}:
        raise InputError(f"check and fix keep the precision of {file.path}. `uffmig convert --precision` changes it.")
    size, model = len(file.content), read_onnx(file)
    fix_input_sizes(model, options.get("shapes") or {}, file.path)
    before, target = bindings_of(model), parse_target(options.get("target"))
    progress(f"Checking {file.path} against {target.label}")
    outcome = repair(model, target, has_plugins=has_plugins)
    if size > MAX_FILE_BYTES:
        moved = Sighting(
            Fault(FILE_SIZE, "moves the weights into a file of their own", detail=f"it has {size} bytes"), ""
        )
        outcome.before, outcome.mended = [moved, *outcome.before], [moved, *outcome.mended]
    return model, before, outcome


def mend_onnx(
    file: ModelFile,
    path: Path,
    options: ModelOptions,
    data: Path | None,
    plugin_libs: Sequence[Path],
    progress: Progress,
) -> Repair:
    source, target = file.path, parse_target(options.get("target"))
    model, before, outcome = open_and_repair(file, options, bool(plugin_libs), progress)
    after = bindings_of(model)
    save_onnx(model, path, source, validate=False)  # TensorRT takes more than the checker; the checks below decide
    del model

    blockers, checks = telling.left_blockers(outcome), []
    if outcome.mended or data:
        progress("Comparing it with the original")
        checks.append(same_numbers((file.plain_path, path), before, after, outcome.padded, data))
    if blockers:
        checks.append(Check(name="TensorRT builds it", status="not run", detail="blockers remain"))
    else:
        checks.append(try_build(path, target, after[0], plugin_libs, path)[0])
    return Repair(
        model=source,
        model_format=file.format,
        path=path,
        inputs_before=before[0],
        outputs_before=before[1],
        inputs=after[0],
        outputs=after[1],
        notes=(*file.notes, *telling.notes(outcome, before, after)),
        target=target.label,
        changes=telling.changes(outcome),
        blockers=blockers,
        checks=tuple(checks),
    )
