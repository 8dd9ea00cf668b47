"""What the parser makes of a whole file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from uffmig.frontend.old_parser.meanings import Meanings
from uffmig.frontend.old_parser.network import Tensor
from uffmig.frontend.old_parser.nodes import Node, in_parsing_order
from uffmig.frontend.old_parser.parser import MODELLED, OldParser, Step
from uffmig.frontend.old_parser.registration import Registration
from uffmig.reading.uff import MARKER
from uffmig.targets import Version


@dataclass(frozen=True)
class Prediction:
    """The nodes are in the order in which the parser reads them. It reads all, needed or not."""

    nodes: Sequence[Node]
    steps: Mapping[str, Step]
    registered: Mapping[str, Registration]

    @property
    def refusals(self) -> list[tuple[Node, str]]:
        return [(node, refusal) for node in self.nodes if (refusal := self.steps[node.id].refusal)]

    @property
    def differences(self) -> list[tuple[Node, str]]:
        """Only of the nodes that an output needs."""
        needed = {node.id for node in self.nodes if node.operation == MARKER}
        for node in reversed(self.nodes):
            if node.id in needed:
                needed.update(node.inputs)
        found = [(node, self.steps[node.id].difference) for node in self.nodes if node.id in needed]
        return [(node, difference) for node, difference in found if difference]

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
    parser, ordered = OldParser(registered, meanings, version), in_parsing_order(list(nodes))
    for node in ordered:
        parser.read(node)
    return Prediction(ordered, parser.steps, registered)
