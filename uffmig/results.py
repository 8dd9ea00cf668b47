"""What the public functions return, and the JSON form of it."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from uffmig.errors import InputError
from uffmig.files import AnyPath, read_bytes
from uffmig.measurements import Drawing, Latency, LayerError, Speed, Trace, Wire, Wiring

FORMAT_VERSION = 1
_NODES_NAMED = 3

Status = Literal["passed", "failed", "not run"]
Verdict = Literal["verified", "partly verified", "not verified", "failed"]


@dataclass(frozen=True, kw_only=True)
class Binding:
    """An input or an output. A size is a number, a name if it is free, and `shape` is None if nothing states it."""

    name: str
    dtype: str | None
    shape: tuple[int | str, ...] | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A note or a blocker, with every node that it concerns."""

    message: str
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.nodes:
            return self.message
        rest = len(self.nodes) - _NODES_NAMED
        return f"{', '.join(self.nodes[:_NODES_NAMED])}{f' and {rest} more' if rest > 0 else ''}: {self.message}"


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


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """The outcome of a migration, as stored in report.json."""

    verdict: Verdict
    summary: str
    checks: tuple[Check, ...]
    conversion: Conversion
    engine: Engine | None
    uff: Conversion | None = None
    uff_engine: Engine | None = None
    missing: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    traces: tuple[Trace, ...] = ()
    speeds: tuple[Speed, ...] = ()
    drawings: tuple[Drawing, ...] = ()
    wirings: tuple[Wiring, ...] = ()


def group_findings(pairs: Iterable[tuple[str, str]]) -> tuple[Finding, ...]:
    """Turn (node, message) pairs into one finding for each distinct message."""
    nodes: dict[str, dict[str, None]] = {}
    for node, message in pairs:
        nodes.setdefault(message, {})[node] = None
    return tuple(Finding(message=message, nodes=tuple(names)) for message, names in nodes.items())


def load_report(path: AnyPath) -> Report:
    """Open a report.json that this or an earlier release wrote."""
    try:
        stored = json.loads(read_bytes(Path(path)))
        if stored.pop("format") != "uffmig.report":
            raise ValueError("it holds another kind of result")
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, from a newer uffmig. Upgrade uffmig to open it.")
        report: Report = _restore(Report, stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a report that `uffmig migrate` wrote ({error!r}).") from error
    return report


_NESTED: dict[str, type] = {
    **dict.fromkeys(("inputs", "outputs", "inputs_before", "outputs_before"), Binding),
    "notes": Finding,
    "checks": Check,
    **dict.fromkeys(("conversion", "uff"), Conversion),
    **dict.fromkeys(("engine", "uff_engine"), Engine),
    **dict.fromkeys(("model", "path", "image"), Path),
    **dict.fromkeys(("layers", "first"), LayerError),
    **dict.fromkeys(("latency", "cuda_graph"), Latency),
    **{"traces": Trace, "speeds": Speed, "drawings": Drawing, "wirings": Wiring, "wires": Wire},
}


def _restore(kind: type | None, stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(_restore(kind, item) for item in stored)
    if kind is None or stored is None:
        return stored
    if kind is Path:
        return Path(stored)
    return kind(**{key: _restore(_NESTED.get(key), value) for key, value in stored.items()})
