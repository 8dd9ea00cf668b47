"""The command line. Each command parses its options, calls one public function and prints the result."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

import uffmig
from uffmig.cli import checking, comparing, converting, legacy, migrating
from uffmig.cli.terminal import show_error

_COLLECT_AFTER = 1_000_000  # new objects. Imports and graphs make many that all stay alive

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


for group in (migrating, converting, checking, comparing):
    for command in group.COMMANDS:
        app.command()(command)
legacy.register(app)


def main() -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or ONNX Runtime reports on the models that it runs
    gc.set_threshold(_COLLECT_AFTER)
    atexit.register(gc.freeze)  # or the last collection walks every module and node
    try:
        app(prog_name="uffmig")
    except uffmig.UffmigError as error:
        show_error(error)
        sys.exit(error.exit_status)
