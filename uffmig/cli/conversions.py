"""The commands that take one step with one model."""

from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.options import (
    PRECISE,
    Bind,
    Json,
    MaxBatch,
    Model,
    PluginLibs,
    TensorRTs,
    bind_choices,
    takes_model_options,
)
from uffmig.core.options import ModelOptions


@takes_model_options
def convert(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.onnx|OUT.uff", help="The file to write.")],
    options: ModelOptions,
    bind: Bind = None,
    as_json: Json = False,
) -> None:
    """Write a model as ONNX or as UFF."""
    from uffmig.cli.views.conversions import show_conversion
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        conversion = uffmig.convert(model, out, bind=bind_choices(bind), progress=progress, **options)
    emit(conversion, as_json, show_conversion)


@takes_model_options
def inspect(model: Model, options: ModelOptions, as_json: Json = False) -> None:
    """Show bindings, ops, plugins, ports and blockers."""
    from uffmig.cli.views.conversions import show_inspection
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        inspection = uffmig.inspect(model, progress=progress, **options)
    emit(inspection, as_json, show_inspection)


@takes_model_options
def build(
    model: Model,
    out: Annotated[Path, typer.Option("-o", "--out", metavar="OUT.engine", help="The file to write.")],
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[bool, typer.Option("--precise", help=PRECISE)] = False,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    as_json: Json = False,
) -> None:
    """Build an engine from any model that converts."""
    from uffmig.cli.views.conversions import show_engine
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        engine = uffmig.build(
            model,
            out,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            progress=progress,
            **options,
        )
    emit(engine, as_json, show_engine)


COMMANDS = [convert, inspect, build]
