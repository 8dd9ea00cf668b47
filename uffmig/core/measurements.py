"""What is measured beside the outputs: speed, layers, wiring and boxes. Comparisons and migrations hold these."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Latency:
    runs: int
    least_ms: float
    p25_ms: float
    median_ms: float
    p75_ms: float
    p99_ms: float


@dataclass(frozen=True, kw_only=True)
class Speed:
    """A recording has only `latency`, as its own host measured it. `device_bytes` is for activations."""

    label: str
    runtime: str
    latency: Latency
    batch: int | None = None
    cuda_graph: Latency | None = None
    why_no_cuda_graph: str | None = None
    items_per_second: float | None = None
    engine_bytes: int | None = None
    device_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class LayerError:
    """`position` counts the shared tensors in the order of computation. `error` is None for NaN or infinity."""

    name: str
    op: str
    position: int
    error: float | None


@dataclass(frozen=True, kw_only=True)
class Trace:
    """The inner tensors that were compared, out of `shared`. `first` differs although all that it reads agrees."""

    reference: str
    subject: str
    tolerance: float
    shared: int
    layers: tuple[LayerError, ...]
    first: LayerError | None = None
    clues: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.first is None:
            return f"{len(self.layers)} of the {self.shared} shared tensors were compared."
        size = "holds NaN or infinity" if self.first.error is None else f"is off by {self.first.error:.1e}"
        return " ".join([f"First diverging layer: {self.first.name} ({self.first.op}), which {size}.", *self.clues])


@dataclass(frozen=True, kw_only=True)
class Wire:
    """The ports that one node reads."""

    reader: str
    before: tuple[int, ...]
    after: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """A multi-output node's readers. `before` and `after` are captions."""

    node: str
    ports: int
    wires: tuple[Wire, ...]
    before: str
    after: str


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """Two models' best detections in one image. A row is class, score, and a box in [0, 1] with x first."""

    image: Path
    reference: str
    expected: tuple[tuple[float, ...], ...]
    subject: str
    found: tuple[tuple[float, ...], ...]
