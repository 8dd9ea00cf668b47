"""The pages of `compare` and `migrate`."""

from __future__ import annotations

from uffmig.api.pages.markup import render
from uffmig.api.remedies import Step, comparison_failure, migration_failure, notes_of, results_of, steps_after
from uffmig.comparison.results import Comparison
from uffmig.core.results import Report


def comparison_page(comparison: Comparison) -> str:
    return render("comparison.html", comparison=comparison, failure=comparison_failure(comparison))


def migration_page(report: Report) -> str:
    notes = notes_of(report)
    return render(
        "migration.html",
        report=report,
        failure=migration_failure(report),
        steps=list(steps_after(report, notes, lambda flags: Step("migrate again with", [" ".join(flags)]))),
        files=results_of(report),
        notes=[note for note in notes if not note.is_task],
    )
