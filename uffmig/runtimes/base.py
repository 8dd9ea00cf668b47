"""The interface, and the two runtimes that compute nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from uffmig.core.errors import MissingComponentError
from uffmig.core.tensors import Feed, Results

if TYPE_CHECKING:
    from uffmig.formats.recordings import Recording


class RunError(Exception):
    """The runtime could not run the model."""


class Runtime(Protocol):
    """Raises MissingComponentError, when made or run, if this machine cannot have it."""

    @property
    def name(self) -> str: ...

    def run(self, feeds: Sequence[Feed]) -> list[Results]: ...


def require_numbers(names: Iterable[str], results: Results) -> None:
    for name, result in zip(names, results, strict=True):
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "biuf":
            raise RunError(f"the output {name} is no tensor of numbers. Export it without.")


@dataclass(frozen=True)
class Absent:
    """Stands for a runtime that cannot be had for this model."""

    name: str
    why: str

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        raise MissingComponentError(self.why)


@dataclass(frozen=True)
class Replay:
    """A recording. It dictates the inputs, and answers to no others."""

    name: str
    recording: Recording

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        assert len(feeds) == len(self.recording.results)
        return self.recording.results
