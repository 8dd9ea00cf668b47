"""Where things lie in the plots that templates/plots.html draws."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uffmig.comparison.verification.images import thumbnail
from uffmig.core.measurements import LayerError, Speed, Trace, Wiring

MOST_WIRINGS = 24
_MOST_ROWS = 12  # of ports, and of readers
_FLOOR = 1e-8  # below float32's rounding: where exact agreement is drawn


class ErrorScale:
    """Layers run across, and errors up by powers of ten. NaN and infinity are at the top."""

    width, left, right, top, bottom = 960, 52, 946, 26, 176

    def __init__(self, trace: Trace) -> None:
        errors = [max(layer.error, _FLOOR) for layer in trace.layers if layer.error is not None]
        self._shared = trace.shared
        self._low = math.floor(math.log10(min([*errors, trace.tolerance / 10])))
        self._high = math.ceil(math.log10(max([*errors, trace.tolerance * 10])))
        self.powers = range(self._high, self._low - 1, -math.ceil((self._high - self._low) / 5))

    def x(self, layer: LayerError) -> float:
        return self.left + (self.right - self.left) * (layer.position + 0.5) / self._shared

    def y(self, error: float | None) -> float:
        if error is None:
            return self.top
        decades = math.log10(max(error, 10.0**self._low)) - self._low
        return self.bottom - (self.bottom - self.top) * decades / (self._high - self._low)

    def anchor(self, x: float) -> str:
        """The one that keeps a label inside the plot."""
        if x < self.width / 4:
            return "start"
        return "end" if x > 3 * self.width / 4 else "middle"


class LatencyScale:
    width, left, right = 960, 290, 930

    def __init__(self, speeds: Sequence[Speed]) -> None:
        self.rows = []
        for speed in speeds:
            self.rows.append((speed.label, speed.latency))
            if speed.cuda_graph:
                self.rows.append((f"{speed.label}, CUDA graph", speed.cuda_graph))
        slowest = max(1e-6, *(latency.p99_ms for _, latency in self.rows))
        decade = 10 ** math.floor(math.log10(slowest / 5))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor * 8 >= slowest)
        self.ticks: list[float] = [step * tick for tick in range(math.ceil(slowest / step) + 1)]

    def x(self, milliseconds: float) -> float:
        return self.left + (self.right - self.left) * milliseconds / self.ticks[-1]


def timed_runs(speeds: Sequence[Speed]) -> str:
    return "; ".join(dict.fromkeys(f"{speed.latency.runs} runs, {speed.runtime}" for speed in speeds))


class WiringRows:
    """The ports and the wires that are drawn, each with its height."""

    def __init__(self, wiring: Wiring) -> None:
        wires = wiring.wires[:_MOST_ROWS]
        ports = sorted({*range(min(wiring.ports, 4)), *(port for wire in wires for port in wire.after)})[:_MOST_ROWS]
        self.height = 30 * max(len(ports), len(wires), 1) + 4
        self.ports = {port: self.height * (at + 0.5) / len(ports) for at, port in enumerate(ports)}
        self.wires = [(wire, self.height * (at + 0.5) / len(wires)) for at, wire in enumerate(wires)]


def miswired_first(wirings: Sequence[Wiring]) -> list[Wiring]:
    return sorted(wirings, key=lambda wiring: all(wire.before == wire.after for wire in wiring.wires))


class Box(NamedTuple):
    label: str
    x: float
    y: float
    width: float
    height: float


class Picture:
    def __init__(self, path: Path) -> None:
        jpeg, (self.width, self.height) = thumbnail(path)
        self.jpeg = base64.b64encode(jpeg).decode()

    def boxes(self, rows: Sequence[Sequence[float]]) -> Iterator[Box]:
        for label, score, *box in rows:
            corners = np.reshape(box, (2, 2)).clip(0, 1) * (self.width, self.height)
            (left, top), (right, bottom) = np.sort(corners, 0).tolist()
            yield Box(f"{label:.0f}: {score:.2f}", left, top, right - left, bottom - top)
