"""What `port` found."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.text import Text

from uffmig.cli.views.terminal import plain, section, show_lines
from uffmig.compat.porting.results import Implied, Porting, Unparsed, Use
from uffmig.core.text import printable, shell_line, shell_word


def show_porting(console: Console, porting: Porting) -> None:
    patched = [use for use in porting.uses if use.is_patched]
    left = [use for use in porting.uses if not use.is_patched]
    for title, uses in (("In the patch", patched), ("For you to change", left)):
        if uses:
            show_lines(console, title, _by_reason(uses))
    section(console, "Not parsed", ((_place(each), each.reason) for each in porting.unparsed))
    section(console, "Notes", (("-", note) for note in porting.notes))
    for implied in porting.commands:
        lines = [plain(implied.command), *(plain(f"# {line}", "dim") for line in implied.unknown)]
        show_lines(console, f"To migrate the model of {_place(implied)}", lines)
    if porting.patch:
        words = ["patch", "-p1", "--binary"]
        if porting.root != Path.cwd().resolve():
            words += ["-d", str(porting.root)]
        show_lines(console, "To apply the patch", [plain(f"{shell_line(words)} < {shell_word(str(porting.patch))}")])
    counts = "nothing found to change"
    if porting.uses:
        counts = f"{len(patched)} in the patch, {len(left)} for you to change"
    files = f"{len(porting.files)} file{'s' * (len(porting.files) != 1)} read"
    if porting.unparsed:
        files += f", {len(porting.unparsed)} not wholly parsed"
    console.print(plain(f"For {porting.target}: {counts}. {files}.", "bold"))


def _by_reason(uses: list[Use]) -> Iterator[Text]:
    for why in dict.fromkeys(use.why for use in uses):
        yield plain(why)
        for use in (use for use in uses if use.why == why):
            yield Text.assemble(
                "  ", plain(_place(use), "dim"), "  ", plain(use.api, "bold"), "  ", plain(use.replacement)
            )


def _place(found: Use | Unparsed | Implied) -> str:
    return printable(f"{found.file}:{found.line}")
