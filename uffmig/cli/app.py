"""The commands. Each parses its options, calls one public function and prints the result."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.display import show, show_error, show_progress
from uffmig.cli.options import Json, MaxBatch, Model, Outputs, Shapes, UffInputs, UffNhwc, binding_options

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
def migrate(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder for the three files.")],
    outputs: Outputs = None,
    shapes: Shapes = None,
    uff_inputs: UffInputs = None,
    uff_nhwc: UffNhwc = False,
    max_batch: MaxBatch = 1,
    source: Annotated[
        Path | None, typer.Option(metavar="MODEL.pb", help="The frozen graph that a UFF came from, as the reference.")
    ] = None,
    inputs: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Inputs to compare on, in place of random ones.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Convert to ONNX, build an engine, compare the numbers and report."""
    bindings = binding_options(outputs, shapes, uff_inputs, uff_nhwc)
    with show_progress() as progress:
        report = uffmig.migrate(
            model, out, max_batch=max_batch, source=source, inputs=inputs, progress=progress, **bindings
        )
    _print(report, as_json)
    if report.verdict == "failed":
        raise typer.Exit(1)
    if report.missing:
        raise typer.Exit(uffmig.MissingComponentError.exit_status)


@app.command()
def convert(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.onnx", help="The file to write.")],
    outputs: Outputs = None,
    shapes: Shapes = None,
    uff_inputs: UffInputs = None,
    uff_nhwc: UffNhwc = False,
    as_json: Json = False,
) -> None:
    """Write a .uff file or a frozen graph as ONNX."""
    bindings = binding_options(outputs, shapes, uff_inputs, uff_nhwc)
    with show_progress() as progress:
        conversion = uffmig.convert(model, out, progress=progress, **bindings)
    _print(conversion, as_json)


@app.command()
def inspect(
    model: Model,
    outputs: Outputs = None,
    shapes: Shapes = None,
    uff_inputs: UffInputs = None,
    uff_nhwc: UffNhwc = False,
    as_json: Json = False,
) -> None:
    """Show a model's bindings, ops, plugins and ports, and what is missing."""
    bindings = binding_options(outputs, shapes, uff_inputs, uff_nhwc)
    with show_progress() as progress:
        inspection = uffmig.inspect(model, progress=progress, **bindings)
    _print(inspection, as_json)


@app.command()
def build(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.engine", help="The file to write.")],
    outputs: Outputs = None,
    shapes: Shapes = None,
    uff_inputs: UffInputs = None,
    uff_nhwc: UffNhwc = False,
    max_batch: MaxBatch = 1,
    as_json: Json = False,
) -> None:
    """Build a TensorRT engine from ONNX, a .uff file or a frozen graph."""
    bindings = binding_options(outputs, shapes, uff_inputs, uff_nhwc)
    with show_progress() as progress:
        engine = uffmig.build(model, out, max_batch=max_batch, progress=progress, **bindings)
    _print(engine, as_json)


def _print(result: uffmig.Inspection | uffmig.Conversion | uffmig.Engine | uffmig.Report, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(result.to_json())
    else:
        show(result)


def main() -> None:
    try:
        app(prog_name="uffmig")
    except uffmig.UffmigError as error:
        show_error(error)
        sys.exit(error.exit_status)
