"""The commands. Each parses its options, calls one public function and prints the result."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli import legacy
from uffmig.cli.display import show, show_error, show_progress
from uffmig.cli.options import Bind, Json, MaxBatch, Model, PluginLibs, bind_choices, takes_model_options
from uffmig.options import ModelOptions

_PRECISE = "Split long sums, which rounds less and runs slower."

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"uffmig {uffmig.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Move TensorRT UFF models and TensorFlow frozen graphs to ONNX and today's TensorRT.

    Exit status: 0 done; 1 a check failed; 2 the input was refused; 3 a needed component is missing.
    """


@app.command()
@takes_model_options
def migrate(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder to write into.")],
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[
        bool | None, typer.Option("--precise/--no-precise", help=f"{_PRECISE} By default, only where needed.")
    ] = None,
    plugin_libs: PluginLibs = None,
    inputs: Annotated[
        Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Inputs to compare on, not random ones.")
    ] = None,
    images: Annotated[
        list[Path] | None,
        typer.Option("--images", metavar="DIR|FILE", help="Images to compare on and draw detections on; repeatable."),
    ] = None,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Convert, build, compare the numbers and report."""
    with show_progress() as progress:
        report = uffmig.migrate(
            model,
            out,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            inputs=inputs,
            images=images or (),
            bind=bind_choices(bind),
            progress=progress,
            **options,
        )
    _print(report, as_json)
    if report.verdict == "failed":
        raise typer.Exit(1)
    if report.missing:
        raise typer.Exit(uffmig.MissingComponentError.exit_status)


@app.command()
@takes_model_options
def convert(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.onnx|OUT.uff", help="The file to write.")],
    options: ModelOptions,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Write a .uff file or a frozen graph as ONNX or as UFF."""
    with show_progress() as progress:
        conversion = uffmig.convert(model, out, bind=bind_choices(bind), progress=progress, **options)
    _print(conversion, as_json)


@app.command()
@takes_model_options
def inspect(model: Model, options: ModelOptions, as_json: Json = False) -> None:
    """Show bindings, ops, plugins, ports and blockers."""
    with show_progress() as progress:
        inspection = uffmig.inspect(model, progress=progress, **options)
    _print(inspection, as_json)


@app.command()
@takes_model_options
def fix(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.uff", help="The mended copy to write.")],
    options: ModelOptions,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Mend a .uff file whose readers get the wrong output."""
    with show_progress() as progress:
        conversion = uffmig.fix(model, out, bind=bind_choices(bind), progress=progress, **options)
    _print(conversion, as_json)


@app.command()
@takes_model_options
def build(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.engine", help="The file to write.")],
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[bool, typer.Option("--precise", help=_PRECISE)] = False,
    plugin_libs: PluginLibs = None,
    as_json: Json = False,
) -> None:
    """Build an engine from ONNX, a .uff file or a frozen graph."""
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
    _print(engine, as_json)


def _print(result: uffmig.Inspection | uffmig.Conversion | uffmig.Engine | uffmig.Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(result.to_json())
    else:
        show(result)


legacy.register(app)


def main() -> None:
    try:
        app(prog_name="uffmig")
    except uffmig.UffmigError as error:
        show_error(error)
        sys.exit(error.exit_status)
