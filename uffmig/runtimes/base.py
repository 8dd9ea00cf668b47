"""The interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from uffmig.graph import Array

Feed = dict[str, Array]  # by input binding
Results = list[Array]  # in the order of the output bindings


class RunError(Exception):
    """The runtime could not run the model."""


class Runtime(Protocol):
    """Raises MissingComponentError, when made or run, if this machine cannot have it."""

    @property
    def name(self) -> str: ...

    def run(self, feeds: Sequence[Feed]) -> list[Results]: ...
