"""The commands that migrate whole models and deployments."""

import functools
from pathlib import Path
from typing import Annotated, Any

import typer

import uffmig
from uffmig.api.folders.search import is_saved_model
from uffmig.api.migrate import exit_status_of
from uffmig.cli.options import PRECISE, Bind, Json, MaxBatch, PluginLibs, TensorRTs, bind_choices, takes_model_options
from uffmig.core.options import ModelOptions, without_effect

Out = Annotated[Path, typer.Option("-o", "--out", metavar="DIR", help="The folder to write into.")]
Inputs = Annotated[
    Path | None, typer.Option("--inputs", metavar="FILE.npz", help="Inputs to compare on, not random ones.")
]
Reference = Annotated[
    Path | None,
    typer.Option("--reference", metavar="FILE.npz", help="Recorded inputs and outputs, in place of TensorFlow."),
]
Images = Annotated[
    list[Path] | None,
    typer.Option("--images", metavar="DIR|FILE", help="Images to compare on and draw detections on; repeatable."),
]


@takes_model_options
def migrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL|DIR", help="A model, or a folder to search for models.")],
    out: Out,
    options: ModelOptions,
    max_batch: MaxBatch = 1,
    precise: Annotated[
        bool | None, typer.Option("--precise/--no-precise", help=f"{PRECISE} By default, only where needed.")
    ] = None,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    inputs: Inputs = None,
    reference: Reference = None,
    images: Images = None,
    bind: Bind = None,
    application: Annotated[
        str | None, typer.Option("--for", metavar="jetson-inference", help="Also write the variant that it loads.")
    ] = None,
    loader: Annotated[
        bool, typer.Option("--loader", help="Also write a Python and a C++ program that load the engine.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option("--jobs", metavar="N", help="For a folder: how many models to work on at once.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Convert, build, compare the numbers and report. In a folder, each config.py beside a model is executed."""
    from uffmig.cli.views.migrations import show_report, show_summary
    from uffmig.cli.views.terminal import emit, new_console, show_findings, show_progress
    from uffmig.compat.loaders.programs import loaders_of

    arguments: dict[str, Any] = {
        **{"max_batch": max_batch, "precise": precise, "plugin_libs": plugin_libs or (), "inputs": inputs},
        **{"images": images or (), "bind": bind_choices(bind), "application": application, **options},
        **{"tensorrt": tensorrt or (), "reference": reference, "loader": loader},
    }
    if model.is_dir() and not is_saved_model(model):
        with show_progress() as progress:
            summary = uffmig.migrate_folder(model, out, jobs=jobs, progress=progress, **arguments)
        emit(summary, as_json, show_summary)
        raise typer.Exit(summary.exit_status)
    show_findings(new_console(stderr=True), "Notes", without_effect({"jobs": jobs}, ["jobs"], "it is for a folder"))
    with show_progress() as progress:
        report = uffmig.migrate(model, out, progress=progress, **arguments)
    variants = [report.conversion.path.with_suffix(".detectnet.onnx")] if application else []
    loaders = filter(Path.exists, loaders_of(report) if loader else [])
    emit(report, as_json, functools.partial(show_report, files=[*variants, *loaders]))
    raise typer.Exit(exit_status_of(report))


@takes_model_options
def deploy(
    context: typer.Context,
    out: Out,
    options: ModelOptions,
    config: Annotated[Path | None, typer.Argument(metavar="[CONFIG]", help="An nvinfer config, INI or YAML.")] = None,
    trtexec: Annotated[
        str | None, typer.Option("--trtexec", metavar="LINE", help="An old trtexec line. It is never executed.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="FILE", help="The model, if it is not where the settings say.")
    ] = None,
    max_batch: Annotated[
        int | None, typer.Option("--max-batch", metavar="N", help="The largest batch; default, that of the settings.")
    ] = None,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    inputs: Inputs = None,
    reference: Reference = None,
    images: Images = None,
    as_json: Json = False,
) -> None:
    """Migrate a DeepStream config or a trtexec line with its model. Options win over what these say."""
    from uffmig.cli.views.migrations import show_deployment
    from uffmig.cli.views.terminal import emit, show_progress

    source = context.get_parameter_source("precision")
    if source and source.name == "DEFAULT":
        del options["precision"]
    with show_progress() as progress:
        deployment = uffmig.deploy(
            config,
            out,
            trtexec=trtexec,
            model=model,
            max_batch=max_batch,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            inputs=inputs,
            reference=reference,
            images=images or (),
            progress=progress,
            **options,
        )
    emit(deployment, as_json, show_deployment)
    raise typer.Exit(exit_status_of(deployment.report))


COMMANDS = [migrate, deploy]
