"""Run feeds on a model whose bindings differ from theirs in type or in batch size."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from uffmig.core.limits import check_fill
from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import Runtime


class Refitted:
    """A runtime with the inputs `own`, that takes feeds made for `given`."""

    def __init__(self, runtime: Runtime, own: Sequence[Binding], given: Sequence[Binding]) -> None:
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
    for name, array in feeds[0].items():
        check_fill(name, (size, *array.shape[1:]), 1, array[0].size * size)
    counts = [len(next(iter(feed.values()))) for feed in feeds]
    groups = [
        {name: array[np.arange(start, start + size) % count] for name, array in feed.items()}
        for feed, count in zip(feeds, counts, strict=True)
        for start in range(0, count, size)
    ]
    done = iter(run(groups))
    return [
        [np.concatenate(parts)[:count] for parts in zip(*(next(done) for _ in range(0, count, size)), strict=True)]
        for count in counts
    ]
