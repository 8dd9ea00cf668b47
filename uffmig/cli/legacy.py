"""The commands that stand in for NVIDIA's tools."""

import contextlib
import functools
import sys
from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.api.migrate import exit_status_of
from uffmig.api.run import convert_to_uff as _convert_to_uff
from uffmig.cli.help import Command
from uffmig.cli.migrations import Images, Inputs, Reference
from uffmig.cli.options import Json, PluginLibs, TensorRTs, takes_model_options
from uffmig.core.options import ModelOptions


@takes_model_options
def run(
    context: typer.Context,
    *,
    script: Annotated[Path, typer.Argument(metavar="SCRIPT.py", help="A script that uses uff or the UFF parser.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARGS]...", help="Passed to the script.")] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--migrate", metavar="DIR", help="Stop at its build, and migrate the model with its settings."),
    ] = None,
    options: ModelOptions,
    max_batch: Annotated[
        int | None, typer.Option("--max-batch", metavar="N", help="The largest batch; default, that of the script.")
    ] = None,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    inputs: Inputs = None,
    reference: Reference = None,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Run an old conversion script unchanged. The other options need --migrate, and win over the script."""
    from uffmig.cli.views.migrations import show_report
    from uffmig.cli.views.terminal import emit, show_progress

    given = _given_flags(context)
    if folder is None and given:
        raise uffmig.InputError(f"{given[0]} needs --migrate DIR. The script's own options go after its name.")
    if folder is None:
        raise typer.Exit(uffmig.run(script, arguments or []))
    if "--precision" not in given:
        del options["precision"]
    with contextlib.ExitStack() as stack:
        # The terminal is the script's until the migration starts.
        spinner = functools.cache(lambda: stack.enter_context(show_progress()))
        if as_json:
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        report = uffmig.migrate_script(
            script,
            folder,
            arguments or [],
            max_batch=max_batch,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            inputs=inputs,
            reference=reference,
            images=images or (),
            progress=lambda step: spinner()(step),
            **options,
        )
    emit(report, as_json, show_report)
    raise typer.Exit(exit_status_of(report))


def _given_flags(context: typer.Context) -> list[str]:
    flags = []
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.param_type_name == "option" and source and source.name != "DEFAULT":
            flags.append(parameter.opts[-1])
    return flags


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
    app.command("run", cls=Command, context_settings={"allow_interspersed_args": False})(run)
    app.command("convert-to-uff", cls=Command, context_settings={"help_option_names": ["-h", "--help"]})(convert_to_uff)
