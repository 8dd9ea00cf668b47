"""What all views share. Names from a model are printed as they are, never as markup."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TypeVar

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from uffmig.core.findings import Finding, visible
from uffmig.core.progress import Progress
from uffmig.core.results import Binding, Check, Conversion, Result

COLOURS = {
    **dict.fromkeys(("passed", "verified"), "bold green"),
    **dict.fromkeys(("not run", "partly verified", "not verified"), "bold yellow"),
    "failed": "bold red",
}
_PIPE_WIDTH = 200
_ABSENT = Binding(name="-", dtype=None, shape=None)

Shown = TypeVar("Shown", bound=Result)


def plain(content: object, style: str = "") -> Text:
    return Text("\n".join(map(visible, str(content).split("\n"))), style=style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, which here means a failed check, and might do so before the work is done."""
        self.quiet = True
        discard(self.file)


def discard(stream: IO[str]) -> None:
    """For one that cannot be written. Python would try again as it exits, and complain."""
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def new_console(*, stderr: bool = False) -> Console:
    console = _Console(stderr=stderr, highlight=False, emoji=False, markup=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """A spinner on a terminal, and a line for each step in a log. Both go to standard error."""
    console = new_console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield lambda step: status.update(plain(step))
    else:
        yield lambda step: console.print(plain(step), soft_wrap=True)


def with_progress(function: Callable[..., Shown], *arguments: object, **options: object) -> Shown:
    with show_progress() as progress:
        return function(*arguments, progress=progress, **options)


def show_error(error: object) -> None:
    new_console(stderr=True).print(Text.assemble(("error: ", "bold red"), plain(error)), soft_wrap=True)


def emit(result: Shown, as_json: bool, show: Callable[[Console, Shown], None]) -> None:
    if not as_json:
        show(new_console(), result)
        return
    try:
        print(result.to_json(), end="", flush=True)  # here a full disk can still be reported
    except BrokenPipeError:
        discard(sys.stdout)


def section(console: Console, title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    table = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for index, row in enumerate(rows):
        for column in range(len(row) if index == 0 else 0):
            table.add_column(header[column] if header else "", overflow="fold")
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    if table.row_count:
        console.print(plain(title, "bold"))
        for segments in console.render_lines(Padding(table, (0, 0, 0, 2), expand=False), pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            console.print(line, soft_wrap=True)
        console.print()


def show_lines(console: Console, title: str, lines: Iterable[Text]) -> None:
    """Never wrapped, so that they can be copied."""
    console.print(plain(title, "bold"))
    for line in lines:
        console.print(Text.assemble("  ", line), soft_wrap=True)
    console.print()


def show_commands(console: Console, commands: Iterable[str], indent: int = 2) -> None:
    for command in commands:
        console.print(Text.assemble(" " * indent, plain(command, "cyan")), soft_wrap=True)


def typed(binding: Binding) -> str:
    if binding is _ABSENT:
        return ""
    shape = "shape unknown" if binding.shape is None else f"[{', '.join(map(str, binding.shape))}]"
    return f"{binding.dtype or ''} {visible(shape)}".strip()


def show_bindings(console: Console, inputs: Sequence[Binding], outputs: Sequence[Binding]) -> None:
    sides = (("input", inputs), ("output", outputs))
    section(
        console, "Bindings", ((side, visible(entry.name), typed(entry)) for side, entries in sides for entry in entries)
    )


def show_changes(console: Console, conversion: Conversion) -> None:
    sides = (
        ("input", conversion.inputs_before, conversion.inputs),
        ("output", conversion.outputs_before, conversion.outputs),
    )
    rows = [
        (side, visible(old.name), typed(old), visible(new.name), typed(new))
        for side, before, after in sides
        for old, new in itertools.zip_longest(before, after, fillvalue=_ABSENT)
    ]
    section(console, "Bindings", rows, ("", "before", "", "after", ""))


def show_findings(console: Console, title: str, findings: Sequence[Finding]) -> None:
    section(console, title, (("-", finding) for finding in findings))


def show_checks(console: Console, checks: Sequence[Check]) -> None:
    section(console, "Checks", ((plain(c.status, COLOURS[c.status]), c.name, c.detail) for c in checks))
