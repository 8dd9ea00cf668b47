"""Notes and blockers, which both results and errors carry."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

_NODES_NAMED = 3
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A note or a blocker, with every node that it concerns.

    A note `is_task` if the user has to act on it. `flags` are the options that do so, quoted for a shell.
    """

    message: str
    nodes: tuple[str, ...] = ()
    is_task: bool = False
    flags: str = ""

    def __str__(self) -> str:
        if not self.nodes:
            return self.message
        rest = len(self.nodes) - _NODES_NAMED
        return (
            f"{visible(', '.join(self.nodes[:_NODES_NAMED]))}{f' and {rest} more' if rest > 0 else ''}: {self.message}"
        )


class Task(str):
    """The text of a note that the user has to act on, for code that collects its notes as text."""


def as_finding(message: str, nodes: Iterable[str] = ()) -> Finding:
    return Finding(message=str(message), nodes=tuple(nodes), is_task=isinstance(message, Task))


def group_findings(pairs: Iterable[tuple[str, str]]) -> tuple[Finding, ...]:
    """Turn (node, message) pairs into one finding for each distinct message."""
    nodes: dict[str, dict[str, None]] = {}
    for node, message in pairs:
        nodes.setdefault(message, {})[node] = None
    return tuple(as_finding(message, names) for message, names in nodes.items())


def visible(text: str) -> str:
    """With an escape for each character that would steer a terminal, turn the text around or break the line."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)
