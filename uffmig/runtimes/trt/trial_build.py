"""A build that only asks whether the target takes a model."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from uffmig.core.errors import InputError, MissingComponentError, WriteError
from uffmig.core.results import Binding, Check
from uffmig.core.targets import Target
from uffmig.runtimes.trt.onnx_building import build_engine, require_buildable
from uffmig.runtimes.trt.settings import Settings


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
