"""The keyword arguments that say how to read a model. Every public function takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypedDict

from uffmig.errors import InputError
from uffmig.files import AnyPath


class ModelOptions(TypedDict, total=False):
    outputs: Sequence[str]
    """Tensors as `name` or `name:N`, in order. By default, those that the file marks or ends in."""
    shapes: Mapping[str, Sequence[int]] | None
    """Input shapes in the graph's own layout, batch included. -1 is a free size."""
    uff_inputs: Mapping[str, Sequence[int]] | None
    """The three sizes that the old application passed to `registerInput`, for each input."""
    uff_nhwc: bool
    """Those sizes are H, W, C and not C, H, W."""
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


def check_options(options: ModelOptions) -> None:
    if unknown := options.keys() - ModelOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if isinstance(options.get("outputs"), str):
        raise TypeError("outputs must be a sequence of names, not one string")
    if options.get("nms", "exact") not in ("exact", "efficient", "none"):
        raise InputError(f"--nms takes exact, efficient or none, not {options['nms']}.")
