"""The commands that set models side by side."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

import uffmig
from uffmig.cli.options import PRECISE, Json, MaxBatch, Model, PluginLibs, takes_model_options
from uffmig.cli.terminal import emit, plain, section, show_bindings, show_findings, show_progress, typed
from uffmig.comparison.results import Comparison, Recorded
from uffmig.comparison.tables import OUTPUT_COLUMNS, SPEED_COLUMNS, output_figures, speed_figures
from uffmig.errors import InputError
from uffmig.measurements import Speed
from uffmig.options import ModelOptions

_COLOURS = {"agree": "bold green", "inconclusive": "bold yellow", "differ": "bold red"}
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
    speed: Annotated[bool, typer.Option("--speed/--no-speed", help="Time what runs on the GPU.")] = True,
    html: Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Write a report.")] = None,
    as_json: Json = False,
) -> None:
    """Compare numbers and speed, and find the first layer that differs."""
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
            speed=speed,
            html=html,
            progress=progress,
            **options,
        )
    emit(comparison, as_json, _show_comparison)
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
        str, typer.Option("--runtime", metavar=_RUNTIMES, help="For an ONNX or UFF file.")
    ] = "onnxruntime",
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
    as_json: Json = False,
) -> None:
    """Save a model's inputs and outputs, on this host or the old one."""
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
            progress=progress,
            **options,
        )
    emit(recorded, as_json, _show_recorded)


def _numbers(text: str | None, flag: str) -> list[float] | None:
    if text is None:
        return None
    try:
        quotients = (part.partition("/") for part in text.split(","))
        return [float(above) / float(below if slash else 1) for above, slash, below in quotients]
    except (ValueError, ZeroDivisionError) as error:
        raise InputError(f"Cannot read {flag} {text}. Write numbers like 0.5 or 1/255, with commas between.") from error


def show_speeds(console: Console, speeds: tuple[Speed, ...]) -> None:
    section(console, "Speed", ((speed.label, *speed_figures(speed)) for speed in speeds), ("", *SPEED_COLUMNS))


def _show_comparison(console: Console, comparison: Comparison) -> None:
    rows = (
        (m.label, m.runtime, m.precision, ", ".join(f"{entry.name} {typed(entry)}" for entry in m.inputs))
        for m in comparison.models
    )
    section(console, f"Models, run on {comparison.compared_on}", rows)
    for each in comparison.agreements:
        title = (
            f"{each.label} against {comparison.models[0].label}, tolerance {each.tolerance:g} ({each.tolerance_from})"
        )
        outputs = ((plain(o.verdict, _COLOURS[o.verdict]), o.name, *output_figures(o)) for o in each.outputs)
        section(console, title, outputs, ("", "output", *OUTPUT_COLUMNS))
        found = [*each.hints, *([each.trace] if each.trace and each.verdict == "differ" else [])]
        section(console, f"Where {each.label} goes wrong", (("-", text) for text in found))
    show_speeds(console, comparison.speeds)
    show_findings(console, "Notes", comparison.notes)
    if comparison.html:
        console.print(plain(f"Wrote {comparison.html}"), soft_wrap=True)
    verdict = plain(comparison.verdict.capitalize(), _COLOURS[comparison.verdict])
    console.print(Text.assemble(verdict, ". ", plain(comparison.summary)))


def _show_recorded(console: Console, recorded: Recorded) -> None:
    show_bindings(console, recorded.inputs, recorded.outputs)
    show_speeds(console, (recorded.speed,) if recorded.speed else ())
    show_findings(console, "Notes", recorded.notes)
    first = recorded.paths[0]
    if recorded.runtime:
        console.print(plain(f"Wrote {first}: {recorded.runtime}, on {recorded.recorded_on}"), soft_wrap=True)
    else:
        console.print(plain(f"Wrote {first.parent}, with {recorded.recorded_on}."), soft_wrap=True)
        console.print(
            plain(f"Copy it to the old host, and there run: python3 {first.name} ENGINE_OR_UFF"), soft_wrap=True
        )


COMMANDS = [compare, record]
