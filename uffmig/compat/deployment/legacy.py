"""What an old application said about its model."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Legacy:
    model: Path
    is_uff: bool  # and not a file whose content must tell
    inputs: dict[str, tuple[int, ...]]  # as given to registerInput. The empty name is the model's one input
    nhwc: bool
    outputs: list[str]
    max_batch: int
    precision: str
    calibration: Path | None
    key: str | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
