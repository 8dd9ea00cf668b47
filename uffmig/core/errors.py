"""The errors that a user can act on. Any other exception is a bug in uffmig."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uffmig.core.findings import Finding

_SUSPECTS = "The cause may be in the plugin map:"


class UffmigError(Exception):
    """Base class. `exit_status` is what the command line returns."""

    exit_status = 2


class InputError(UffmigError):
    """A file or an option was refused. `blockers` holds the nodes at fault, if any. `advice` ends the message."""

    def __init__(self, message: str, blockers: Sequence[Finding] = (), advice: Sequence[Finding] = ()) -> None:
        super().__init__("\n".join([message, *(f"  - {blocker}" for blocker in blockers), *map(str, advice)]))
        self.blockers = tuple(blockers)
        self.advice = tuple(advice)


class WriteError(InputError):
    """A file could not be written, as on a full disk. That says nothing about the model."""


class MissingComponentError(UffmigError):
    """Something that the job needs is not installed."""

    exit_status = 3


class NodeError(Exception):
    """One node cannot be converted. Whoever catches this adds the node's name and goes on to the next."""


class UnsupportedError(NodeError):
    """The node is sound, and only uffmig's own table falls short. tf2onnx may convert it."""


@contextlib.contextmanager
def suspecting(remarks: Callable[[], Sequence[Finding]]) -> Iterator[None]:
    """Add these remarks on a plugin map to a refusal, which would otherwise lose them with the other notes."""
    try:
        yield
    except InputError as error:
        if _SUSPECTS not in str(error) and not isinstance(error, WriteError) and (found := remarks()):
            error.args = ("\n".join([str(error), _SUSPECTS, *(f"  - {remark}" for remark in found)]),)
        raise


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a mistyped one, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=3, cutoff=0.5)
    return f" Nearest names: {', '.join(nearest)}." if nearest else ""
