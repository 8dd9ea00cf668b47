"""What `port` returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from uffmig.core.results import Result


@dataclass(frozen=True, kw_only=True)
class Use:
    """One use of what the target lacks. `replacement` is the new code if it is patched, and else advice."""

    file: Path
    line: int
    api: str
    is_patched: bool
    replacement: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Unparsed:
    """A file that was not understood, or only in part."""

    file: Path
    line: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class Implied:
    """The `migrate` command for one model. `unknown` explains each word in capitals, which is to be filled in."""

    file: Path
    line: int
    command: str
    unknown: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Porting(Result):
    """`patch` is None if there is nothing to patch. Its paths start at `root`."""

    target: str
    files: tuple[Path, ...]
    uses: tuple[Use, ...]
    unparsed: tuple[Unparsed, ...]
    commands: tuple[Implied, ...]
    notes: tuple[str, ...]
    patch: Path | None
    root: Path
