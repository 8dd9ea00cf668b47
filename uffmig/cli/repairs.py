"""The commands that find and mend what TensorRT refuses."""

from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.options import Bind, Json, Model, PluginLibs, TensorRTs, bind_choices, takes_model_options
from uffmig.core.diagnoses import Repair
from uffmig.core.options import ModelOptions


@takes_model_options
def check(
    *,
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="The model file.")] = None,
    options: ModelOptions,
    log: Annotated[
        Path | None, typer.Option("--log", metavar="FILE", help="TensorRT's output, to explain; - is standard input.")
    ] = None,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    as_json: Json = False,
) -> None:
    """List every reason why a TensorRT would refuse a model."""
    from uffmig.cli.views.repairs import show_diagnosis
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        diagnosis = uffmig.check(
            model, log=log, plugin_libs=plugin_libs or (), tensorrt=tensorrt or (), progress=progress, **options
        )
    emit(diagnosis, as_json, show_diagnosis)
    if diagnosis.blockers or (model is None and diagnosis.explanations):
        raise typer.Exit(1)


@takes_model_options
def fix(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT", help="The mended copy to write.")],
    options: ModelOptions,
    bind: Bind = None,
    inputs: Annotated[
        Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Inputs to compare on, not random ones.")
    ] = None,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    as_json: Json = False,
) -> None:
    """Mend an ONNX model for a TensorRT, or the ports of a .uff file."""
    from uffmig.cli.views.conversions import show_conversion
    from uffmig.cli.views.repairs import has_failed, show_repair
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        result = uffmig.fix(
            model,
            out,
            bind=bind_choices(bind),
            inputs=inputs,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            progress=progress,
            **options,
        )
    if not isinstance(result, Repair):
        emit(result, as_json, show_conversion)
        return
    emit(result, as_json, show_repair)
    if result.blockers or has_failed(result.checks):
        raise typer.Exit(1)


COMMANDS = [check, fix]
