"""summary.html."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote

from uffmig.api.folders.summary import Summary
from uffmig.api.pages.markup import render

_WORST_FIRST = ("crashed", "failed", "refused", "not verified", "partly verified", "verified")


def summary_page(summary: Summary) -> str:
    def link(folder: Path) -> str:
        report = folder / "report.html"
        if not report.exists():
            report = folder / "report.json"
        return quote(os.fsencode(report.relative_to(summary.folder).as_posix()))

    models = sorted(summary.models, key=lambda outcome: _WORST_FIRST.index(outcome.verdict))
    return render("summary.html", summary=summary, models=models, link=link)
