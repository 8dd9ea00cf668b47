"""Small questions about ONNX models, which several stages ask."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.results import Binding


def bindings_of(model: ir.Model) -> tuple[tuple[Binding, ...], tuple[Binding, ...]]:
    """The inputs, without those that an initializer fills, and the outputs."""
    graph = model.graph
    inputs = [value for value in graph.inputs if value.name not in graph.initializers]
    return tuple(map(_binding, inputs)), tuple(map(_binding, graph.outputs))


def _binding(value: ir.Value) -> Binding:
    shape = None if value.shape is None else tuple(s if isinstance(s, int) else s.value or "?" for s in value.shape)
    is_known = value.dtype not in (None, ir.DataType.UNDEFINED)
    return Binding(
        name=value.name or "", dtype=value.dtype.numpy().name if value.dtype and is_known else None, shape=shape
    )
