"""Build an engine from an ONNX file, to keep it or only to ask whether the target takes the model."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uffmig.core.errors import InputError, MissingComponentError, WriteError, suggest
from uffmig.core.files import atomic
from uffmig.core.findings import Finding
from uffmig.core.limits import check_max_batch
from uffmig.core.results import Binding, Check, Engine
from uffmig.core.targets import Target
from uffmig.core.text import shell_word
from uffmig.runtimes.trt.driver.client import Worker
from uffmig.runtimes.trt.driver.failures import DriverError
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.int8_convolutions import write_without_int8_convolutions
from uffmig.runtimes.trt.settings import Settings
from uffmig.runtimes.trt.short_sums import write_with_short_sums

_RTX_ROUNDS = "For float32 accuracy this engine is built with NVIDIA_TF32_OVERRIDE=0, and runs only with it set."


def build_engine(
    trt: TensorRT,
    onnx_path: Path,
    destination: Path,
    source: Path,
    settings: Settings,
    shapes: Mapping[str, Sequence[int]],
) -> Engine:
    """`source` is the file that the user named, for messages."""
    max_batch, sizes = settings.max_batch, {name: list(map(int, shape)) for name, shape in shapes.items()}
    with tempfile.TemporaryDirectory(prefix="uffmig-") as folder:
        if settings.precise:
            write_with_short_sums(onnx_path, Path(folder, "precise.onnx"))
            onnx_path = Path(folder, "precise.onnx")
        if trt.is_rtx and write_without_int8_convolutions(onnx_path, Path(folder, "rtx.onnx")):
            onnx_path = Path(folder, "rtx.onnx")
        with trt.worker() as worker:
            require_buildable(source, _sized(source, _parse(trt, worker, onnx_path, source), sizes), max_batch)
            try:
                built = worker.ask("build", max_batch=max_batch, shapes=sizes)
            except DriverError as error:
                raise InputError(f"{trt.label} cannot build {source}: {error.reason}") from error
    with atomic(destination) as scratch:
        scratch.write_bytes(built["plan"])
    inputs = as_bindings(built["inputs"])
    is_free = any("batch" in (entry.shape or ()) for entry in inputs)
    notes = [_RTX_ROUNDS] if trt.is_rtx else []
    if max_batch > 1 and not is_free:
        notes.append(f"--max-batch {max_batch} has no effect: the model's batch size is fixed.")
    return Engine(
        path=destination,
        tensorrt=trt.label,
        max_batch=max_batch if is_free else None,
        precise=settings.precise,
        inputs=inputs,
        outputs=as_bindings(built["outputs"]),
        notes=tuple(Finding(message=note, is_task=note == _RTX_ROUNDS) for note in notes),
    )


def require_buildable(source: Path, inputs: Sequence[Binding], max_batch: int = 1) -> None:
    """Only the batch has a range that can be assumed."""
    blockers = []
    for entry in inputs:
        if entry.shape and not isinstance(entry.shape[0], int):
            check_max_batch(max_batch, math.prod(size for size in entry.shape if isinstance(size, int)), entry.name)
        if entry.shape and not all(isinstance(size, int) for size in entry.shape[1:]):
            sizes = [str(size) if isinstance(size, int) else "SIZE" for size in entry.shape]
            sizes[0] = sizes[0].replace("SIZE", "-1")
            flag = f"--shape {shell_word(entry.name)}:{'x'.join(sizes)}"
            message = f"only its batch may be free. Give the other sizes with {flag}."
            blockers.append(Finding(message=message, nodes=(entry.name,)))
    if blockers:
        raise InputError(f"Cannot build an engine from {source}:", blockers)


def as_bindings(sent: Sequence[Mapping[str, Any]]) -> tuple[Binding, ...]:
    return tuple(Binding(name=entry["name"], dtype=entry["dtype"], shape=tuple(entry["shape"])) for entry in sent)


def _parse(trt: TensorRT, worker: Worker, path: Path, source: Path) -> tuple[Binding, ...]:
    """Returns the inputs."""
    if path.is_relative_to("/proc/self"):  # a decrypted model, in our memory
        path = Path("/proc", str(os.getpid()), path.relative_to("/proc/self"))
    try:
        return as_bindings(worker.ask("parse_onnx", path=os.fsencode(path.absolute())))
    except DriverError as error:
        faults = [
            Finding(message=" ".join(text.split())[:400], nodes=(node,) if node else ()) for node, text in error.faults
        ]
        if any("plugin" in fault.message.lower() for fault in faults):
            faults += [Finding(message=f"{lib} did not load: {why}") for lib, why in trt.plugin_faults.items()]
            if trt.is_rtx:
                faults.append(Finding(message="Plugins written for TensorRT need TensorRT itself, not TensorRT-RTX."))
        raise InputError(f"{trt.label} cannot parse {source}:{'' if faults else ' ' + error.reason}", faults) from error


def _sized(source: Path, inputs: Sequence[Binding], shapes: Mapping[str, list[int]]) -> list[Binding]:
    by_name = {entry.name: entry for entry in inputs}
    for name, shape in shapes.items():
        if name not in by_name:
            raise InputError(f"{source} has no input {name}, which --shape names.{suggest(name, by_name)}")
        declared = [size if isinstance(size, int) else -1 for size in by_name[name].shape or ()]
        fits = len(declared) == len(shape) and all(
            new == old or (old == -1 and 0 < new < 2**31) for old, new in zip(declared, shape, strict=True)
        )
        if not fits:
            raise InputError(f"{source}: --shape gives {name} the shape {shape}, which does not fit {declared}.")
        by_name[name] = Binding(name=name, dtype=None, shape=tuple(size if size >= 0 else "?" for size in shape))
    return list(by_name.values())


def try_build(
    path: Path, target: Target, inputs: Sequence[Binding], settings: Settings, source: Path
) -> tuple[Check, InputError | None]:
    """Ask the real parser and builder, if the target is a TensorRT at hand."""
    name = "TensorRT builds it"
    try:
        require_buildable(source, inputs)
    except InputError as error:
        return Check(name=name, status="not run", detail=" ".join(str(error).split())), None
    shapes = {e.name: [size if isinstance(size, int) else -1 for size in e.shape] for e in inputs if e.shape}
    try:
        at_hand = settings.tensorrts()
        fitting = [trt for trt in at_hand if target.includes(trt.is_rtx, trt.version)]
        if not fitting:
            why = f"{' and '.join(trt.label for trt in at_hand)} is installed, and is not the target"
            return Check(name=name, status="not run", detail=f"{why}. Name the target's Python with --tensorrt"), None
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            build_engine(fitting[-1], path, Path(scratch, "trial.engine"), source, settings, shapes)
    except MissingComponentError as error:
        return Check(name=name, status="not run", detail=str(error)), None
    except WriteError:
        raise
    except InputError as error:
        return Check(name=name, status="failed", detail=" ".join(str(error).split())), error
    return Check(name=name, status="passed", detail=fitting[-1].label), None
