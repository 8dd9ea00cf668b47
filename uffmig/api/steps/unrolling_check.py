"""Whether `--nms unrolled` has rounds enough for the inputs at hand."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from uffmig.api.steps.loading import Model
from uffmig.api.steps.subjects import source_subject
from uffmig.core.progress import quiet
from uffmig.core.results import Check
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.samples import Samples

_NAME = "Unrolled suppression is exact"


def unrolling_check(model: Model, samples: Samples | None, scratch: Path) -> Check:
    """Both forms are run in FP32, where they are equal to the bit unless a chain is too long."""
    if samples is None:
        return Check(name=_NAME, status="not run", detail="the model did not run")
    results = []
    for form in ("exact", "unrolled"):
        options = model.options | {"nms": form, "precision": "fp32", "calibration": None, "all_layers": False}
        written = source_subject(replace(model, options=options), quiet).draft.write_onnx(scratch / "suppression.onnx")
        try:
            results.append(OnnxRuntime(written.path).run(samples.feeds))
        except RunError as error:
            return Check(name=_NAME, status="not run", detail=str(error))
    wrong = sum(not all(map(np.array_equal, *pair)) for pair in zip(*results, strict=True))
    if wrong:
        detail = f"{wrong} of {len(samples.feeds)} runs have longer chains of overlaps. Use --nms exact or --nms plugin"
        return Check(name=_NAME, status="failed", detail=detail)
    return Check(name=_NAME, status="passed", detail=f"on {samples.description}")
