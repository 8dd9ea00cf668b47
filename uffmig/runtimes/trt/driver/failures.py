"""How a request fails."""

import signal
from typing import Any, Sequence


class DriverError(Exception):
    """`action` completes "could not". A `reason` that is left out is taken from what TensorRT printed.

    `faults` are the ONNX parser's, each a node's name and a text.
    """

    def __init__(self, action: str, reason: str = "", faults: Sequence[Sequence[str]] = ()) -> None:
        super().__init__(action, reason, faults)
        self.action, self.reason, self.faults = action, reason, faults

    def __str__(self) -> str:
        return f"could not {self.action}: {self.reason}"


class LackError(Exception):
    """A package or a GPU is missing. That says nothing about the model."""


class CrashError(DriverError):
    """The process ended in the middle of a request."""


def require(result: Any, action: str, reason: str = "") -> Any:
    """TensorRT reports most failures only by returning None or False."""
    if result is None or result is False:
        raise DriverError(action, reason)
    return result


def crash_of(status: int) -> CrashError:
    """`status` is as `subprocess` gives it: negative for a signal."""
    names = {-number.value: number.name for number in signal.Signals}
    if status in names:
        return CrashError("finish", f"it was ended by {names[status]}")
    return CrashError("finish", f"it exited with status {status}")
