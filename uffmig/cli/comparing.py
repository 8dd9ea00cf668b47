"""The commands that set models side by side."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
