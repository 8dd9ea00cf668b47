"""The steps of `fix` for an ONNX model."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from uffmig.comparison.checks import not_run
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.repair_proof import can_be_fed, inputs_for, same_numbers
from uffmig.core.diagnoses import Repair
from uffmig.core.errors import InputError, suggest
from uffmig.core.limits import MAX_FILE_BYTES
from uffmig.core.options import ROUNDING, ModelOptions, beyond_onnx, without_effect
from uffmig.core.progress import Progress
from uffmig.core.targets import parse_target
from uffmig.formats.etlt import scratch_in_memory
from uffmig.formats.model_files import ModelFile
from uffmig.formats.onnx_file import save_onnx
from uffmig.formats.onnx_graphs import Bindings, bindings_of, fix_input_sizes
from uffmig.formats.onnx_model import read_onnx
from uffmig.runtimes.trt.onnx_engines import try_build
from uffmig.runtimes.trt.settings import Settings
from uffmig.transforms.repair import findings
from uffmig.transforms.repair.facts import FILE_SIZE
from uffmig.transforms.repair.shapes import infer_shapes
from uffmig.transforms.repair.sites import Fault
from uffmig.transforms.repair.sweep import Outcome, Sighting, repair


def open_and_repair(
    file: ModelFile, options: ModelOptions, plugin_libs: Sequence[Path], progress: Progress, *destinations: Path
) -> tuple[ir.Model, Bindings, Outcome]:
    """The model as the rules leave it, and its bindings before them. No destination may hold its data."""
    size, model = len(file.content), read_onnx(file, *destinations)
    fix_input_sizes(model, options.get("shapes") or {}, file.path)
    _end_at(model, options.get("outputs", ()), file.path)
    before, target = bindings_of(model), parse_target(options.get("target"))
    progress(f"Checking {file.path} against {target.label}")
    outcome = repair(model, target, file.path, plugin_libs=plugin_libs)
    if size > MAX_FILE_BYTES:
        fault = Fault(FILE_SIZE, "moves the weights into a file of their own", detail=f"it has {size} bytes")
        moved = Sighting(fault, "")
        outcome.before, outcome.mended = [moved, *outcome.before], [moved, *outcome.mended]
    return model, before, outcome


def _end_at(model: ir.Model, names: Sequence[str], source: Path) -> None:
    if not names:
        return
    computed = {value.name or "": value for node in model.graph for value in node.outputs}
    for name in names:
        if name not in computed:
            raise InputError(f"{source} computes no tensor {name}, which -O names.{suggest(name, computed)}")
    model.graph.outputs[:] = [computed[name] for name in dict.fromkeys(names)]
    RemoveUnusedNodesPass()(model)
    infer_shapes(model)


@contextlib.contextmanager
def as_given(file: ModelFile, options: ModelOptions, *destinations: Path) -> Iterator[Path]:
    """The unmended model as a file that runtimes read. Call this before the file's content is spent."""
    if not options.get("outputs") and len(file.content) <= MAX_FILE_BYTES:
        yield file.plain_path
        return
    model = read_onnx(ModelFile(file.path, file.format, file.content), *destinations)
    _end_at(model, options.get("outputs", ()), file.path)
    with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
        save_onnx(model, Path(scratch, "given.onnx"), file.path, validate=False)
        del model
        yield Path(scratch, "given.onnx")


def mend_onnx(
    file: ModelFile, path: Path, options: ModelOptions, data: Path | None, settings: Settings, progress: Progress
) -> Repair:
    source, target = file.path, parse_target(options.get("target"))
    idle = beyond_onnx(source, options)
    idle += without_effect(options, ROUNDING, "fix keeps the precision, which `uffmig convert` changes")
    with scratch_in_memory(file.encrypted), as_given(file, options, path) as original:
        model, before, outcome = open_and_repair(file, options, settings.plugin_libs, progress, path)
        after = bindings_of(model)
        given = inputs_for(before, after, InputChoice(data)) if data and can_be_fed(after) else []
        save_onnx(model, path, source, validate=False)  # TensorRT takes more than the checker; the checks below decide
        del model
        blockers, checks = findings.left_blockers(outcome), []
        if outcome.mended or data:
            progress("Comparing it with the original")
            checks.append(same_numbers((original, path), before, after, outcome.padded, given))
    if blockers:
        checks.append(not_run("TensorRT builds it", "blockers remain"))
    else:
        checks.append(try_build(path, target, after[0], settings, path)[0])
    return Repair(
        model=source,
        model_format=file.format,
        path=path,
        inputs_before=before[0],
        outputs_before=before[1],
        inputs=after[0],
        outputs=after[1],
        notes=(*file.notes_given(options), *idle, *findings.notes(outcome, before, after)),
        target=target.label,
        changes=findings.changes(outcome),
        blockers=blockers,
        checks=tuple(checks),
    )
