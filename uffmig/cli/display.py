"""Results as text for a terminal. Names from a model are printed as they are, never as markup."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from uffmig.progress import Progress
from uffmig.results import Binding, Conversion, Engine, Finding, Inspection, Report

_COLOURS = {
    **dict.fromkeys(("passed", "verified"), "bold green"),
    **dict.fromkeys(("not run", "partly verified", "not verified"), "bold yellow"),
    "failed": "bold red",
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 200


def _text(content: object, style: str = "") -> Text:
    return Text(_CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], str(content)), style=style)


def _console(*, stderr: bool = False) -> Console:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """A spinner on a terminal, and a line for each step in a log. Both go to standard error."""
    console = _console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda step: status.update(_text(step))
    else:
        yield lambda step: console.print(_text(step), soft_wrap=True)


def show_error(error: Exception) -> None:
    _console(stderr=True).print(Text.assemble(("error: ", "bold red"), _text(error)), soft_wrap=True)


def show(result: Inspection | Conversion | Engine | Report) -> None:
    console = _console()
    if isinstance(result, Inspection):
        _show_inspection(console, result)
    elif isinstance(result, Report):
        _show_report(console, result)
    else:
        if isinstance(result, Conversion):
            _show_changes(console, result)
        else:
            _show_bindings(console, result.inputs, result.outputs)
        _show_findings(console, "Notes", result.notes)
        built = f" with {result.tensorrt}" if isinstance(result, Engine) else ""
        console.print(_text(f"Wrote {result.path}{built}"), soft_wrap=True)


def _section(console: Console, title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    table = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for index, row in enumerate(rows):
        for column in range(len(row) if index == 0 else 0):
            table.add_column(header[column] if header else "", overflow="fold")
        table.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    if table.row_count:
        console.print(_text(title, "bold"))
        for segments in console.render_lines(Padding(table, (0, 0, 0, 2), expand=False), pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            console.print(line, soft_wrap=True)
        console.print()


def _typed(binding: Binding) -> str:
    shape = "shape unknown" if binding.shape is None else f"[{', '.join(map(str, binding.shape))}]"
    return f"{binding.dtype or ''} {shape}".strip()


def _show_bindings(console: Console, inputs: Sequence[Binding], outputs: Sequence[Binding]) -> None:
    sides = (("input", inputs), ("output", outputs))
    _section(console, "Bindings", ((side, entry.name, _typed(entry)) for side, entries in sides for entry in entries))


def _show_changes(console: Console, conversion: Conversion) -> None:
    sides = (
        ("input", conversion.inputs_before, conversion.inputs),
        ("output", conversion.outputs_before, conversion.outputs),
    )
    rows = [
        (side, old.name, _typed(old), new.name, _typed(new))
        for side, before, after in sides
        for old, new in zip(before, after, strict=True)
    ]
    _section(console, "Bindings", rows, ("", "before", "", "after", ""))


def _show_findings(console: Console, title: str, findings: Sequence[Finding]) -> None:
    _section(console, title, (("-", finding) for finding in findings))


def _show_inspection(console: Console, found: Inspection) -> None:
    console.print(_text(f"{found.model}: {found.model_format}, {sum(found.ops.values())} nodes\n"), soft_wrap=True)
    _show_bindings(console, found.inputs, found.outputs)
    _section(console, "Ops", [[", ".join(f"{op} {count}" for op, count in found.ops.items())]])
    _section(console, "Plugins", [[plugin] for plugin in found.plugins])
    rows = ((use.node, "lost" if use.port is None else use.port, ", ".join(use.readers) or "-") for use in found.ports)
    _section(console, "Nodes with several outputs", rows, ("node", "port", "read by"))
    _show_findings(console, "Notes", found.notes)
    _show_findings(console, "What stops a conversion", found.blockers)
    if not found.blockers and found.model_format != "onnx":
        console.print("Nothing stops a conversion.")


def _show_report(console: Console, report: Report) -> None:
    _show_changes(console, report.conversion)
    results = [result for result in (report.conversion, report.engine, report.uff, report.uff_engine) if result]
    notes = dict.fromkeys(note for result in results for note in result.notes)
    _show_findings(console, "Notes", list(notes))
    _section(console, "Checks", ((_text(c.status, _COLOURS[c.status]), c.name, c.detail) for c in report.checks))
    written = [*(result.path for result in results), report.conversion.path.with_name("report.json")]
    _section(console, "Files", [[path] for path in written])
    verdict = _text(report.verdict.capitalize(), _COLOURS[report.verdict])
    console.print(Text.assemble(verdict, ". ", _text(report.summary)))
