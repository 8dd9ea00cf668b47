"""What the public functions return, and the JSON form of it."""

from __future__ import annotations

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uffmig.core.findings import Finding

FORMAT_VERSION = 1

Status = Literal["passed", "failed", "not run"]
Reading = Literal["engine", "graph"]
Verdict = Literal["verified", "partly verified", "not verified", "failed"]


@dataclass(frozen=True, kw_only=True)
class Binding:
    """An input or an output. A size is a number, a name if it is free, and `shape` is None if nothing states it."""

    name: str
    dtype: str | None
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True, kw_only=True)
class PortUse:
    """Who reads one output of a multi-output node. `port` is None where the file does not say which."""

    node: str
    port: int | None
    readers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Check:
    """One piece of evidence. For a comparison, `error` is the worst one as a fraction of the output's peak."""

    name: str
    status: Status
    detail: str
    error: float | None = None


@dataclass(frozen=True, kw_only=True)
class Readings:
    """Where the old engine computed something else than TensorFlow's graph means, and which of the two was taken.

    `distance` is between their outputs on seeded inputs, as a fraction of an output's peak. It is None if their sizes
    differ, or if one does not run. `is_miscomputed` is False where only a binding's layout, name or type differs, or
    where the graph was written for what the parser does. `evidence` says what bears out which reading.
    """

    chosen: Reading
    why: str
    node: str
    difference: str
    later_nodes: tuple[str, ...] = ()
    distance: float | None = None
    is_miscomputed: bool = False
    evidence: tuple[str, ...] = ()


class Result:
    def to_json(self) -> str:
        """The result as a JSON document that states its kind and format version."""
        fields = dataclasses.asdict(self)  # type: ignore[call-overload]
        header = {"format": f"uffmig.{type(self).__name__.lower()}", "format_version": FORMAT_VERSION}
        return json.dumps(header | fields, indent=2, default=os.fspath) + "\n"


@dataclass(frozen=True, kw_only=True)
class Inspection(Result):
    """What a model file holds, and what would stop its conversion."""

    model: Path
    model_format: str
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    ops: dict[str, int]
    plugins: tuple[str, ...] = ()
    ports: tuple[PortUse, ...] = ()
    blockers: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    readings: Readings | None = None


@dataclass(frozen=True, kw_only=True)
class Conversion(Result):
    """A written model, with its bindings as the source declared them and as they are now."""

    model: Path
    model_format: str
    path: Path
    inputs_before: tuple[Binding, ...]
    outputs_before: tuple[Binding, ...]
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...]
    readings: Readings | None = None
    calls: tuple[str, ...] = ()  # for a UFF file: what the application must register, in C++


@dataclass(frozen=True, kw_only=True)
class Engine(Result):
    """A written TensorRT engine. `max_batch` is None if its batch size is fixed."""

    path: Path
    tensorrt: str
    max_batch: int | None
    precise: bool
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    notes: tuple[Finding, ...] = ()
