"""The commands for the user's own code: they port an application, and stand in for NVIDIA's tools."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Any

import click

import uffmig
from uffmig.cli.help import Command
from uffmig.cli.options import (
    BUILDERS,
    EVIDENCE,
    JSON,
    MODEL_OPTIONS,
    PATH,
    argument,
    given_flags,
    option,
    repeated,
    switch,
)


@click.command(cls=Command)
@argument("paths", "PATH...", "Python and C++ sources, or their folders.", nargs=-1, required=True)
@option("-o --out patch", "FILE", "The patch to write.", type=PATH, default="port.patch")
@option("--target", "10.3|rtx|jetpack-6.1", "The TensorRT to port to; default, 11.")
@JSON
def port(as_json: bool, **arguments: Any) -> None:
    """List an application's uses of removed APIs, and write a patch. No source is changed."""
    from uffmig.cli.views.applications import show_porting
    from uffmig.cli.views.terminal import emit, with_progress

    porting = with_progress(uffmig.port, **arguments)
    emit(porting, as_json, show_porting)
    if porting.unparsed or not all(use.is_patched for use in porting.uses):
        sys.exit(1)


# Everything after the script's name is the script's, --help included.
@click.command(cls=Command, context_settings={"allow_interspersed_args": False})
@argument("script", "SCRIPT.py", "A script that uses uff or the UFF parser.")
@argument("arguments", "[ARGS]...", "Passed to the script.", nargs=-1, type=str)
@option("--migrate folder", "DIR", "Stop at its build, and migrate the model with its settings.", type=PATH)
@MODEL_OPTIONS
@option("--max-batch", "N", "The largest batch; default, that of the script.", type=int)
@BUILDERS
@EVIDENCE
@JSON
def run(script: Path, arguments: tuple[str, ...], folder: Path | None, as_json: bool, **options: Any) -> None:
    """Run an old conversion script unchanged. The other options need --migrate, and win over the script."""
    from uffmig.api.migrate import exit_status_of
    from uffmig.cli.views.migrations import show_report
    from uffmig.cli.views.terminal import emit, show_progress

    given = given_flags()
    if folder is None and given:
        raise uffmig.InputError(f"{given[0]} needs --migrate DIR. The script's own options go after its name.")
    if folder is None:
        sys.exit(uffmig.run(script, arguments))
    if "--precision" not in given:
        del options["precision"]
    with contextlib.ExitStack() as stack:
        # The terminal is the script's until the migration starts.
        spinner = functools.cache(lambda: stack.enter_context(show_progress()))
        if as_json:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        report = uffmig.migrate_script(script, folder, arguments, progress=lambda step: spinner()(step), **options)
    emit(report, as_json, show_report)
    sys.exit(exit_status_of(report))


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@argument("model", "MODEL.pb", "The frozen graph.")
@option("-o --output out", "OUT.uff", "The file to write; default, MODEL.uff.", type=PATH)
@repeated("-O --output-node outputs", "NAME[:N]", "An output; repeat for more.")
@repeated("-I --input-node input_nodes", "NAME,NEW,DTYPE,SIZE...", "Cut the graph at a new input.")
@option("-p --preprocessor", "config.py", "The plugin map.")
@switch("-l --list-nodes", "List the nodes and stop.")
@switch("-t --text", "Also write a text dump, without weights.")
@switch("--write_preprocessed --write-preprocessed", "Also write the edited graph.")
@switch("-q --quiet", "Print errors only.")
@switch("-d --debug", "Print every node written.")
def convert_to_uff(**arguments: Any) -> None:
    """Write UFF, with the flags of the old command."""
    from uffmig.api.run import convert_to_uff

    convert_to_uff(**arguments)


COMMANDS = [port, run, convert_to_uff]
