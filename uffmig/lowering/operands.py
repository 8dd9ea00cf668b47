"""Take a plugin's inputs and attributes as the plugin saw them, and refuse what it could not run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.text import shell_word
from uffmig.formats.onnx_graphs import inputs
from uffmig.frontend.graph import attr, name_of
from uffmig.frontend.surgery.layouts import reaches_plugin_channels_last
from uffmig.frontend.surgery.plugin_options import DEFAULTS, option
from uffmig.lowering.builder import Builder
from uffmig.lowering.idioms import reshape, transpose
from uffmig.lowering.tensor import Tensor, is_static, show

FIX_THE_MAP = "Correct the plugin map, or change a stated value with --plugin-option."


def flag(node: ir.Node, name: str) -> str:
    return f"--plugin-option {shell_word(name_of(node))}.{name}"


def setting(node: ir.Node, name: str) -> Any:
    if name in DEFAULTS.get(node.op_type, {}):
        return option(node, name)
    value = attr(node, name, None)
    if value is None:
        raise NodeError(f"{node.op_type} lacks its attribute `{name}`. Add it to the plugin map and convert again.")
    return value


def numbers(node: ir.Node, name: str, *, optional: bool = False) -> list[float]:
    return [float(item) for item in np.ravel(attr(node, name, []) if optional else setting(node, name))]


def positive_int(node: ir.Node, name: str) -> int:
    value = setting(node, name)
    if not isinstance(value, int) or value < 1:
        raise NodeError(f"its {name} must be a positive integer, not {value}. Set it with {flag(node, name)}=N.")
    return value


def positives(node: ir.Node, name: str, length: int | None = None) -> list[Any]:
    values: list[Any] = np.ravel(setting(node, name)).tolist()
    if not values or min(values) <= 0 or length not in (None, len(values)):
        wanted = f"{length or 'one or more'} positive numbers"
        raise NodeError(f"its {name} must be {wanted}, not {values}. Set it with {flag(node, name)}=A,B,...")
    return values


def _require_fixed(x: Tensor, what: str) -> None:
    if not x.rank or not is_static(x.shape[1:]):
        raise NodeError(f"needs {what} of a fixed size, and gets {show(x.shape)}. Give the input's size with --shape.")


def require_map(x: Tensor) -> None:
    x.require_rank(4)
    _require_fixed(x, "a feature map")


def item_size(x: Tensor) -> int:
    _require_fixed(x, "items")
    return int(math.prod(x.shape[1:]))


def is_interleaved(node: ir.Node, index: int) -> bool:
    return reaches_plugin_channels_last(inputs(node)[index])


def planar(b: Builder, node: ir.Node, index: int, x: Tensor) -> Tensor:
    """A feature map as (batch, C, H, W), which is how it lay in the old engine."""
    require_map(x)
    return transpose(b, x, [0, 3, 1, 2]) if is_interleaved(node, index) else x


def rows(b: Builder, x: Tensor, width: int, what: str, count: int | None = None) -> Tensor:
    """As (batch, rows, width). The parser padded shapes with ones, and TensorFlow may split a row."""
    _require_fixed(x, what)
    if x.rank < 2 or math.prod(x.shape[2:]) != width or count not in (None, x.shape[1]):
        raise NodeError(
            f"needs {what} of shape [batch, {count or 'N'}, {width}] and gets {show(x.shape)}. "
            "Check its attributes and the order of its inputs in the plugin map."
        )
    return reshape(b, x, [*x.shape[:2], width])
