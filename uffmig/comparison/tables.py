"""Figures as rows of text, the same in the terminal and on a page."""

from __future__ import annotations

from uffmig.comparison.results import OutputAgreement
from uffmig.core.measurements import Latency, Speed

OUTPUT_COLUMNS = ("absolute", "relative", "allowed", "cosine", "")
SPEED_COLUMNS = ("batch", "median", "p99", "as a CUDA graph", "items/s", "engine", "activations")


def output_figures(output: OutputAgreement) -> list[str]:
    ranks = f"top-1 {output.top_1:.0%}" if output.k else ""
    ranks += f", top-{output.k} {output.top_k:.0%}" if output.k and output.k > 1 else ""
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
    return "-" if count is None else f"{count / 2**10:.0f} KiB" if count < 2**20 else f"{count / 2**20:.1f} MiB"
