"""The pages of `compare` and `migrate`."""

from __future__ import annotations

from uffmig.api.pages.failures import comparison_failure, migration_failure
from uffmig.api.pages.markup import render
from uffmig.comparison.results import Comparison
from uffmig.core.results import Report


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison, failure=comparison_failure(comparison))


def migration_page(report: Report) -> str:
    files = [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]
    notes = list(dict.fromkeys(note for result in files for note in result.notes))
    return render("migration.html", report=report, files=files, notes=notes, failure=migration_failure(report))
