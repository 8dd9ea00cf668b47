"""Evidence for a repair: the same numbers before and after."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.differences import HALF_TOLERANCE, TOLERANCE, flaw_of, worst_difference
from uffmig.core import limits
from uffmig.core.errors import InputError
from uffmig.core.results import Binding, Check
from uffmig.core.tensors import Feed, Results
from uffmig.formats.onnx_graphs import Bindings
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import LimitError, OnnxRuntime
from uffmig.runtimes.samples import Samples, random_samples
from uffmig.runtimes.unpadded import Padded, Unpadded

_SAME = "Mended model matches the original"
_FREE_SIZE = 64  # for an axis other than the batch: a multiple of every usual stride


def same_numbers(
    paths: tuple[Path, Path],
    before: Bindings,
    after: Bindings,
    padded: Padded,
    given: Samples | None,
) -> Check:
    """Every range of inputs on which the original gives finite numbers must agree."""
    if not can_be_fed(after):
        return Check(name=_SAME, status="not run", detail="an input's shape or type is unknown. Give it with --shape")
    if any("complex" in (entry.dtype or "") for entry in before[1]):
        return Check(name=_SAME, status="not run", detail="complex outputs are not compared")
    inputs = sized_inputs(before, after)
    names = [entry.name for entry in before[1]]
    tolerance = HALF_TOLERANCE if any(entry.dtype == "float16" for entry in before[1]) else TOLERANCE
    original, mended = _Runner(paths[0]), Unpadded(_Runner(paths[1]), [entry.name for entry in after[1]], padded)
    worst, proving, why = 0.0, [], "the outputs are constant, empty or not finite on these inputs. Try --inputs"
    try:
        candidates = [given] if given else random_samples(inputs, 1, {})
    except InputError as error:
        return Check(name=_SAME, status="not run", detail=str(error))
    if any(np.dtype(entry.dtype).kind == "i" for entry in inputs):
        del candidates[2:]  # an integer may be a size or a trip count, and the last range is too large for those
    for samples in candidates:
        try:
            expected = original.run(samples.feeds)
        except LimitError as error:
            return Check(name=_SAME, status="not run", detail=f"the original does not run: {error}")
        except RunError as error:
            why = f"the original does not run ({error}). Try --shape or --inputs"
            continue
        if not all(np.isfinite(array).all() for run in expected for array in run if array.dtype.kind == "f"):
            continue
        try:
            got = mended.run([{e.name: feed[e.name].astype(e.dtype) for e in after[0]} for feed in samples.feeds])
        except RunError as error:
            return Check(name=_SAME, status="failed", detail=str(error))
        found = worst_difference(names, got, expected, tolerance)
        if not found.passes and not worst_difference(names, original.run(samples.feeds), expected, tolerance).passes:
            return Check(name=_SAME, status="not run", detail="the original gives other numbers on each run")
        if not found.passes:
            detail = found.fault or f"is off by {found.error:.1e} (allowed {found.allowed:.0e})"
            return Check(name=_SAME, status="failed", detail=f"{found.output} {detail}, on {samples.description}")
        worst = max(worst, found.error)
        if any(_tells(runs, tolerance) for runs in zip(*expected, strict=True)):
            proving.append(samples)
    if not proving:
        return Check(name=_SAME, status="not run", detail=why)
    where = " and ".join(dict.fromkeys((original.name, mended.name)))
    detail = f"largest error {worst:.1e} on {sum(len(s.feeds) for s in proving)} inputs, in {where}"
    return Check(name=_SAME, status="passed", detail=detail, error=worst)


def can_be_fed(bindings: Bindings) -> bool:
    return all(entry.shape is not None and entry.dtype not in (None, "object") for entry in bindings[0])


def sized_inputs(before: Bindings, after: Bindings) -> list[Binding]:
    return [replace(old, shape=_sized(new)) for old, new in zip(before[0], after[0], strict=True)]


def _sized(entry: Binding) -> tuple[int | str, ...]:
    return tuple(
        size if isinstance(size, int) or not axis else _FREE_SIZE for axis, size in enumerate(entry.shape or ())
    )


def _tells(runs: Sequence[np.ndarray], tolerance: float) -> bool:
    """An output proves something if its values, or its number of rows, follow the input."""
    return len({run.shape for run in runs[:-1]}) > 1 or not flaw_of(runs, tolerance)


class _Runner:
    """ONNX's own evaluator steps in for kernels that ONNX Runtime lacks, and for ill-typed nodes."""

    def __init__(self, path: Path) -> None:
        self._path, self._runtime, self.name = path, OnnxRuntime(path), "ONNX Runtime"

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        try:
            return self._runtime.run(feeds)
        except LimitError:
            raise
        except RunError as refusal:
            try:
                results = [_evaluated(self._path, feed) for feed in feeds]
            except LimitError:
                raise
            except Exception:  # the evaluator raises whatever NumPy does
                raise refusal from None
            self.name = "ONNX's reference evaluator"
            return results


def _evaluated(path: Path, feed: Feed) -> Results:
    from onnx.reference import ReferenceEvaluator

    class Evaluator(ReferenceEvaluator):
        """A Loop's body gets one too, and runs it on each trip."""

        def run(self, *arguments: Any, **options: Any) -> Any:
            if time.monotonic() > deadline:
                raise LimitError.of_time()
            return super().run(*arguments, **options)

    evaluator = Evaluator(os.fspath(path))
    deadline = time.monotonic() + limits.MAX_LOOP_SECONDS
    with np.errstate(all="ignore"):
        return [np.asarray(array) for array in evaluator.run(None, feed)]
