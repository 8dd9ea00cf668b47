"""A node that is to be rewritten, seen one item of the batch at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from uffmig.core.errors import NodeError
from uffmig.core.registry import Registry
from uffmig.core.tensors import Array
from uffmig.frontend.old_parser.meanings import Meaning
from uffmig.frontend.old_parser.network import Dims
from uffmig.frontend.old_parser.nodes import Node
from uffmig.lowering.uff.forms import Forms, Value

MIXES_ITEMS = "it works across the items of a batch, and the UFF parser treats each alone"


@dataclass
class Site:
    """`operands` and `result` are what the graph says of the node's tensors."""

    node: Node
    operands: Sequence[Meaning]
    result: Meaning
    forms: Forms

    @cached_property
    def _lead(self) -> int:
        """1 if axis 0 is the batch and nothing else. A graph may also fold other axes into it, or have no batch."""
        live = [each for each in (*self.operands, self.result) if each.value is None and not each.is_sizes]
        return int(all(each.shape[:1] == (1,) for each in live))

    @property
    def shape(self) -> Dims:
        return self.result.shape[self._lead :]

    def input(self, index: int) -> Value:
        meaning = self.operands[index]
        if meaning.is_sizes:
            raise NodeError("it computes with the batch size, which the UFF parser does not know")
        if meaning.value is not None:
            return self.forms.live(self._item_of(meaning.value))
        name = self.node.inputs[index]
        return self.forms.reshape(Value(name, (), meaning.is_int), meaning.shape[self._lead :])

    def broadcast_input(self, index: int) -> Value | Array:
        meaning = self.operands[index]
        if meaning.value is None:
            if meaning.has_batch and len(meaning.shape) < len(self.result.shape):
                raise NodeError(MIXES_ITEMS)
            return self.input(index)
        if meaning.value.ndim == len(self.result.shape):
            return self._item_of(meaning.value)
        return meaning.value

    def _item_of(self, array: Array) -> Array:
        if self.result.has_batch and len(array) > 1:
            raise NodeError("its constant differs between the items of a batch, and the UFF parser treats all alike")
        return array.reshape(array.shape[self._lead :])

    def constant(self, index: int, what: str) -> Array:
        value = self.operands[index].value
        if value is None:
            raise NodeError(f"the UFF parser needs constant {what}")
        return value

    def ints(self, index: int, what: str) -> list[int]:
        return [int(item) for item in self.constant(index, what).ravel()]

    def axis(self, axis: int, of: Meaning | None = None) -> int:
        """An axis of the first operand, as one of an item."""
        meaning = of or self.operands[0]
        axis %= len(meaning.shape)
        if axis == 0 and (meaning.has_batch or self._lead):
            raise NodeError(MIXES_ITEMS)
        return axis - self._lead

    def per_axis(self, entries: Sequence[object], neutral: Sequence[object]) -> dict[int, int]:
        """For each axis of an item whose entry is not the neutral one, the place of that entry."""
        return {
            self.axis(at): at for at, (entry, same) in enumerate(zip(entries, neutral, strict=True)) if entry != same
        }

    def feature_map(self) -> Value:
        x = self.input(0)
        if x.rank != 3 or not self._lead:
            raise NodeError("the UFF parser needs one feature map for each item of the batch")
        return self.forms.settled(x)


# A rewrite may return its result in any shape that has the elements in order.
REWRITES: Registry[Callable[[Forms, Site], Value]] = Registry()
rewrites = REWRITES.register
