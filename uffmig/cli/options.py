"""The options that mean the same in every command, and their parsing."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from uffmig.core.errors import InputError
from uffmig.core.options import ModelOptions

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The model file. Its content tells its format.")]
Outputs = Annotated[
    list[str] | None,
    typer.Option("-O", "--output-node", metavar="NAME[:N]", help="An output; repeat for more, in order."),
]
MaxBatch = Annotated[int, typer.Option("--max-batch", metavar="N", help="The largest batch that the engine takes.")]
PluginLibs = Annotated[
    list[Path] | None, typer.Option("--plugin-lib", metavar="LIB.so", help="A plugin library to load for the build.")
]
TensorRTs = Annotated[
    list[str] | None,
    typer.Option("--tensorrt", metavar="PYTHON", help="A Python that has the TensorRT to use; repeatable."),
]
Bind = Annotated[
    list[str] | None,
    typer.Option("--bind", metavar="[NODE=]METHOD", help="How UFF binds multi-output nodes: concat, index or slices."),
]
PRECISE = "Split long sums, which rounds less and runs slower."
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def _model_options(
    plugin_map: Annotated[
        str | None,
        typer.Option("-p", "--plugin-map", metavar="config.py[:FUNCTION]", help="A plugin map: Python, or TOML."),
    ] = None,
    outputs: Outputs = None,
    shapes: Annotated[
        list[str] | None,
        typer.Option("--shape", metavar="NAME:1x28x28x1", help="An input's shape in the graph's layout; -1 is free."),
    ] = None,
    uff_inputs: Annotated[
        list[str] | None,
        typer.Option("--uff-input", metavar="NAME,C,H,W", help="What the old application passed to registerInput."),
    ] = None,
    uff_nhwc: Annotated[bool, typer.Option("--uff-nhwc", help="The sizes of --uff-input are H,W,C (kNHWC).")] = False,
    reading: Annotated[
        str,
        typer.Option(
            "--reading", metavar="auto|engine|graph", help="A UFF as its old engine ran it, or as TensorFlow."
        ),
    ] = "auto",
    source: Annotated[
        Path | None, typer.Option("--source", metavar="MODEL.pb", help="The frozen graph that a UFF came from.")
    ] = None,
    ports: Annotated[
        list[str] | None,
        typer.Option("--port", metavar="READER=NODE:N,...", help="The ports that a node of a UFF file reads."),
    ] = None,
    lowerings: Annotated[
        Path | None, typer.Option("--lowerings", metavar="FILE.py", help="Your @uffmig.plugin functions.")
    ] = None,
    keep_plugins: Annotated[bool, typer.Option("--keep-plugins", help="Keep private plugins as ONNX nodes.")] = False,
    plugin_options: Annotated[
        list[str] | None,
        typer.Option("--plugin-option", metavar="OP_OR_NODE.name=VALUE", help="Set a value of a stock plugin."),
    ] = None,
    nms: Annotated[
        str,
        typer.Option(
            "--nms",
            metavar="FORM",
            help="exact, or the faster unrolled, in standard ops; plugin, the target's own; efficient; or none.",
        ),
    ] = "exact",
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="The key of an .etlt file; default, $UFFMIG_KEY.")
    ] = None,
    via: Annotated[
        str, typer.Option("--via", metavar="auto|tf2onnx|uffmig", help="The converter for a TensorFlow model.")
    ] = "auto",
    target: Annotated[
        str | None,
        typer.Option("--target", metavar="8.2|rtx|jetpack-5.1", help="The TensorRT to serve; default, any from 8.6."),
    ] = None,
    precision: Annotated[
        str, typer.Option("--precision", metavar="fp32|fp16|int8", help="The precision to write into the ONNX model.")
    ] = "fp32",
    calibration: Annotated[
        Path | None, typer.Option("--calibration", metavar="CACHE", help="The old calibration cache, for int8.")
    ] = None,
    all_layers: Annotated[
        bool, typer.Option("--all-layers", help="Lower every layer's precision, even past the tolerance.")
    ] = False,
) -> ModelOptions:
    stated = _pairs(ports, "--port", r"(.+?)=(.+:\d+)", "conv/Conv2D=split:1")
    return ModelOptions(
        plugin_map=plugin_map,
        outputs=outputs or [],
        shapes=_sizes(_pairs(shapes, "--shape", r"(.+):((?:-?\d+[xX,])*-?\d+|)", "input:-1x28x28x1")),
        uff_inputs=_sizes(_pairs(uff_inputs, "--uff-input", r"(.+?)((?:, *\d+){3})", "input,3,224,224")),
        uff_nhwc=uff_nhwc,
        reading=reading,
        source=source,
        ports={reader: [text.strip() for text in texts.split(",")] for reader, texts in stated.items()},
        lowerings=lowerings,
        keep_plugins=keep_plugins,
        plugin_options=_pairs(plugin_options, "--plugin-option", r"(.+\.\w+)=(.+)", "ROI.image_size=3,512,512"),
        nms=nms,
        key=key,
        via=via,
        target=target,
        precision=precision,
        calibration=calibration,
        all_layers=all_layers,
    )


def takes_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared flags, in place of its parameter `options`, which receives them parsed."""
    shared = inspect.signature(_model_options).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(options=_model_options(**{name: given.pop(name) for name in shared}), **given)

    own = inspect.signature(command).parameters.values()
    parameters = [each for one in own for each in (shared.values() if one.name == "options" else [one])]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def bind_choices(texts: list[str] | None) -> dict[str, str]:
    """A method given without a node applies to all, under the empty name."""
    return {node: method for node, _, method in (text.rpartition("=") for text in texts or [])}


def _pairs(texts: list[str] | None, flag: str, pattern: str, example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or []:
        match = re.fullmatch(pattern, text.strip())
        if not match:
            raise InputError(f"Cannot read {flag} {text}. Write it like {flag} {example}.")
        if match[1] in found:
            raise InputError(f"{flag} names {match[1]} twice. Give each node once.")
        found[match[1]] = match[2]
    return found


def _sizes(texts: dict[str, str]) -> dict[str, list[int]]:
    return {name: [int(size) for size in re.findall(r"-?\d+", text)] for name, text in texts.items()}
