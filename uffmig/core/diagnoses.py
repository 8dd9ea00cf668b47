"""What `check` returns, and `fix` for an ONNX model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from uffmig.core.findings import Finding
from uffmig.core.results import Check, Conversion, Result


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """One thing that a TensorRT refuses, or does differently.

    `node` may be a tensor's name, and is empty for the whole model. `inside` names the If or Loop nodes around it.
    If it is `mendable`, `remedy` says what `fix` does; if not, what you can do.
    """

    rule: str
    message: str
    node: str = ""
    op: str = ""
    input_types: tuple[str, ...] = ()
    inside: str = ""
    accepted_from: str | None = None
    mendable: bool = False
    remedy: str = ""
    source: str = ""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """An error in a log. `nodes` are those that it names, or that the model shows to be at fault."""

    line: int
    quote: str
    cause: str
    nodes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Diagnosis(Result):
    """Why a TensorRT would refuse a model. `warnings` do not stop a build."""

    model: Path | None
    model_format: str | None
    target: str
    blockers: tuple[Refusal, ...] = ()
    warnings: tuple[Refusal, ...] = ()
    checks: tuple[Check, ...] = ()
    explanations: tuple[Explanation, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Repair(Conversion):
    """A mended ONNX model. It is fit for the target only if `blockers` is empty and no check failed."""

    target: str
    changes: tuple[Finding, ...]
    blockers: tuple[Refusal, ...]
    checks: tuple[Check, ...]
