"""Conversions, engines and inspections."""

from collections.abc import Sequence

from rich.console import Console

from uffmig.cli.remedies import migrate_command
from uffmig.cli.views.terminal import plain, section, show_bindings, show_changes, show_commands, show_findings
from uffmig.core.findings import Finding
from uffmig.core.results import Conversion, Engine, Inspection


def show_conversion(console: Console, conversion: Conversion) -> None:
    show_changes(console, conversion)
    show_notes(console, conversion.notes)
    show_calls(console, conversion)
    console.print(plain(f"Wrote {conversion.path}"), soft_wrap=True)


def show_notes(console: Console, notes: Sequence[Finding]) -> None:
    show_findings(console, "What you must do", [note for note in notes if note.is_task])
    show_findings(console, "Notes", [note for note in notes if not note.is_task])


def show_calls(console: Console, conversion: Conversion) -> None:
    """Unwrapped, so that they can be pasted."""
    if conversion.calls:
        console.print(plain(f"The calls that go with {conversion.path.name}", "bold"))
        console.print(plain("".join(f"  {call}\n" for call in conversion.calls)), soft_wrap=True)


def show_engine(console: Console, engine: Engine) -> None:
    show_bindings(console, engine.inputs, engine.outputs)
    show_notes(console, engine.notes)
    console.print(plain(f"Wrote {engine.path} with {engine.tensorrt}"), soft_wrap=True)


def show_inspection(console: Console, found: Inspection) -> None:
    size = f", {sum(found.ops.values())} nodes" if found.ops else ""
    console.print(plain(f"{found.model}: {found.model_format}{size}\n"), soft_wrap=True)
    show_bindings(console, found.inputs, found.outputs)
    section(console, "Ops", [[", ".join(f"{op} {count}" for op, count in found.ops.items())]] if size else [])
    section(console, "Plugins", [[plugin] for plugin in found.plugins])
    rows = ((use.node, "lost" if use.port is None else use.port, ", ".join(use.readers) or "-") for use in found.ports)
    section(console, "Nodes with several outputs", rows, ("node", "port", "read by"))
    show_findings(console, "Notes", found.notes)
    show_findings(console, "What stops a conversion", found.blockers)
    if not found.blockers and found.model_format not in ("onnx", "saved-model"):
        console.print("Nothing stops a conversion.")
        show_commands(console, migrate_command())
