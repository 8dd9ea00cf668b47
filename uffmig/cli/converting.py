"""The commands that take one step with one model."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import uffmig
from uffmig.cli.options import PRECISE, Bind, Json, MaxBatch, Model, PluginLibs, bind_choices, takes_model_options
from uffmig.cli.terminal import (
    emit,
    plain,
    section,
    show_bindings,
    show_changes,
    show_findings,
    show_progress,
)
from uffmig.options import ModelOptions
from uffmig.results import Conversion, Engine, Inspection


@takes_model_options
def convert(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.onnx|OUT.uff", help="The file to write.")],
    options: ModelOptions,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Write a model as ONNX or as UFF."""
    with show_progress() as progress:
        conversion = uffmig.convert(model, out, bind=bind_choices(bind), progress=progress, **options)
    emit(conversion, as_json, show_conversion)


@takes_model_options
def inspect(model: Model, options: ModelOptions, as_json: Json = False) -> None:
    """Show bindings, ops, plugins, ports and blockers."""
    with show_progress() as progress:
        inspection = uffmig.inspect(model, progress=progress, **options)
    emit(inspection, as_json, _show_inspection)


@takes_model_options
def build(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.engine", help="The file to write.")],
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[bool, typer.Option("--precise", help=PRECISE)] = False,
    plugin_libs: PluginLibs = None,
    as_json: Json = False,
) -> None:
    """Build an engine from any model that converts."""
    with show_progress() as progress:
        engine = uffmig.build(
            model,
            out,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            progress=progress,
            **options,
        )
    emit(engine, as_json, _show_engine)


def show_conversion(console: Console, conversion: Conversion) -> None:
    show_changes(console, conversion)
    show_findings(console, "Notes", conversion.notes)
    console.print(plain(f"Wrote {conversion.path}"), soft_wrap=True)


def _show_engine(console: Console, engine: Engine) -> None:
    show_bindings(console, engine.inputs, engine.outputs)
    show_findings(console, "Notes", engine.notes)
    console.print(plain(f"Wrote {engine.path} with {engine.tensorrt}"), soft_wrap=True)


def _show_inspection(console: Console, found: Inspection) -> None:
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


COMMANDS = [convert, inspect, build]
