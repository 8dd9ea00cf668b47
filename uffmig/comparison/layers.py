"""A model's inner tensors: how they depend on each other, and reading a few of them."""

from __future__ import annotations

import functools
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass, ShapeInferencePass

from uffmig.comparison.pairing import common_name
from uffmig.core.tensors import Array, Feed
from uffmig.formats.onnx_graphs import moving_values, operands
from uffmig.runtimes.base import Runtime

_PLAIN_ATTRIBUTES = (ir.AttributeType.INT, ir.AttributeType.INTS, ir.AttributeType.FLOAT, ir.AttributeType.STRING)
_INLINE_BYTES = 2**20  # larger weights go to a second file, since one holds 2 GiB at most


@dataclass(frozen=True)
class Layer:
    """One tensor that the inputs' values reach. `name` is None if it cannot be read, or paired with certainty."""

    name: str | None
    op: str
    reads: tuple[int, ...] = ()  # places among the layers
    attributes: Mapping[str, object] = field(default_factory=dict)
    is_input: bool = False


class Layers(Protocol):
    @property
    def all(self) -> Sequence[Layer]:
        """Each comes after those that it reads."""

    def read(self, names: Sequence[str], feed: Feed) -> list[Array]: ...


def unambiguous(names: Sequence[str]) -> list[str | None]:
    """Output 1 of `split` and the node `split_1` have one common name, which then pairs nothing."""
    common = list(map(common_name, names))
    counts = Counter(common)
    return [name if counts[name] == 1 else None for name in common]


@dataclass
class OnnxLayers:
    """`start` makes the runtime for a file, which is cut down to what the wanted tensors need."""

    model: ir.Model
    start: Callable[[Path], Runtime]
    _own_names: dict[str, str | None] = field(default_factory=dict)

    @functools.cached_property
    def _typed(self) -> ir.Model:
        model = ir.external_data.load_to_model(self.model)
        return ShapeInferencePass(check_type=False, strict_mode=False)(model).model

    @functools.cached_property
    def all(self) -> Sequence[Layer]:
        values = list(moving_values(self._typed.graph.inputs, self._typed.graph))
        places = {value: place for place, value in enumerate(values)}
        layers = []
        for value, name in zip(values, unambiguous([value.name or "" for value in values]), strict=True):
            node = _maker(value)
            if node is None:
                layers.append(Layer(name, "input", is_input=True))
                continue
            is_float = value.dtype in (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE)
            if name and (value.is_graph_output() or is_float) and not _is_stand_in(value):
                self._own_names[name] = value.name
            reads = tuple(places[each] for each in operands(node) if each in places)
            attributes = {key: each.value for key, each in node.attributes.items() if each.type in _PLAIN_ATTRIBUTES}
            layers.append(Layer(name if name in self._own_names else None, node.op_type, reads, attributes))
        return layers

    def read(self, names: Sequence[str], feed: Feed) -> list[Array]:
        model = self._typed.clone()
        graph = model.graph
        values = {value.name: value for node in graph for value in node.outputs}
        graph.outputs.clear()
        graph.outputs.extend(values[self._own_names[name]] for name in names)
        RemoveUnusedNodesPass()(model)
        for value in [value for value in graph.inputs if not value.uses()]:
            graph.inputs.remove(value)
        needed = {value.name for value in graph.inputs}
        with tempfile.TemporaryDirectory(prefix="uffmig-") as scratch:
            path = Path(scratch, "probe.onnx")
            ir.save(model, path, external_data="probe.data", size_threshold_bytes=_INLINE_BYTES)
            return self.start(path).run([{name: array for name, array in feed.items() if name in needed}])[0]


def _is_stand_in(value: ir.Value) -> bool:
    """uffmig computes the output `y` as `y__1`, and then restores its layout."""
    readers = value.consumers()
    return len(readers) == 1 and bool(
        readers[0].op_type == "Transpose"
        and re.fullmatch(rf"{re.escape(readers[0].outputs[0].name or '')}__\d+", value.name or "")
    )


def _maker(value: ir.Value) -> ir.Node | None:
    node = value.producer()
    first = node.inputs[0] if node is not None and node.inputs else None
    if first is not None and first.producer() is not None and _is_stand_in(first):
        return first.producer()
    return node
