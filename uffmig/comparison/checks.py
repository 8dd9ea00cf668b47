"""The checks of a report: the words by which remedies know them, and the verdict that they add up to."""

from __future__ import annotations

from collections.abc import Sequence

from uffmig.core.results import Check, Verdict

# A comparison is named by its subject, `MATCHES` and its reference.
ON_CPU, ENGINE, FIXED_UFF, MATCHES = "ONNX Runtime", "Engine", "Fixed UFF", " matches "
FIXED_UFF_ENGINE = f"{FIXED_UFF}'s engine"
RESPONDS, ENGINE_BUILDS = "Outputs depend on the input", f"{ENGINE} builds"
PASS_SOURCE = "pass --source"  # in the detail of one that did not run for lack of the frozen graph


def passed(name: str, detail: str, error: float | None = None) -> Check:
    return Check(name=name, status="passed", detail=detail, error=error)


def failed(name: str, detail: str, error: float | None = None) -> Check:
    return Check(name=name, status="failed", detail=detail, error=error)


def not_run(name: str, why: str) -> Check:
    return Check(name=name, status="not run", detail=why)


def verdict_of(checks: Sequence[Check], reference: str = "TensorFlow") -> tuple[Verdict, str]:
    """The verdict, and what it rests on."""
    failures, passes, skipped = (
        [check.name for check in checks if check.status == status] for status in ("failed", "passed", "not run")
    )
    if failures:
        return "failed", f"Do not deploy this model yet. What failed: {'; '.join(failures)}."
    if not skipped:
        return "verified", f"Every model and engine written matches {reference}."
    if all(name.startswith(FIXED_UFF_ENGINE) for name in skipped):
        return "partly verified", (
            f"The ONNX model and its engine are verified: they match {reference}. The fixed UFF was checked against "
            "uffmig's model of the old parser, and no engine from the real parser was compared."
        )
    # Two of our own conversions on one runtime are no evidence for either.
    compared = [name for name in passes if MATCHES in name and name != FIXED_UFF + MATCHES + ON_CPU]
    if compared:
        return "partly verified", f"{'; '.join(compared)}. Not run: {'; '.join(skipped)}."
    return "not verified", "The model converts, but no numbers could be compared here."
