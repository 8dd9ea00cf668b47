"""What `compare` and `record` return."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing, Speed, Trace, Wiring
from uffmig.core.results import Binding, Result

Outcome = Literal["agree", "differ", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class ComparedModel:
    label: str
    path: Path
    model_format: str
    runtime: str
    precision: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]


@dataclass(frozen=True, kw_only=True)
class OutputAgreement:
    """The worst figures over all runs. One that does not apply is None.

    `error` is what is judged against `allowed`: `absolute` as a fraction of the reference's peak, the error of a
    channel that `detail` names as a fraction of its own scale, or the share of integers that differ.
    `top_1` and `top_k` are the shares of the best class, and the best `k`, that agree.
    """

    name: str
    paired_with: str | None
    verdict: Outcome
    detail: str = ""
    absolute: float | None = None
    error: float | None = None
    allowed: float | None = None
    cosine: float | None = None
    top_1: float | None = None
    top_k: float | None = None
    k: int | None = None


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """One model against the reference. `tolerance_from` is a precision, or `--tolerance`."""

    label: str
    verdict: Outcome
    tolerance: float
    tolerance_from: str
    outputs: tuple[OutputAgreement, ...]
    hints: tuple[str, ...] = ()
    trace: Trace | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """The first of `models` is the reference, and `agreements` has an entry for each other."""

    verdict: Outcome
    summary: str
    compared_on: str
    models: tuple[ComparedModel, ...]
    agreements: tuple[Agreement, ...]
    speeds: tuple[Speed, ...] = ()
    drawings: tuple[Drawing, ...] = ()
    wirings: tuple[Wiring, ...] = ()
    notes: tuple[Finding, ...] = ()
    html: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Recorded(Result):
    """`paths` is the recording, or the old host's recorder and its inputs; `runtime` is then None."""

    model: Path
    paths: tuple[Path, ...]
    runtime: str | None
    recorded_on: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    speed: Speed | None = None
    notes: tuple[Finding, ...] = ()
