"""What `migrate_folder` returns."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uffmig.core.results import Result, Verdict
from uffmig.core.text import printable


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One model of a folder. `exit_status` is what `uffmig migrate` would return for it alone."""

    model: Path
    source: Path | None
    plugin_map: Path | None
    folder: Path | None  # of its report; None if it was refused or crashed
    verdict: Verdict | Literal["refused", "crashed"]
    detail: str
    exit_status: int
    unchanged: bool = False

    @property
    def companions(self) -> str:
        names = [printable(path.name) for path in (self.source, self.plugin_map) if path]
        is_code = self.plugin_map is not None and self.plugin_map.suffix != ".toml"
        return ", ".join(names) + (" (executed)" if is_code else "")


@dataclass(frozen=True, kw_only=True)
class Summary(Result):
    """The outcome of migrating a folder, as stored in summary.json."""

    source: Path
    folder: Path
    models: tuple[Outcome, ...]

    @property
    def exit_status(self) -> int:
        """A failure goes before a refusal, and that before a missing component."""
        return min((model.exit_status for model in self.models if model.exit_status), default=0)

    @property
    def counts(self) -> str:
        counts = Counter(model.verdict for model in self.models)
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
