"""The errors that a user can act on. Any other exception is a bug in uffmig."""

from __future__ import annotations

import contextlib
import difflib
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uffmig.core.findings import Finding

_SUSPECTS = "The cause may be in the plugin map:"
# What code raises when it meets a value that it does not expect. A damaged file can cause any, and so can a bug.
SLIPS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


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
        found = () if _SUSPECTS in str(error) or isinstance(error, WriteError) else remarks()
        if found:
            error.args = ("\n".join([str(error), _SUSPECTS, *(f"  - {remark}" for remark in found)]),)
        raise


def is_type_slip(error: Exception) -> bool:
    """Sizes that do not fit raise none of these. So where the attributes are of their kinds, the fault is ours."""
    return isinstance(error, AssertionError | AttributeError | TypeError)


def describe_slip(error: Exception) -> str:
    """With the line of uffmig that raised it, for a bug report."""
    package, place = Path(__file__).parents[1], ""
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).is_relative_to(package):
            place = f" at {Path(frame.filename).relative_to(package).as_posix()}:{frame.lineno}"
    return f"{type(error).__name__}{place}: {error}"


def own_fault(error: Exception) -> str:
    return (
        f"uffmig itself failed here ({describe_slip(error)}). It sees nothing wrong with the node, so this is most "
        "likely a bug in uffmig. Please report it."
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the known names nearest to a mistyped one, or nothing."""
    nearest = difflib.get_close_matches(name, list(known), n=3, cutoff=0.5)
    return f" Nearest names: {', '.join(nearest)}." if nearest else ""
