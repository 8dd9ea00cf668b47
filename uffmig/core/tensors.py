"""Arrays, and the names of tensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

Size = TypeVar("Size")
Array = NDArray[Any]
Feed = dict[str, Array]  # by input binding
Results = list[Array]  # in the order of the output bindings


class Port(NamedTuple):
    node: str
    number: int = 0

    @classmethod
    def parse(cls, text: str) -> Port:
        name, colon, number = text.rpartition(":")
        return cls(name, int(number)) if colon and number.isdecimal() and len(number) < 10 else cls(text)

    @property
    def tensor_name(self) -> str:
        """The name that TensorRT gives this output."""
        return f"{self.node}_{self.number}" if self.number else self.node


def without_ones(sizes: Iterable[Size]) -> list[Size]:
    return [size for size in sizes if size != 1]


def is_broadcast(array: Array) -> bool:
    """Whether an array repeats its elements without storing them."""
    return any(size > 1 and not stride for size, stride in zip(array.shape, array.strides, strict=True))
