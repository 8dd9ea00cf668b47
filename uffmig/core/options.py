"""The keyword arguments that say how to read a model. Every public function takes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding
from uffmig.core.targets import parse_target

# The first of each is the default.
_CHOICES = {
    "nms": ("exact", "unrolled", "plugin", "efficient", "none"),
    "via": ("auto", "tf2onnx", "uffmig"),
    "reading": ("auto", "engine", "graph"),
    "precision": ("fp32", "fp16", "int8"),
}
# Those that are not the option's own name.
_FLAGS = {
    "outputs": "-O",
    "shapes": "--shape",
    "plugin_map": "-p",
    "uff_inputs": "--uff-input",
    "ports": "--port",
    "plugin_options": "--plugin-option",
    "plugin_libs": "--plugin-lib",
}
NO_EFFECT = " has no effect: "
ROUNDING = ("precision", "calibration", "all_layers")


class ModelOptions(TypedDict, total=False):
    outputs: Sequence[str]
    """Tensors as `name` or `name:N`, in order. By default, those that the file marks or ends in."""
    shapes: Mapping[str, Sequence[int]] | None
    """Input shapes in the graph's own layout, batch included. -1 is a free size."""
    uff_inputs: Mapping[str, Sequence[int]] | None
    """The three sizes that the old application passed to `registerInput`, for each input."""
    uff_nhwc: bool
    """Those sizes are H, W, C and not C, H, W."""
    reading: str
    """For a UFF file: `engine` is what the old engine computed, `graph` what TensorFlow meant, and `auto` chooses."""
    plugin_map: AnyPath | None
    """`config.py`, `config.py:function` or a TOML map. A Python file is executed."""
    source: AnyPath | None
    """The frozen graph that a UFF file came from. It restores ports and private plugins."""
    ports: Mapping[str, Sequence[str]] | None
    """For a UFF file that lost its ports: each reader's inputs from multi-output nodes, as `node:N`."""
    lowerings: AnyPath | None
    """A Python file to execute first, for its `@uffmig.plugin` functions."""
    keep_plugins: bool
    """Write private plugins as ONNX plugin nodes."""
    plugin_options: Mapping[str, str | float | Sequence[float]] | None
    """Attributes of stock plugins, and values that were compiled into them, keyed `OP_OR_NODE.name`."""
    nms: str
    """How a detector suppresses: `exact` in standard ops (the default), `efficient` by EfficientNMS_TRT, or `none`."""
    key: str | None
    """The key of a TAO `.etlt` file. By default, the environment variable `UFFMIG_KEY`."""
    via: str
    """`auto` uses tf2onnx only for what uffmig's own table lacks. `tf2onnx` forces it, and `uffmig` forbids it."""
    target: str | None
    """The TensorRT that will run the result, such as `8.2`, `rtx` or `jetpack-5.1`. By default, any from 8.6 on."""
    precision: str
    """`fp32` (the default), `fp16` or `int8`. Bindings stay float32."""
    calibration: AnyPath | None
    """The old deployment's calibration cache, for `int8`."""
    all_layers: bool
    """Give the precision to the first layers too, where the network amplifies their rounding past the tolerance."""


def check_options(options: ModelOptions) -> None:
    if unknown := options.keys() - ModelOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if isinstance(options.get("outputs"), str):
        raise TypeError("outputs must be a sequence of names, not one string")
    for name, choices in _CHOICES.items():
        if (given := options.get(name, choices[0])) not in choices:
            raise InputError(f"--{name} takes {', '.join(choices[:-1])} or {choices[-1]}, not {given}.")
    parse_target(options.get("target"))


def given_options(options: Mapping[str, object]) -> set[str]:
    """The keys that hold something other than their default."""
    return {name for name, value in options.items() if value and value != _CHOICES.get(name, (None,))[0]}


def flag_of(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")


def without_effect(options: Mapping[str, object], names: Iterable[str], reason: str) -> list[Finding]:
    """A note for each of `names` that was given."""
    given = given_options(options)
    return [Finding(message=f"{flag_of(name)}{NO_EFFECT}{reason}.") for name in names if name in given]


def beyond_onnx(source: Path, options: ModelOptions) -> list[Finding]:
    """Notes on the options that only mean something for a UFF file or a frozen graph. Ignored sizes would mislead."""
    if options.get("uff_inputs"):
        raise InputError(f"{source} is an ONNX model, and --uff-input is for the UFF parser. Give --shape instead.")
    names = ModelOptions.__annotations__.keys() - {"outputs", "shapes", "key", "target", *ROUNDING}
    return without_effect(options, sorted(names), f"{source.name} is an ONNX model")
