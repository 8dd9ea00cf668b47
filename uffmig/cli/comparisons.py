"""The commands that set models side by side."""

from pathlib import Path
from typing import Annotated

import typer

import uffmig
from uffmig.cli.options import PRECISE, Json, MaxBatch, Model, PluginLibs, TensorRTs, takes_model_options
from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions

_RUNTIMES = "onnxruntime|tensorrt"

Inputs = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="FILE", help="Inputs as .npy, .npz, Polygraphy's JSON or a recording."),
]
Images = Annotated[
    list[Path] | None, typer.Option("--images", metavar="DIR|FILE", help="Images to run on; repeatable.")
]
Scale = Annotated[str | None, typer.Option("--scale", metavar="1/255", help="Multiplies pixels: one number, or three.")]
Offset = Annotated[str | None, typer.Option("--offset", metavar="X", help="Is then added: one number, or three.")]
Bgr = Annotated[bool, typer.Option("--bgr", help="The model takes images as BGR.")]
Range = Annotated[str | None, typer.Option("--range", metavar="LOW,HIGH", help="The range of random inputs.")]
Seed = Annotated[int | None, typer.Option("--seed", metavar="N", help="The seed of random inputs.")]
Precise = Annotated[bool, typer.Option("--precise", help=PRECISE)]


@takes_model_options
def compare(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="A B [C ...]", help="Frozen graphs, UFF, ONNX, engines, recordings. A is the reference."
        ),
    ],
    options: ModelOptions,
    runtime: Annotated[
        list[str] | None,
        typer.Option("--runtime", metavar=_RUNTIMES, help="For ONNX and UFF files: once for all, or once for each."),
    ] = None,
    inputs: Inputs = None,
    images: Images = None,
    scale: Scale = None,
    offset: Offset = None,
    bgr: Bgr = False,
    value_range: Range = None,
    seed: Seed = None,
    tolerance: Annotated[
        float | None, typer.Option("--tolerance", metavar="X", help="Of an output's peak; default, by precision.")
    ] = None,
    max_batch: MaxBatch = 1,
    precise: Precise = False,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    speed: Annotated[bool, typer.Option("--speed/--no-speed", help="Time what runs on the GPU.")] = True,
    html: Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write a report.")] = None,
    as_json: Json = False,
) -> None:
    """Compare numbers and speed, and find the first layer that differs."""
    from uffmig.cli.views.comparisons import show_comparison
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        comparison = uffmig.compare(
            models,
            runtime=runtime or (),
            inputs=inputs,
            images=images or (),
            scale=_numbers(scale, "--scale"),
            offset=_numbers(offset, "--offset"),
            bgr=bgr,
            value_range=_numbers(value_range, "--range"),
            seed=seed,
            tolerance=tolerance,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            speed=speed,
            html=html,
            progress=progress,
            **options,
        )
    emit(comparison, as_json, show_comparison)
    if comparison.verdict != "agree":
        raise typer.Exit(1)


@takes_model_options
def record(
    model: Model,
    options: ModelOptions,
    out: Annotated[Path | None, typer.Option("-o", "--out", metavar="REC.npz", help="The recording to write.")] = None,
    script: Annotated[
        Path | None,
        typer.Option("--script", metavar="DIR", help="Write inputs and a recorder for the old host instead."),
    ] = None,
    runtime: Annotated[
        str | None, typer.Option("--runtime", metavar=_RUNTIMES, help="For an ONNX or UFF file.")
    ] = None,
    inputs: Inputs = None,
    images: Images = None,
    scale: Scale = None,
    offset: Offset = None,
    bgr: Bgr = False,
    value_range: Range = None,
    seed: Seed = None,
    max_batch: MaxBatch = 1,
    precise: Precise = False,
    plugin_libs: PluginLibs = None,
    tensorrt: TensorRTs = None,
    as_json: Json = False,
) -> None:
    """Save a model's inputs and outputs, on this host or the old one."""
    from uffmig.cli.views.comparisons import show_recorded
    from uffmig.cli.views.terminal import emit, show_progress

    with show_progress() as progress:
        recorded = uffmig.record(
            model,
            out,
            script=script,
            runtime=runtime,
            inputs=inputs,
            images=images or (),
            scale=_numbers(scale, "--scale"),
            offset=_numbers(offset, "--offset"),
            bgr=bgr,
            value_range=_numbers(value_range, "--range"),
            seed=seed,
            max_batch=max_batch,
            precise=precise,
            plugin_libs=plugin_libs or (),
            tensorrt=tensorrt or (),
            progress=progress,
            **options,
        )
    emit(recorded, as_json, show_recorded)


def _numbers(text: str | None, flag: str) -> list[float] | None:
    if text is None:
        return None
    try:
        quotients = (part.partition("/") for part in text.split(","))
        return [float(above) / float(below if slash else 1) for above, slash, below in quotients]
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"Cannot read {flag} {text}. Write numbers like 0.5 or 1/255, with commas between.") from error


COMMANDS = [compare, record]
