"""What the parser makes of one node, and where the graph's values then lie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from uffmig.frontend.old_parser.meanings import Placement
from uffmig.frontend.old_parser.network import Tensor
from uffmig.frontend.old_parser.tags import Parsed, is_identity


@dataclass(slots=True)
class Step:
    """What becomes of one node. After a refusal it stands for a mended node, so that the walk goes on."""

    parsed: Parsed
    made: dict[Tensor, Placement | None] = field(default_factory=dict)  # how each output lay at first, if that is known
    refusal: str | None = None
    difference: str | None = None
    is_unchecked: bool = False  # for want of a size
    arrived: Sequence[Placement | None] = ()  # of a plugin: how each input lies
    # The inputs that it changes for their later readers, or that it passes on as its own result.
    touched: dict[str, Parsed] = field(default_factory=dict)

    def placement_of(self, tensor: Tensor) -> Placement | None:
        """Readers may have moved an output since."""
        moves = []
        while tensor not in self.made and tensor.layer.kind == "transpose":
            moves.append(tensor)
            tensor = tensor.layer.inputs[0]
        placement = self.made.get(tensor)
        for moved in reversed(moves):
            placement = placement and placement.after(moved)
        return placement

    @property
    def placement(self) -> Placement | None:
        return self.placement_of(self.parsed.tensor) if self.parsed.tensors else None

    @property
    def tag_is_true(self) -> bool:
        """Whether restoring the tag gives the graph's order, as the parser believes."""
        tag, placement = self.parsed.tag, self.placement
        if placement is None or is_identity(tag):
            return placement is None or placement.is_in_order
        fits = tag[0] == 0 and len(tag) == len(placement.dims) + 1
        return fits and placement.transposed([axis - 1 for axis in tag[1:]]).is_in_order
