"""The interface."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from uffmig.core.tensors import Feed, Results


class RunError(Exception):
    """The runtime could not run the model."""


class Runtime(Protocol):
    """Raises MissingComponentError, when made or run, if this machine cannot have it."""

    @property
    def name(self) -> str: ...

    def run(self, feeds: Sequence[Feed]) -> list[Results]: ...
