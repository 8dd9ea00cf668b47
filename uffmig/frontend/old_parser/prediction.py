"""What the parser makes of a whole file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from uffmig.core.stock import GRID_ANCHORS
from uffmig.core.targets import Version
from uffmig.core.tensors import Port
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.old_parser.meanings import Meanings
from uffmig.frontend.old_parser.network import Tensor
from uffmig.frontend.old_parser.nodes import Node, in_parsing_order
from uffmig.frontend.old_parser.parser import MODELLED, OldParser
from uffmig.frontend.old_parser.registration import Registration
from uffmig.frontend.old_parser.steps import Step


@dataclass(frozen=True)
class Prediction:
    """The nodes are in the order in which the parser reads them. It reads all, needed or not."""

    nodes: Sequence[Node]
    steps: Mapping[str, Step]
    registered: Mapping[str, Registration]

    @property
    def refusals(self) -> list[tuple[Node, str]]:
        return [(node, step.refusal) for node, step in self._in_order() if step.refusal]

    @property
    def differences(self) -> list[tuple[Node, str]]:
        return [(node, step.difference) for node, step in self._in_order() if step.difference]

    def _in_order(self) -> Iterator[tuple[Node, Step]]:
        return ((node, self.steps[node.id]) for node in self.nodes)

    @cached_property
    def marked(self) -> dict[str, Node]:
        """For each marked node, its marker."""
        return {name: node for node in self.nodes if node.operation == MARKER for name in node.inputs}

    def needed_by(self, names: Sequence[str]) -> list[Node]:
        """With the markers of those nodes."""
        needed = {*names, *(self.marked[name].id for name in names if name in self.marked)}
        for node in reversed(self.nodes):
            if node.id in needed and node.plugin not in GRID_ANCHORS:
                needed.update(node.inputs)
        return [node for node in self.nodes if node.id in needed]

    def binding(self, port: Port) -> Tensor | None:
        """What an application gets that registers this output. A node with no marker is bound as it lies."""
        marker = self.marked.get(port.node)
        step = self.steps.get(marker.id if marker else port.node)
        if step is None or port.number >= len(step.parsed.tensors):
            return None
        return step.parsed.tensors[port.number]

    def lies_in_order(self, port: Port) -> bool:
        tensor = self.binding(port)
        placement = self.steps[port.node].placement_of(tensor) if tensor else None
        return placement is None or placement.is_in_order

    @property
    def unchecked(self) -> list[Node]:
        """The nodes at which sizes, or their meaning in the graph, cease to be known."""
        unchecked = {name for name, step in self.steps.items() if step.is_unchecked}
        return [node for node in self.nodes if node.id in unchecked and unchecked.isdisjoint(node.inputs)]

    def outputs(self) -> list[Tensor]:
        """In the order of their markers."""
        marked = [self.steps[node.id] for node in self.nodes if node.operation == MARKER]
        return list(dict.fromkeys(tensor for step in marked for tensor in step.parsed.tensors))


def predict(
    nodes: Sequence[Node], registered: Mapping[str, Registration], meanings: Meanings, version: Version = MODELLED
) -> Prediction:
    parser, ordered = OldParser(registered, meanings, version), in_parsing_order(nodes)
    for node in ordered:
        parser.read(node)
    return Prediction(ordered, parser.steps, registered)
