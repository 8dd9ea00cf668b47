"""The options that mean the same in every command. Each is named and parsed as the public functions take it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from uffmig.core.errors import InputError

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH = click.Path(path_type=Path)
SPLITS_SUMS = "Split long sums, which rounds less and runs slower."


def argument(name: str, metavar: str, help: str, **settings: Any) -> Decorator:
    settings.setdefault("type", PATH)
    return click.argument(name, metavar=metavar, help=help, **settings)


def option(names: str, metavar: str, help: str, **settings: Any) -> Decorator:
    """`names` are the spellings, and then the keyword argument if it has another name."""
    return click.option(*names.split(), metavar=metavar, help=help, **settings)


def switch(names: str, help: str) -> Decorator:
    return click.option(*names.split(), is_flag=True, help=help)


def repeated(names: str, metavar: str, help: str, parse: Callable[[Any], object] = list, **settings: Any) -> Decorator:
    """`parse` gets all the values at once."""
    return option(names, metavar, help, multiple=True, callback=lambda _, __, values: parse(values), **settings)


def together(*options: Decorator) -> Decorator:
    def add_all(command: Callable[..., None]) -> Callable[..., None]:
        for add in reversed(options):
            command = add(command)
        return command

    return add_all


def given_flags() -> list[str]:
    """Those that the user typed, even with their default value."""
    context = click.get_current_context()
    options = [each for each in context.command.params if isinstance(each, click.Option)]
    return [each.opts[-1] for each in options if context.get_parameter_source(each.name) != ParameterSource.DEFAULT]


def _pairs(texts: tuple[str, ...], flag: str, pattern: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        match = re.fullmatch(pattern, text.strip())
        if not match:
            raise InputError(f"Cannot read {flag} {text}. Write it like {flag} {example}.")
        if match[1] in found:
            raise InputError(f"{flag} names {match[1]} twice. Give each node once.")
        found[match[1]] = match[2]
    return found


def _sizes(texts: dict[str, str]) -> dict[str, list[int]]:
    return {name: [int(size) for size in re.findall(r"-?\d+", text)] for name, text in texts.items()}


def _shapes(texts: tuple[str, ...]) -> dict[str, list[int]]:
    return _sizes(_pairs(texts, "--shape", r"(.+):((?:-?\d+[xX,])*-?\d+|)", "input:-1x28x28x1"))


def _uff_inputs(texts: tuple[str, ...]) -> dict[str, list[int]]:
    return _sizes(_pairs(texts, "--uff-input", r"(.+?)((?:, *\d+){3})", "input,3,224,224"))


def _ports(texts: tuple[str, ...]) -> dict[str, list[str]]:
    stated = _pairs(texts, "--port", r"(.+?)=(.+:\d+)", "conv/Conv2D=split:1")
    return {reader: [port.strip() for port in ports.split(",")] for reader, ports in stated.items()}


def _plugin_options(texts: tuple[str, ...]) -> dict[str, str]:
    return _pairs(texts, "--plugin-option", r"(.+\.\w+)=(.+)", "ROI.image_size=3,512,512")


def _bind_choices(texts: tuple[str, ...]) -> dict[str, str]:
    """A method given without a node applies to all, under the empty name."""
    return {node: method for node, _, method in (text.rpartition("=") for text in texts)}


MODEL = argument("model", "MODEL", "The model file. Its content tells its format.")
MODEL_OPTIONS = together(
    option("-p --plugin-map", "config.py[:FUNCTION]", "A plugin map: Python, or TOML."),
    repeated("-O --output-node outputs", "NAME[:N]", "An output; repeat for more, in order."),
    repeated("--shape shapes", "NAME:1x28x28x1", "An input's shape in the graph's layout; -1 is free.", _shapes),
    repeated("--uff-input uff_inputs", "NAME,C,H,W", "What the old application passed to registerInput.", _uff_inputs),
    switch("--uff-nhwc", "The sizes of --uff-input are H,W,C (kNHWC)."),
    option("--reading", "auto|engine|graph", "A UFF as its old engine ran it, or as TensorFlow.", default="auto"),
    option("--source", "MODEL.pb", "The frozen graph that a UFF came from.", type=PATH),
    repeated("--port ports", "READER=NODE:N,...", "The ports that a node of a UFF file reads.", _ports),
    option("--lowerings", "FILE.py", "Your @uffmig.plugin functions.", type=PATH),
    switch("--keep-plugins", "Keep private plugins as ONNX nodes."),
    repeated(
        "--plugin-option plugin_options", "OP_OR_NODE.name=VALUE", "Set a value of a stock plugin.", _plugin_options
    ),
    option(
        "--nms",
        "FORM",
        "exact, or the faster unrolled, in standard ops; plugin, the target's own; efficient; or none.",
        default="exact",
    ),
    option("--key", "KEY", "The key of an .etlt file; default, $UFFMIG_KEY."),
    option("--via", "auto|tf2onnx|uffmig", "The converter for a TensorFlow model.", default="auto"),
    option("--target", "8.2|rtx|jetpack-5.1", "The TensorRT to serve; default, any from 8.6."),
    option("--precision", "fp32|fp16|int8", "The precision to write into the ONNX model.", default="fp32"),
    option("--calibration", "CACHE", "The old calibration cache, for int8.", type=PATH),
    switch("--all-layers", "Lower every layer's precision, even past the tolerance."),
)
BUILDERS = together(
    repeated("--plugin-lib plugin_libs", "LIB.so", "A plugin library to load for the build.", type=PATH),
    repeated("--tensorrt", "PYTHON", "A Python that has the TensorRT to use; repeatable."),
)
INPUTS = option("--inputs", "FILE.npz", "Inputs to compare on, not random ones.", type=PATH)
EVIDENCE = together(
    INPUTS,
    option("--reference", "FILE.npz", "Recorded inputs and outputs, in place of TensorFlow.", type=PATH),
    repeated("--images", "DIR|FILE", "Images to compare on and draw detections on; repeatable.", type=PATH),
)
MAX_BATCH = option("--max-batch", "N", "The largest batch that the engine takes.", default=1)
PRECISE = switch("--precise", SPLITS_SUMS)
BIND = repeated("--bind", "[NODE=]METHOD", "How UFF binds multi-output nodes: concat, index or slices.", _bind_choices)
JSON = switch("--json as_json", "Print the result as JSON.")
