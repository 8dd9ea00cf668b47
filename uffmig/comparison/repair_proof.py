"""The judge's ruling as the check of `fix`: the same numbers before and after a repair."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.comparison.checks import failed, not_run, passed
from uffmig.comparison.differences import HALF_TOLERANCE, TOLERANCE
from uffmig.comparison.inputs import InputChoice
from uffmig.comparison.judge import Judge, outcome_of, worst
from uffmig.core import limits
from uffmig.core.errors import InputError
from uffmig.core.isolation import isolated
from uffmig.core.results import Binding, Check
from uffmig.core.tensors import Feed, Results
from uffmig.formats.onnx_graphs import Bindings
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import LimitError, OnnxRuntime
from uffmig.runtimes.refitted import retyped
from uffmig.runtimes.samples import Samples
from uffmig.runtimes.unpadded import Padded, Unpadded

_SAME = "Mended model matches the original"
_FREE_SIZE = 64  # for an axis other than the batch: a multiple of every usual stride


def same_numbers(
    paths: tuple[Path, Path], before: Bindings, after: Bindings, padded: Padded, given: Sequence[Samples]
) -> Check:
    """Every range of inputs on which the original gives finite numbers must agree."""
    if not can_be_fed(after):
        return not_run(_SAME, "an input's shape or type is unknown. Give it with --shape")
    types = [entry.dtype or "" for entry in before[1]]
    if any(dtype.startswith(("complex", "object")) for dtype in types):
        return not_run(_SAME, "text and complex outputs are not compared")
    judge = Judge([entry.name for entry in before[1]], HALF_TOLERANCE if "float16" in types else TOLERANCE)
    original, mended = _Runner(paths[0]), Unpadded(_Runner(paths[1]), [entry.name for entry in after[1]], padded)
    try:
        alternatives = given or inputs_for(before, after, InputChoice())
    except InputError as error:
        return not_run(_SAME, str(error))
    largest, proving, why = 0.0, 0, "the outputs are constant, empty or not finite on these inputs. Try --inputs"
    for samples in alternatives:
        try:
            expected = original.run(samples.feeds)
        except LimitError as error:
            return not_run(_SAME, f"the original does not run: {error}")
        except RunError as error:
            why = f"the original does not run ({str(error).rstrip('.')}). Try --shape or --inputs"
            continue
        if not all(np.isfinite(array).all() for run in expected for array in run if array.dtype.kind == "f"):
            continue
        try:
            got = mended.run(retyped(samples.feeds, after[0]))
        except RunError as error:
            return failed(_SAME, str(error))
        rulings = judge.rule(got, expected, judge.flaws(samples.feeds, expected))
        outcome, found = outcome_of(ruling.outcome for ruling in rulings), worst(rulings).difference
        if outcome == "differ":
            if judge.differ(original.run(samples.feeds), expected):
                return not_run(_SAME, "the original gives other numbers on each run")
            detail = found.fault or f"is off by {found.error:.1e} (allowed {found.allowed:.0e})"
            return failed(_SAME, f"{found.output} {detail}, on {samples.description}")
        largest = max(largest, found.error)
        if outcome == "agree":
            proving += len(samples.feeds)
    if not proving:
        return not_run(_SAME, why)
    where = " and ".join(dict.fromkeys((original.name, mended.name)))
    return passed(_SAME, f"largest error {largest:.1e} on {proving} inputs, in {where}", largest)


def can_be_fed(bindings: Bindings) -> bool:
    return all(entry.shape is not None and entry.dtype not in (None, "object") for entry in bindings[0])


def inputs_for(before: Bindings, after: Bindings, choice: InputChoice) -> list[Samples]:
    """In the original's types, and in sizes that the mended model takes."""
    inputs = [replace(old, shape=new.shape) for old, new in zip(before[0], after[0], strict=True)]
    if not choice.file:  # which has sizes of its own
        inputs = [replace(entry, shape=_sized(entry)) for entry in inputs]
    ranges = choice.for_bindings(inputs, {})
    if any(np.dtype(entry.dtype).kind == "i" for entry in inputs):
        return ranges[:2]  # an integer may be a size or a trip count, and the last range is too large for those
    return ranges


def _sized(entry: Binding) -> tuple[int | str, ...]:
    return tuple(
        size if isinstance(size, int) or not axis else _FREE_SIZE for axis, size in enumerate(entry.shape or ())
    )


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
                results = isolated(lambda: [_evaluated(self._path, feed) for feed in feeds])
            except LimitError:
                raise
            except Exception:  # the evaluator raises whatever NumPy does, or is killed for its memory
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
