"""Read a plugin's attributes."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.frontend.graph import attr

FIX_THE_MAP = "Correct the plugin map, or change a stated value with --plugin-option."


def field(node: ir.Node, name: str) -> Any:
    """One that the plugin has no default for."""
    if (value := attr(node, name, None)) is None:
        raise NodeError(f"{node.op_type} lacks its attribute `{name}`, which has no default. {FIX_THE_MAP}")
    return value


def floats(node: ir.Node, name: str, *, optional: bool = False) -> list[float]:
    return [float(item) for item in np.ravel(attr(node, name, []) if optional else field(node, name))]
