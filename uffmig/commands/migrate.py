"""`uffmig migrate`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from uffmig.errors import InputError, MissingComponentError
from uffmig.files import AnyPath, atomic, check_destination
from uffmig.progress import Progress, quiet
from uffmig.results import Check, Engine, Report

_BUILDS = "Engine builds"


def migrate(
    model: AnyPath,
    folder: AnyPath,
    *,
    max_batch: int = 1,
    source: AnyPath | None = None,
    inputs: AnyPath | None = None,
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int]] | None = None,
    uff_inputs: Mapping[str, Sequence[int]] | None = None,
    uff_nhwc: bool = False,
    progress: Progress = quiet,
) -> Report:
    """Convert a model, build its engine, compare the numbers, and write all three into `folder`.

    A check that fails or cannot run raises nothing: read `Report.verdict`. The arguments not listed
    here are those of `convert` and `build`.

    Args:
        source: The frozen graph that a UFF file came from, for TensorFlow to run as the reference.
        inputs: A .npy or .npz file of inputs to compare on, in place of seeded random ones.

    Raises:
        InputError: The model or an option was refused. Nothing was written.
    """
    from uffmig.commands.pipeline import translate
    from uffmig.engines.building import check_max_batch, require_buildable
    from uffmig.reading.formats import GRAPHDEF, GRAPHDEF_TEXT, open_model
    from uffmig.runtimes.frozen_graph import FrozenGraph
    from uffmig.verification.checks import Verifier, verdict_of
    from uffmig.verification.samples import load_samples, random_samples

    path, frozen, data = Path(model), Path(source) if source else None, Path(inputs) if inputs else None
    onnx_path, engine_path, report_path = _destinations(Path(folder), path, frozen, data)
    check_max_batch(max_batch)
    translation = translate(open_model(path), outputs, shapes, uff_inputs, uff_nhwc, progress)
    translation.require_no_blockers()
    require_buildable(path, translation.inputs())

    graph, lowering = translation.graph, translation.lowering
    if not frozen and graph.format in (GRAPHDEF, GRAPHDEF_TEXT):
        frozen = path
    ports = [port for port, _ in graph.outputs]
    tensorflow = FrozenGraph(frozen, translation.bound, ports, lowering.builder.freed_batch) if frozen else None
    if data:
        candidates = [load_samples(data, translation.inputs())]
    else:
        candidates = random_samples(translation.inputs(), max_batch, tensorflow.input_types if tensorflow else {})

    constant_outputs = translation.constant_outputs()
    conversion = translation.write_onnx(onnx_path)
    verifier = Verifier(conversion, constant_outputs, lowering.uses_half(), progress)
    del translation, graph, lowering  # the weights, before TensorRT makes its own copies
    progress("Building the engine")
    engine, built, missing = _try_to_build(onnx_path, engine_path, max_batch)
    checks = (
        Check(name="ONNX model is valid", status="passed", detail="onnx's full check"),
        built,
        *verifier.run(candidates, tensorflow, engine),
    )
    verdict, summary = verdict_of(checks)
    report = Report(
        verdict=verdict, summary=summary, checks=checks, conversion=conversion, engine=engine, missing=missing
    )
    with atomic(report_path) as scratch:
        scratch.write_text(report.to_json(), encoding="utf-8")
    return report


def _destinations(folder: Path, model: Path, *other_inputs: Path | None) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give -o a folder for the ONNX model, the engine and the report.")
    paths = [folder / f"{model.stem}.onnx", folder / f"{model.stem}.engine", folder / "report.json"]
    for path in paths:
        check_destination(path, model, *other_inputs)
    return paths


def _try_to_build(onnx_path: Path, engine_path: Path, max_batch: int) -> tuple[Engine | None, Check, tuple[str, ...]]:
    """The engine, the check, and the components that were missing."""
    from uffmig.engines.building import build_engine

    stale = f" {engine_path.name} is left from an earlier run." if engine_path.exists() else ""
    try:
        engine = build_engine(onnx_path, engine_path, onnx_path, max_batch, {})
    except MissingComponentError as error:
        return None, Check(name=_BUILDS, status="not run", detail=f"{error}{stale}"), ("TensorRT",)
    except InputError as error:
        return None, Check(name=_BUILDS, status="failed", detail=f"{error}{stale}"), ()
    batches = f", for batches up to {engine.max_batch}" if engine.max_batch else ""
    return engine, Check(name=_BUILDS, status="passed", detail=f"{engine.tensorrt}{batches}"), ()
