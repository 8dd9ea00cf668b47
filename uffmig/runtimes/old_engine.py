"""An engine from the real UFF parser, which answers as the converted model does."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from uffmig.core.results import Binding, Engine
from uffmig.core.tensors import Array, Feed, Results
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.refitting import in_groups
from uffmig.runtimes.trt.installs import TensorRT


class OldEngine(EngineRuntime):
    """It takes batches of any size. `outputs` bear the parser's names.

    An input's bytes go in as they are, unless `turns` has an order for its axes.
    """

    def __init__(
        self, engine: Engine, outputs: Sequence[Binding], trt: TensorRT, turns: Mapping[str, Sequence[int]]
    ) -> None:
        super().__init__(engine.path, [entry.name for entry in outputs], trt)
        self._outputs, self._max_batch, self._turns = outputs, engine.max_batch or 1, turns

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        feeds = [
            {**feed, **{name: feed[name].transpose(axes).copy() for name, axes in self._turns.items()}}
            for feed in feeds
        ]
        largest = max((len(array) for feed in feeds for array in feed.values() if array.ndim), default=0)
        runs = in_groups(super().run, feeds, self._max_batch if largest > self._max_batch else None)
        return [list(map(as_declared, results, self._outputs)) for results in runs]


def as_declared(array: Array, declared: Binding) -> Array:
    """An old engine's output in the type and the shape that the graph gives it, where it can be that."""
    if declared.dtype and np.dtype(declared.dtype).kind == "i":
        if array.dtype == np.float32 and (abs(array) < np.finfo(np.float32).tiny).all():
            array = array.view(np.int32)  # NMS_TRT writes its count so
        if array.dtype.kind == "i":
            array = array.astype(declared.dtype)
    if declared.shape is None or not array.ndim or not all(isinstance(size, int) for size in declared.shape[1:]):
        return array
    shape = [size if isinstance(size, int) else len(array) for size in declared.shape]
    if len(array) > 1 and math.prod(shape) * len(array) == array.size and (array == array[0]).all():
        return array[:1].reshape(shape)  # a constant, which comes once for each item
    own, wanted = ([size for size in sizes if size != 1] for sizes in (array.shape, shape))
    is_turned = own != wanted and sorted(own) == sorted(wanted)  # another layout, which a reshape would hide
    return array.reshape(shape) if math.prod(shape) == array.size and not is_turned else array
