"""What `compare` and `record` return, and their figures as rows of text for the terminal and the page."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uffmig.core.findings import Finding
from uffmig.core.measurements import Drawing, Latency, Speed, Trace, Wiring
from uffmig.core.results import Binding, Result

Outcome = Literal["agree", "differ", "inconclusive"]
OUTPUT_COLUMNS = ("absolute", "relative", "allowed", "cosine", "")
SPEED_COLUMNS = ("batch", "median", "p99", "as a CUDA graph", "items/s", "engine", "activations")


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


def output_figures(output: OutputAgreement) -> list[str]:
    ranks = f"top-1 {output.top_1:.0%}" if output.k else ""
    if output.k and output.k > 1:
        ranks += f", top-{output.k} {output.top_k:.0%}"
    errors = [_figure(each, ".1e") for each in (output.absolute, output.error, output.allowed)]
    return [*errors, _figure(output.cosine, ".6f"), "; ".join(filter(None, [output.detail, ranks]))]


def speed_figures(speed: Speed) -> list[str]:
    graph = speed.cuda_graph and "{}, p99 {}".format(*_times(speed.cuda_graph))
    return [
        _figure(speed.batch, "d"),
        *_times(speed.latency),
        graph or speed.why_no_cuda_graph or "-",
        _figure(speed.items_per_second, ",.0f"),
        *map(_size, (speed.engine_bytes, speed.device_bytes)),
    ]


def _figure(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _times(latency: Latency) -> list[str]:
    return [f"{value:.3f} ms" for value in (latency.median_ms, latency.p99_ms)]


def _size(count: int | None) -> str:
    if count is None:
        return "-"
    return f"{count / 2**10:.0f} KiB" if count < 2**20 else f"{count / 2**20:.1f} MiB"
