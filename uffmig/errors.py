"""The errors that a user can act on. Any other exception is a bug in uffmig."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uffmig.results import Finding


class UffmigError(Exception):
    """Base class. `exit_status` is what the command line returns."""

    exit_status = 2


class InputError(UffmigError):
    """A file or an option was refused. `blockers` holds the nodes at fault, if any. `advice` ends the message."""

    def __init__(self, message: str, blockers: Sequence[Finding] = (), advice: Sequence[Finding] = ()) -> None:
        super().__init__("\n".join([message, *(f"  - {blocker}" for blocker in blockers), *map(str, advice)]))
        self.blockers = tuple(blockers)


class WriteError(InputError):
    """A file could not be written, as on a full disk. That says nothing about the model."""


class MissingComponentError(UffmigError):
    """Something that the job needs is not installed."""

    exit_status = 3


class NodeError(Exception):
    """One node cannot be converted. Whoever catches this adds the node's name and goes on to the next."""


class UnsupportedError(NodeError):
    """The node is sound, and only uffmig's own table falls short. tf2onnx may convert it."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a mistyped one, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=3, cutoff=0.5)
    return f" Nearest names: {', '.join(nearest)}." if nearest else ""
