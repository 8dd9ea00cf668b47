"""Diagnoses and repairs."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from uffmig.cli.remedies import fix_command
from uffmig.cli.views.terminal import COLOURS, plain, section, show_changes, show_checks, show_commands, show_findings
from uffmig.core.diagnoses import Diagnosis, Refusal, Repair
from uffmig.core.findings import Finding
from uffmig.core.results import Check


def has_failed(checks: Sequence[Check]) -> bool:
    return any(check.status == "failed" for check in checks)


def _show_refusals(console: Console, title: str, refusals: Sequence[Refusal]) -> None:
    """Nodes with the same fault share an entry."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for refusal in refusals:
        groups.setdefault((_place(refusal), refusal.message, _advice(refusal)), []).append(refusal.node)
    rows = []
    for (place, message, advice), nodes in groups.items():
        heading = str(Finding(message=place, nodes=tuple(filter(None, nodes)))).removesuffix(": ")
        lines = [plain(heading, "bold"), plain(message), plain(advice, "dim")]
        rows.append(("-", Text("\n").join(line for line in lines if line)))
    section(console, title, rows)


def _place(refusal: Refusal) -> str:
    place = refusal.op
    if refusal.input_types:
        place += f"({', '.join(refusal.input_types)})"
    if refusal.inside:
        place += f" inside {refusal.inside}"
    return place.strip()


def _advice(refusal: Refusal) -> str:
    if not refusal.remedy:
        return ""
    remedy = f"`uffmig fix` {refusal.remedy}." if refusal.mendable else f"By hand: {refusal.remedy}."
    if refusal.rule.startswith(("uff", "needs")) or refusal.rule == "plugin":  # which no release ends
        return remedy
    release = refusal.accepted_from or "no release"
    onward = " on" if release[-1].isdigit() else ""
    return f"Accepted by: {release}{onward}. {remedy}"


def show_diagnosis(console: Console, found: Diagnosis) -> None:
    for entry in found.explanations:
        rows = [("says", entry.quote[:300]), ("means", Finding(message=entry.cause, nodes=entry.nodes))]
        section(console, f"Line {entry.line} of the log", rows)
    if found.model is None:
        _show_refusals(console, "Warnings", found.warnings)
        if not found.explanations:
            console.print("The log shows no error.")
        return
    _show_refusals(console, "Blockers", found.blockers)
    _show_refusals(console, "Warnings", found.warnings)
    show_checks(console, found.checks)
    count, mendable = len(found.blockers), sum(refusal.mendable for refusal in found.blockers)
    verdict = {0: "No blocker", 1: "1 blocker"}.get(count, f"{count} blockers, counting each node,")
    mended = str(mendable)
    if mendable == count:
        mended = "it" if count == 1 else "all"
    ending = f" `uffmig fix` mends {mended}." if mendable else ""
    colour = COLOURS["failed" if count else "passed"]
    console.print(Text.assemble(plain(verdict, colour), plain(f" for {found.target}.{ending}")))
    if mendable:
        show_commands(console, fix_command(found))


def show_repair(console: Console, repair: Repair) -> None:
    show_changes(console, repair)
    show_findings(console, "Changes", repair.changes)
    show_findings(console, "Notes", repair.notes)
    _show_refusals(console, "Blockers that remain", repair.blockers)
    show_checks(console, repair.checks)
    if repair.blockers or has_failed(repair.checks):
        console.print(
            plain(f"Wrote {repair.path}, but it is not fit for {repair.target}.", COLOURS["failed"]), soft_wrap=True
        )
    else:
        unchanged = "" if repair.changes else ", which needs no change"
        console.print(plain(f"Wrote {repair.path} for {repair.target}{unchanged}."), soft_wrap=True)
