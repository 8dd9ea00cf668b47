"""The inner tensors of a frozen graph, as TensorFlow computes them before any plugin map."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

from uffmig.api.steps.pipeline import Translation
from uffmig.comparison.layers import Layer, unambiguous
from uffmig.comparison.sides import items_in
from uffmig.core.tensors import Array, Feed, Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import port_of, spec_of
from uffmig.frontend.maps.edges import short
from uffmig.frontend.reference.freezing import OriginalGraph
from uffmig.frontend.reference.frozen_graph import FrozenGraph
from uffmig.lowering.tensor import BATCH, Tensor

_AT_ONCE = 2**27  # elements. TensorFlow takes seconds to start and fuses nothing here, so one run reads all that fit


@dataclass
class FrozenLayers:
    original: OriginalGraph
    translation: Translation
    _values: dict[str, ir.Value] = field(default_factory=dict)
    _ports: dict[str, Port] = field(default_factory=dict)
    _feed: Feed = field(default_factory=dict)
    _read: dict[str, Array] = field(default_factory=dict)

    @functools.cached_property
    def all(self) -> Sequence[Layer]:
        graph, known = self.translation.graph, self.translation.lowering.tensors
        in_file = {node.name for node in self.original.proto.node}
        nodes, ends = graph.live_nodes(), {value for _, value in graph.outputs}
        has_loops = any(node.op_type == "Enter" for node in nodes)
        places = {entry.value: place for place, entry in enumerate(self.translation.bound)}
        for node in nodes:
            if node.op_type != "Shape" and any(value in places for value in inputs(node)):
                places |= {value: len(places) + at for at, value in enumerate(node.outputs[: spec_of(node).port_count])}
        # What stands for an expanded plugin may have the name of a node inside it.
        names = unambiguous(["" if producer(value).op_type == "IdentityN" else value.name or "" for value in places])
        layers = []
        for value, name in zip(places, names, strict=True):
            node, port = producer(value), _original(value)
            reads = [inputs(node)[value.index() or 0]] if node.op_type == "IdentityN" else inputs(node)
            is_readable = self._is_plain(known[value], value in ends) if value in known else not has_loops
            if name and reads and is_readable and port and port.node in in_file:
                self._values[name], self._ports[name] = value, port
            sources = tuple(places[each] for each in reads if each in places)
            layers.append(Layer(name if name in self._ports else None, node.op_type, sources, is_input=not sources))
        return layers

    def read(self, names: Sequence[str], feed: Feed) -> list[Array]:
        if feed.keys() != self._feed.keys() or any(array is not self._feed[name] for name, array in feed.items()):
            self._feed, self._read = feed, {}
        if not self._read.keys() >= set(names):
            # The last tensor keeps every input in use.
            wanted = (
                list(self._ports) if self._all_fit(feed) else list(dict.fromkeys([*names, *list(self._ports)[-1:]]))
            )
            fed = {short(_original(entry.value) or Port(entry.name)): entry for entry in self.translation.bound}
            written_batch = self.translation.lowering.builder.freed_batch
            graph = FrozenGraph(self.original, fed, [self._ports[name] for name in wanted], written_batch)
            self._read = dict(zip(wanted, graph.run([feed])[0], strict=True))
        return [self._read[name] for name in names]

    def _is_plain(self, tensor: Tensor, is_output: bool) -> bool:
        """A graph that is written for one batch size runs in groups, which are joined along the first axis."""
        can_be_joined = self.translation.lowering.builder.freed_batch is None or tensor.shape[:1] == (BATCH,)
        return can_be_joined and (is_output or tensor.dtype.kind == "f")

    def _all_fit(self, feed: Feed) -> bool:
        known = self.translation.lowering.tensors
        shapes = [known[value].shape if value in known else (1, None) for value in self._values.values()]
        if not all(isinstance(size, int) for shape in shapes for size in shape[1:]):
            return False
        return max(items_in(feed), 1) * sum(math.prod(shape[1:]) for shape in shapes) <= _AT_ONCE


def _original(value: ir.Value) -> Port | None:
    """None for a plugin's output that stands for no one tensor. An expanded plugin's own nodes have their names."""
    port, spec = port_of(value), spec_of(producer(value))
    if spec.replaced is not None:
        return Port.parse(spec.replaced.outputs[port.number]) if port.number < len(spec.replaced.outputs) else None
    return None if spec.plugin else spec.stands_for or port
