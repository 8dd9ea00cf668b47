"""The commands that set models side by side."""

import sys
from typing import Any

import click

import uffmig
from uffmig.cli.help import Command
from uffmig.cli.options import (
    BUILDERS,
    JSON,
    MAX_BATCH,
    MODEL,
    MODEL_OPTIONS,
    PATH,
    PRECISE,
    argument,
    option,
    repeated,
    switch,
    together,
)


def _numbers(_: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        quotients = (part.partition("/") for part in text.split(","))
        return [float(above) / float(below if slash else 1) for above, slash, below in quotients]
    except (ValueError, ZeroDivisionError) as error:
        remedy = "Write numbers like 0.5 or 1/255, with commas between."
        raise uffmig.InputError(f"Cannot read {parameter.opts[0]} {text}. {remedy}") from error


_RUNTIMES = "onnxruntime|tensorrt"
_INPUT_CHOICE = together(
    option("--inputs", "FILE", "Inputs as .npy, .npz, Polygraphy's JSON or a recording.", type=PATH),
    repeated("--images", "DIR|FILE", "Images to run on; repeatable.", type=PATH),
    option("--scale", "1/255", "Multiplies pixels: one number, or three.", callback=_numbers),
    option("--offset", "X", "Is then added: one number, or three.", callback=_numbers),
    switch("--bgr", "The model takes images as BGR."),
    option("--range value_range", "LOW,HIGH", "The range of random inputs.", callback=_numbers),
    option("--seed", "N", "The seed of random inputs.", type=int),
)


@click.command(cls=Command)
@argument(
    "models",
    "A B [C ...]",
    "Frozen graphs, UFF, ONNX, engines, recordings. A is the reference.",
    nargs=-1,
    required=True,
)
@MODEL_OPTIONS
@repeated("--runtime", _RUNTIMES, "For ONNX and UFF files: once for all, or once for each.")
@_INPUT_CHOICE
@option("--tolerance", "X", "Of an output's peak; default, by precision.", type=float)
@MAX_BATCH
@PRECISE
@BUILDERS
@click.option("--speed/--no-speed", default=True, help="Time what runs on the GPU.")
@option("--html", "FILE", "Write a report.", type=PATH)
@JSON
def compare(as_json: bool, **arguments: Any) -> None:
    """Compare numbers and speed, and find the first layer that differs."""
    from uffmig.cli.views.comparisons import show_comparison
    from uffmig.cli.views.terminal import emit, with_progress

    comparison = with_progress(uffmig.compare, **arguments)
    emit(comparison, as_json, show_comparison)
    if comparison.verdict != "agree":
        sys.exit(1)


@click.command(cls=Command)
@MODEL
@MODEL_OPTIONS
@option("-o --out destination", "REC.npz", "The recording to write.", type=PATH)
@option("--script", "DIR", "Write inputs and a recorder for the old host instead.", type=PATH)
@option("--runtime", _RUNTIMES, "For an ONNX or UFF file.")
@_INPUT_CHOICE
@MAX_BATCH
@PRECISE
@BUILDERS
@JSON
def record(as_json: bool, **arguments: Any) -> None:
    """Save a model's inputs and outputs, on this host or the old one."""
    from uffmig.cli.views.comparisons import show_recorded
    from uffmig.cli.views.terminal import emit, with_progress

    emit(with_progress(uffmig.record, **arguments), as_json, show_recorded)


COMMANDS = [compare, record]
