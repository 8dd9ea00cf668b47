"""Run feeds on a model whose bindings differ from theirs in type or in batch size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from uffmig.core.limits import check_fill
from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import Runtime


class Refitted:
    """A runtime with the inputs `own`, that takes feeds of other types, and of any batch if `given` has it free."""

    def __init__(self, runtime: Runtime, own: Sequence[Binding], given: Sequence[Binding] = ()) -> None:
        self.name, self._runtime, self._own = runtime.name, runtime, own
        size, wanted = (inputs[0].shape[0] if inputs and inputs[0].shape else None for inputs in (own, given))
        self._size = size if isinstance(size, int) and isinstance(wanted, str) else None

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        return in_groups(self._runtime.run, retyped(feeds, self._own), self._size)


def retyped(feeds: Sequence[Feed], inputs: Sequence[Binding]) -> list[Feed]:
    return [{entry.name: feed[entry.name].astype(entry.dtype, copy=False) for entry in inputs} for feed in feeds]


def in_groups(run: Callable[[Sequence[Feed]], list[Results]], feeds: Sequence[Feed], size: int | None) -> list[Results]:
    """Only for a model that treats each item alone. `size` None means that it takes any batch."""
    if size is None:
        return run(feeds)
    groups = [groups_of(feed, size) for feed in feeds]
    done = iter(run([group for each in groups for group in each]))
    joined = []
    for feed, each in zip(feeds, groups, strict=True):
        outputs = zip(*(next(done) for _ in each), strict=True)
        joined.append([np.concatenate(parts)[: _first_count(feed)] for parts in outputs])
    return joined


def groups_of(feed: Feed, size: int) -> list[Feed]:
    for name, array in feed.items():
        check_fill(name, (size, *array.shape[1:]), 1, array[0].size * size)
    return [items_of(feed, start, size) for start in range(0, _first_count(feed), size)]


def items_of(feed: Feed, start: int, count: int) -> Feed:
    """Past the last item comes the first again."""
    return {name: array[np.arange(start, start + count) % len(array)] for name, array in feed.items()}


def items_in(feed: Feed) -> int:
    """0 if the inputs share no first axis."""
    counts = {len(array) if array.ndim else 0 for array in feed.values()}
    return counts.pop() if len(counts) == 1 else 0


def _first_count(feed: Feed) -> int:
    return len(next(iter(feed.values())))
