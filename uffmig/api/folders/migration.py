"""The steps of `migrate_folder`."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uffmig.api.folders.jobs import STATE_FILE, Failure, Job, run_all
from uffmig.api.folders.search import Found
from uffmig.api.folders.summary import Outcome, Summary
from uffmig.api.migrate import exit_status_of
from uffmig.api.pages.reports import summary_page
from uffmig.core.errors import InputError
from uffmig.core.files import check_destination
from uffmig.core.progress import Progress
from uffmig.core.report import Report
from uffmig.core.text import printable, write_text


@dataclass
class FolderMigration:
    root: Path
    out: Path
    models: list[Found]
    arguments: dict[str, Any]
    progress: Progress
    machine: tuple[str, ...]
    _outcomes: dict[Path, Outcome] = field(default_factory=dict)

    def run(self, workers: int) -> Summary:
        pending, fingerprints = [], {}
        for found in self.models:
            job = self._job(found)
            inputs = list(job.inputs())
            for path in (job.folder / STATE_FILE, self.out / "summary.json", self.out / "summary.html"):
                check_destination(path, *inputs)
            fingerprints[job.model] = job.fingerprint()
            if len(found.maps) > 1 and not self.arguments.get("plugin_map"):
                names = ", ".join(path.name for path in found.maps)
                remedy = f"Name its own {found.model.stem}.toml, or migrate it alone with -p."
                refusal = Failure(f"Several plugin maps lie beside it: {names}. {remedy}", InputError.exit_status)
                self._record(job, refusal)
                continue
            earlier = job.earlier_report(fingerprints[job.model])
            if earlier:
                self._record(job, earlier, unchanged=True)
            else:
                pending.append(job)
        with contextlib.closing(run_all(pending, workers, self._announce)) as results:
            for job, result in results:
                if isinstance(result, Report) and not result.missing:
                    job.remember(fingerprints[job.model])
                self._record(job, result)
        outcomes = tuple(self._outcomes[found.model] for found in self.models)
        summary = Summary(source=self.root, folder=self.out, models=outcomes)
        write_text(self.out / "summary.json", summary.to_json())
        write_text(self.out / "summary.html", summary_page(summary))
        return summary

    def _job(self, found: Found) -> Job:
        """The model's folder has its file's whole name, which no other model's can have."""
        plugin_map = self.arguments.get("plugin_map") or (found.maps[0] if len(found.maps) == 1 else None)
        beside = {"source": found.source, "plugin_map": plugin_map if found.is_frozen else None}
        arguments = {
            name: value for name, value in (self.arguments | beside).items() if value not in (None, (), [], {})
        }
        return Job(found.model, self.out / found.model.relative_to(self.root), arguments, self.machine)

    def _announce(self, job: Job) -> None:
        plugin_map = str(job.arguments.get("plugin_map", ""))
        verb = "with" if plugin_map.endswith(".toml") else "executing"
        doing = f", {verb} {plugin_map}" if plugin_map else ""
        self._say(f"Migrating {job.model}{doing}")

    def _record(self, job: Job, result: Report | Failure, *, unchanged: bool = False) -> None:
        plugin_map = job.arguments.get("plugin_map")
        if isinstance(result, Report):
            folder, detail, status = job.folder, result.summary, exit_status_of(result)
        else:
            folder, detail, status = None, result.message, result.exit_status
        self._outcomes[job.model] = Outcome(
            model=job.model,
            source=job.arguments.get("source"),
            plugin_map=Path(plugin_map) if plugin_map else None,
            folder=folder,
            verdict=result.verdict,
            detail=detail,
            exit_status=status,
            unchanged=unchanged,
        )
        self._say(f"{job.model}: {'unchanged' if unchanged else result.verdict}")

    def _say(self, step: str) -> None:
        self.progress(printable(f"[{len(self._outcomes)}/{len(self.models)}] {step}"))
