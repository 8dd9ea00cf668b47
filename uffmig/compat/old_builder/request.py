"""What a script asked of TensorRT."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from uffmig.frontend.maps.trt_names import UffInputOrder


@dataclass
class RegisteredInput:
    sizes: tuple[int, ...]
    order: UffInputOrder


@dataclass
class Request:
    content: bytes  # the UFF model
    path: Path | None = None  # where it was read, unless it came as a buffer
    inputs: dict[str, RegisteredInput] = field(default_factory=dict)  # without the batch
    outputs: list[str] = field(default_factory=list)
    max_batch: int = 1
    workspace: int = 0  # in bytes; 0 if the script leaves it
    precision: str = "fp32"
    cache: bytes | None = None
    ignored: list[str] = field(default_factory=list)  # the names of settings that nothing here stands for
    built_at: str | None = None  # the file and line, if the script came as far as building


class BuildReached(BaseException):
    """Ends the script. It is no Exception, so that the script's own handlers let it pass."""
