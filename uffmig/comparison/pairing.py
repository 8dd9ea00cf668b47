"""Tell which tensor of one model is which of another, and bring one into the other's layout."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from uffmig.core.results import Binding
from uffmig.core.tensors import Array, Port, without_ones

Shape = Sequence[int | str]
_MOST_AXES = 5  # longer than 1, whose orders are all tried


def common_name(name: str) -> str:
    """TensorFlow's and tf2onnx's `x:0` and `x:1` are TensorRT's `x` and `x_1`."""
    return Port.parse(name).tensor_name


def pair(wanted: Sequence[Binding], offered: Sequence[Binding]) -> list[int | None]:
    """For each of `wanted`, its place in `offered`: by name, then by shape and order, then as the only one left."""
    places: list[int | None] = [None] * len(wanted)
    free = dict(enumerate(offered))
    keys: list[Callable[[Binding], object]] = [lambda b: b.name, lambda b: common_name(b.name), _item_sizes]
    for key in keys:
        waiting: dict[object, list[int]] = {}
        for place, binding in reversed(free.items()):
            waiting.setdefault(key(binding), []).append(place)
        for at, binding in enumerate(wanted):
            matches = waiting.get(key(binding))
            if places[at] is None and matches:
                places[at] = place = matches.pop()
                del free[place]
    if len(free) == places.count(None) == 1:
        places[places.index(None)] = next(iter(free))
    return places


def _item_sizes(binding: Binding) -> object:
    return tuple(sorted(size for size in (binding.shape or ())[1:] if isinstance(size, int) and size != 1))


def arranged(array: Array, shape: Shape) -> Array | None:
    """The array in a shape that differs by axes of size 1, or by where the channels are. A name is a free size."""
    turned = [np.moveaxis(array, -1, 1), np.moveaxis(array, 1, -1)] if array.ndim > 2 else []
    for candidate in (array, *turned):
        if candidate.ndim == len(shape) and all(
            isinstance(wanted, str) or wanted == size for wanted, size in zip(shape, candidate.shape, strict=True)
        ):
            return candidate
        sizes = [
            len(array) if isinstance(size, str) and array.ndim and not axis else size for axis, size in enumerate(shape)
        ]
        if without_ones(sizes) == without_ones(candidate.shape):
            return candidate.reshape([int(size) for size in sizes])
    return None


def orders(array: Array) -> Iterator[tuple[int, ...]]:
    """The orders of the axes that are longer than 1, the present one first."""
    count = len(without_ones(array.shape))
    return itertools.islice(itertools.permutations(range(count)), None if count <= _MOST_AXES else 1)
