"""The commands that stand in for NVIDIA's tools."""

from pathlib import Path
from typing import Annotated

import typer

from uffmig.commands.run import convert_to_uff as _convert_to_uff
from uffmig.commands.run import run as _run


def run(
    script: Annotated[Path, typer.Argument(metavar="SCRIPT.py", help="A script that imports uff or graphsurgeon.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="Passed to the script.")] = None,
) -> None:
    """Run an old conversion script unchanged."""
    raise typer.Exit(_run(script, arguments or []))


def convert_to_uff(
    model: Annotated[Path, typer.Argument(metavar="MODEL.pb", help="The frozen graph.")],
    out: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.uff", help="The file to write; default, MODEL.uff.")
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("-O", "--output-node", metavar="NAME[:N]", help="An output; repeat for more.")
    ] = None,
    input_nodes: Annotated[
        list[str] | None,
        typer.Option("-I", "--input-node", metavar="NAME,NEW,DTYPE,SIZE...", help="Cut the graph at a new input."),
    ] = None,
    preprocessor: Annotated[
        str | None, typer.Option("-p", "--preprocessor", metavar="config.py", help="The plugin map.")
    ] = None,
    list_nodes: Annotated[bool, typer.Option("-l", "--list-nodes", help="List the nodes and stop.")] = False,
    text: Annotated[bool, typer.Option("-t", "--text", help="Also write a text dump, without weights.")] = False,
    write_preprocessed: Annotated[
        bool, typer.Option("--write_preprocessed", "--write-preprocessed", help="Also write the edited graph.")
    ] = False,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print errors only.")] = False,
    debug: Annotated[bool, typer.Option("-d", "--debug", help="Print every node written.")] = False,
) -> None:
    """Write UFF, with the flags of the old command."""
    _convert_to_uff(
        model,
        out,
        outputs=outputs or [],
        input_nodes=input_nodes or [],
        preprocessor=preprocessor,
        text=text,
        write_preprocessed=write_preprocessed,
        list_nodes=list_nodes,
        quiet=quiet,
        debug=debug,
    )


def register(app: typer.Typer) -> None:
    # Everything after the script's name is the script's, --help included.
    app.command("run", context_settings={"allow_interspersed_args": False})(run)
    app.command("convert-to-uff", context_settings={"help_option_names": ["-h", "--help"]})(convert_to_uff)
