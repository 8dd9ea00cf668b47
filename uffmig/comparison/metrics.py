"""How far one output is from the reference's, and whether agreeing would mean anything."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uffmig.comparison.differences import Flaw, difference_over, flaw_of, without_masks
from uffmig.comparison.pairing import without_ones
from uffmig.comparison.results import OutputAgreement
from uffmig.core.tensors import Array

_TOP = 5


def measure(
    name: str, other: str, got: Sequence[Array], expected: Sequence[Array], tolerance: float
) -> tuple[OutputAgreement, int]:
    """The arrays are one for each run. Also returns which run was the worst."""
    worst = difference_over(name, got, expected, tolerance)
    run = worst.run
    result = OutputAgreement(name=name, paired_with=other, verdict="agree" if worst.passes else "differ")
    if worst.fault:
        return replace(result, detail=worst.fault), run
    pairs = [
        (mine.reshape(theirs.shape).astype(np.float64), theirs.astype(np.float64))
        for mine, theirs in zip(got, expected, strict=True)
    ]
    result = replace(result, error=worst.error, allowed=worst.allowed)
    if expected[0].dtype.kind != "f":
        return replace(result, detail="as a share of the integers"), run
    if worst.channel:
        result = replace(result, detail=f"in {worst.place}, on that channel's own scale")
    plain = list(zip(*without_masks([a for a, _ in pairs], [b for _, b in pairs]), strict=True))
    cosines = [float(np.vdot(a, b) / size) for a, b in plain if (size := np.linalg.norm(a) * np.linalg.norm(b))]
    absolute = max(float(np.abs(a - b).max(initial=0)) for a, b in plain)
    return _with_ranks(replace(result, absolute=absolute, cosine=min(cosines, default=None)), pairs), run


def _with_ranks(result: OutputAgreement, pairs: Sequence[tuple[Array, Array]]) -> OutputAgreement:
    """For an output that has one vector of scores for each item."""
    items = {tuple(without_ones(theirs.shape[1:])) for _, theirs in pairs}
    if len(items) != 1 or len(item := items.pop()) != 1 or not all(theirs.size for _, theirs in pairs):
        return result
    k = min(_TOP, int(item[0]) // 2)
    mine, theirs = (
        np.argsort(-np.concatenate([array.reshape(len(array), -1) for array in side]), 1, kind="stable")[:, :k]
        for side in zip(*pairs, strict=True)
    )
    shared = (mine[:, :, None] == theirs[:, None]).any(2)
    return replace(result, top_1=float(np.mean(mine[:, 0] == theirs[:, 0])), top_k=float(shared.mean()), k=k)


def flaw_over(runs: Sequence[Array], counts: Sequence[int], tolerance: float) -> Flaw | None:
    """`counts` has the number of items in each run, since one batch can show a response by itself."""
    items = [
        item
        for run, count in zip(runs, counts, strict=True)
        for item in (np.split(run, count) if count > 1 and run.shape[:1] == (count,) else [run])
    ]
    if len(items) == 1:
        return flaw if (flaw := flaw_of(items, tolerance)) in (Flaw.EMPTY, Flaw.NOT_FINITE) else Flaw.ONE_INPUT
    shapes = {(count, run.shape) for run, count in zip(runs, counts, strict=True)}
    size_responds = len(shapes) > len(set(counts))
    return None if size_responds else flaw_of(items, tolerance)
