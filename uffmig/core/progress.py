"""How long steps announce themselves."""

from collections.abc import Callable

Progress = Callable[[str], None]


def quiet(step: str) -> None:
    """The default: say nothing."""
