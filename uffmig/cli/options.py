"""The options that mean the same in every command, and their parsing."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, TypedDict

import typer

from uffmig.errors import InputError

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The model file. Its content tells its format.")]
Outputs = Annotated[
    list[str] | None,
    typer.Option("-O", "--output-node", metavar="NAME[:N]", help="An output; repeat for more, in order."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME:1x28x28x1", help="An input's shape in the graph's own layout; -1 is free."),
]
UffInputs = Annotated[
    list[str] | None,
    typer.Option("--uff-input", metavar="NAME,C,H,W", help="What the old application passed to registerInput."),
]
UffNhwc = Annotated[bool, typer.Option("--uff-nhwc", help="The sizes of --uff-input are H,W,C, registered as kNHWC.")]
MaxBatch = Annotated[int, typer.Option("--max-batch", metavar="N", help="The largest batch that the engine takes.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


class BindingOptions(TypedDict):
    outputs: list[str]
    shapes: dict[str, list[int]]
    uff_inputs: dict[str, list[int]]
    uff_nhwc: bool


def binding_options(
    outputs: list[str] | None, shapes: list[str] | None, uff_inputs: list[str] | None, uff_nhwc: bool
) -> BindingOptions:
    return BindingOptions(
        outputs=outputs or [],
        shapes=_parse(shapes, "--shape", r"(.+):((?:-?\d+[xX,])*-?\d+|)", "input:-1x28x28x1"),
        uff_inputs=_parse(uff_inputs, "--uff-input", r"(.+?)((?:, *\d+){3})", "input,3,224,224"),
        uff_nhwc=uff_nhwc,
    )


def _parse(texts: list[str] | None, flag: str, pattern: str, example: str) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for text in texts or []:
        if not (match := re.fullmatch(pattern, text.strip())):
            raise InputError(f"Cannot read {flag} {text}. Write it like {flag} {example}.")
        if match[1] in found:
            raise InputError(f"{flag} names {match[1]} twice. Give each input once.")
        found[match[1]] = [int(size) for size in re.findall(r"-?\d+", match[2])]
    return found
