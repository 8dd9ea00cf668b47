"""summary.html."""

from __future__ import annotations

import os
from urllib.parse import quote

from uffmig.api.folders.summary import Outcome, Summary
from uffmig.api.pages.markup import Html, aside, badge, banner, code, join, page, section, table, tag

_WORST_FIRST = ("crashed", "failed", "refused", "not verified", "partly verified", "verified")


def summary_page(summary: Summary) -> Html:
    models = sorted(summary.models, key=lambda outcome: _WORST_FIRST.index(outcome.verdict))
    return page(
        f"Migration of {summary.source}",
        banner(_shown(models[0].verdict), f"That is the worst verdict among {len(models)}: {summary.counts}."),
        section("Models", table(("Verdict", "Model", "Result"), (_row(summary, outcome) for outcome in models))),
    )


def _shown(verdict: str) -> str:
    return "failed" if verdict == "crashed" else verdict


def _row(summary: Summary, outcome: Outcome) -> tuple[Html, ...]:
    name = code(outcome.model.relative_to(summary.source))
    if outcome.folder:
        has_page = (outcome.folder / "report.html").exists()
        report = outcome.folder.relative_to(summary.folder) / ("report.html" if has_page else "report.json")
        name = tag("a", name, href=quote(os.fsencode(report.as_posix())))
    return (
        badge(_shown(outcome.verdict)),
        join(name, aside(f"with {outcome.companions}") if outcome.companions else None),
        tag("div", outcome.detail, style="white-space: pre-line"),
    )
