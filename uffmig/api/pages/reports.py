"""The HTML pages of `compare` and `migrate`. Every value is text, and is escaped on its way into a template."""

from __future__ import annotations

import functools
import itertools
import os
import re
from pathlib import Path
from urllib.parse import quote

import jinja2

from uffmig.api.folders.summary import Summary
from uffmig.api.pages import plots
from uffmig.api.remedies import Step, comparison_failure, migration_failure, notes_of, results_of, steps_after
from uffmig.comparison.images import DRAWN_FROM
from uffmig.comparison.results import OUTPUT_COLUMNS, SPEED_COLUMNS, Comparison, output_figures, speed_figures
from uffmig.core.report import Report

_WORST_FIRST = ("crashed", "failed", "refused", "not verified", "partly verified", "verified")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TONES = {"passed": "good", "verified": "good", "agree": "good", "failed": "bad", "differ": "bad", "refused": "bad"}


def comparison_page(comparison: Comparison) -> str:
    return _render("comparison.html", comparison=comparison, failure=comparison_failure(comparison))


def migration_page(report: Report) -> str:
    notes = notes_of(report)
    return _render(
        "migration.html",
        report=report,
        failure=migration_failure(report),
        steps=list(steps_after(report, notes, lambda flags: Step("migrate again with", [" ".join(flags)]))),
        files=results_of(report),
        notes=[note for note in notes if not note.is_task],
    )


def summary_page(summary: Summary) -> str:
    def link(folder: Path) -> str:
        report = folder / "report.html"
        if not report.exists():
            report = folder / "report.json"
        return quote(os.fsencode(report.relative_to(summary.folder).as_posix()))

    models = sorted(summary.models, key=lambda outcome: _WORST_FIRST.index(outcome.verdict))
    return _render("summary.html", summary=summary, models=models, link=link)


def _render(template: str, **values: object) -> str:
    page = _environment().get_template(template).render(values)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], page)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uffmig.api.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        TONES=_TONES,
        DRAWN_FROM=DRAWN_FROM,
        OUTPUT_COLUMNS=OUTPUT_COLUMNS,
        SPEED_COLUMNS=SPEED_COLUMNS,
        output_figures=output_figures,
        speed_figures=speed_figures,
        zip_longest=itertools.zip_longest,
        plots=plots,
    )
    return environment


def _shown(value: object) -> object:
    """A bare float is a coordinate. A template formats any other itself."""
    if value is None:
        return ""
    return round(value, 1) if isinstance(value, float) else value
