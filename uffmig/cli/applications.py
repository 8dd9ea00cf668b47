"""The command that ports an application."""

from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.options import Json


def port(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Python and C++ sources, or their folders.")],
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FILE", help="The patch to write.")] = Path("port.patch"),
    target: Annotated[
        str | None,
        typer.Option("--target", metavar="10.3|rtx|jetpack-6.1", help="The TensorRT to port to; default, 11."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List an application's uses of removed APIs, and write a patch. No source is changed."""
    from uffmig.cli.views.applications import show_porting
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        porting = uffmig.port(paths, out, target=target, progress=progress)
    emit(porting, as_json, show_porting)
    if porting.unparsed or not all(use.is_patched for use in porting.uses):
        raise typer.Exit(1)


COMMANDS = [port]
