"""How the parser keeps track of layouts.

It moves no data for a Transpose, and only some operations catch up. Those do it in place: their input's other readers
then get the moved data, under the old tag.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.registry import Registry
from uffmig.core.tensors import Array
from uffmig.formats.uff_fields import expand_order
from uffmig.frontend.old_parser.network import Dims, RefusedError, Tensor, require, transpose
from uffmig.frontend.old_parser.nodes import Node

# For each axis that the graph has, the axis of the data that holds it. Both count the batch. Empty is no tag.
Tag = tuple[int, ...]

CHANNELS_LAST: Tag = (0, 2, 3, 1)


@dataclass(eq=False, slots=True)
class Parsed:
    """What the parser holds for a node. A Const has a tensor and a value; what it folds has only the value."""

    tensors: tuple[Tensor, ...] = ()
    tag: Tag = ()
    is_planar: bool = False  # it comes from an input registered as kNCHW, and is taken to lie as any layer wants it
    value: Array | None = None
    has_constant_first: bool = False  # it is a constant plus, or times, a tensor
    changed_by: str | None = None  # the last reader that did so

    @property
    def tensor(self) -> Tensor:
        """An ordinary reader gets output 0."""
        require(self.tensors, "aborts, since it has folded an input to a constant that only arithmetic can read")
        return self.tensors[0]

    def holding(self, tensor: Tensor) -> Parsed:
        """Another tensor with the same tag."""
        return Parsed((tensor,), self.tag, self.is_planar)

    def constant(self, what: str) -> Array:
        if self.value is None:
            raise RefusedError(f"aborts unless {what} a Const, or arithmetic on Consts, with no Identity between")
        return self.value

    def ints(self, what: str) -> list[int]:
        array = self.constant(what)
        require(array.dtype.kind == "i", f"needs that {what} made of integers")
        return [int(item) for item in array.ravel()]

    def tagged_dims(self) -> Dims:
        """The sizes in the order that the parser takes to be the graph's."""
        return restore(self.holding(self.tensor)).dims


# A rule takes a node, and what the parser holds for each of its inputs.
RULES: Registry[Callable[..., Parsed]] = Registry()
parses = RULES.register


def is_identity(tag: Sequence[int]) -> bool:
    return list(tag) == list(range(len(tag)))


def inverse(tag: Sequence[int]) -> Tag:
    return tuple(int(axis) for axis in np.argsort(tag))


def permute(x: Parsed, tag: Tag) -> Tensor:
    """Move the data, for every later reader too."""
    if not is_identity(tag):
        require(tag[0] == 0, "cannot move the batch axis")
        x.tensors = (transpose(only_tensor(x), [axis - 1 for axis in tag[1:]]),)
    return x.tensor


def restore(x: Parsed) -> Tensor:
    """Move the data into the order of its tag, which stays."""
    return permute(x, x.tag)


def only_tensor(x: Parsed) -> Tensor:
    require(len(x.tensors) < 2, "aborts on an input with several outputs here")
    return x.tensor


def layout_of(node: Node, index: int, rank: int = 4) -> Tag:
    orders = node.fields["inputs_orders"] or []
    require(index < len(orders), "wants one entry of `inputs_orders` for each input")
    try:
        return tuple(expand_order(orders[index], rank))
    except NodeError as error:
        raise RefusedError(f"cannot read `inputs_orders` as a layout of rank {rank}") from error


def channels_first(x: Parsed, layout: Tag) -> Tensor:
    """The data as C,H,W, for a layer that reads it in `layout`. A vector is taken as it lies."""
    if x.is_planar or len(x.tag) == 2 or x.tag == layout:
        return x.tensor
    restore(x)
    return permute(x, inverse(layout))
