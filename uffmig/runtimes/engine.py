"""TensorRT engines on the GPU: from a file, from ONNX at the first run, or from the real UFF parser."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import MissingComponentError
from uffmig.core.files import read_bytes
from uffmig.core.results import Binding, Engine
from uffmig.core.tensors import Array, Feed, Results, without_ones
from uffmig.runtimes.base import RunError
from uffmig.runtimes.refitted import in_groups
from uffmig.runtimes.trt.driver.failures import DriverError
from uffmig.runtimes.trt.installs import TensorRT, own_tensorrt
from uffmig.runtimes.trt.onnx_engines import as_bindings, build_engine
from uffmig.runtimes.trt.settings import Settings

# The inputs, the outputs, and the sizes that a free batch axis takes.
Description = tuple[tuple[Binding, ...], tuple[Binding, ...], range | None]


def is_engine(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.fullmatch(b"[a-z]trt", file.read(4)))
    except OSError:
        return False


class EngineRuntime:
    def __init__(self, path: Path, output_names: Sequence[str], trt: TensorRT | None = None) -> None:
        """By default it runs on the importable TensorRT."""
        self.path, self._output_names, self.trt = path, output_names, trt or own_tensorrt()
        self.name = self.trt.runtime_name()

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        runs = _ask(self.trt, "run", plan=read_bytes(self.path), feeds=list(map(_as_arrays, feeds)))
        for name in self._output_names:
            if runs and name not in runs[0]:
                raise RunError(f"The engine has no output named {name}. It has {', '.join(runs[0])}")
        return [[run[name] for name in self._output_names] for run in runs]

    def describe(self) -> Description:
        """A free input size other than the batch is given as the one that the engine is tuned for."""
        found = _ask(self.trt, "describe", plan=read_bytes(self.path))
        inputs = []
        for entry in as_bindings(found["inputs"]):
            if entry.shape and entry.name in found["tuned"]:
                entry = replace(entry, shape=(entry.shape[0], *found["tuned"][entry.name][1:]))
            inputs.append(entry)
        batches = range(found["batches"][0], found["batches"][1] + 1) if found["batches"] else None
        return tuple(inputs), as_bindings(found["outputs"]), batches


def loaded_by_any(path: Path, tensorrts: Iterable[TensorRT]) -> tuple[TensorRT, Description]:
    """The first that loads the engine. If none does, the error has what each said."""
    refusals, lacks = {}, []
    for trt in tensorrts:
        try:
            return trt, EngineRuntime(path, (), trt).describe()
        except RunError as error:
            refusals[trt.python] = str(error)
        except MissingComponentError as error:
            lacks.append(error)
    if lacks:
        raise lacks[0]
    raise RunError("\n".join(refusals.values()))


@dataclass(frozen=True)
class Times:
    """One engine's runs, in milliseconds, with its inputs and outputs on the GPU already."""

    scratch_bytes: int
    plain: list[float]
    as_graph: list[float]
    runs_per_second: float
    why_no_graph: str | None = None


def time_engines(jobs: Sequence[tuple[EngineRuntime, Feed]]) -> list[Times]:
    """The engines of one TensorRT take turns. Those of another are timed after them, in its own process."""
    times: dict[int, Times] = {}
    for python, trt in {engine.trt.python: engine.trt for engine, _ in jobs}.items():
        places = [at for at, (engine, _) in enumerate(jobs) if engine.trt.python == python]
        plans, feeds = [read_bytes(jobs[at][0].path) for at in places], [_as_arrays(jobs[at][1]) for at in places]
        measured = _ask(trt, "time_in_turns", plans=plans, feeds=feeds)
        times |= {at: Times(**each) for at, each in zip(places, measured, strict=True)}
    return [times[at] for at in range(len(jobs))]


def _as_arrays(feed: Feed) -> Feed:
    return {name: np.asarray(array) for name, array in feed.items()}


def _ask(trt: TensorRT, request: str, **arguments: Any) -> Any:
    with trt.worker() as worker:
        try:
            return worker.ask(request, **arguments)
        except DriverError as error:
            raise RunError(f"{trt.runtime_name()} {error}") from error


class BuiltEngine:
    """An ONNX file on TensorRT. The engine is built at the first run, whose inputs settle any free sizes."""

    def __init__(
        self, trt: TensorRT, path: Path, inputs: Sequence[Binding], destination: Path, source: Path, settings: Settings
    ) -> None:
        """`source` is the file that the user named, for messages."""
        self._files, self._inputs, self._settings = (path, destination, source), inputs, settings
        self._engine: EngineRuntime | None = None
        self.trt, self.name = trt, trt.runtime_name()

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        return self.engine_for(feeds[0]).run(feeds)

    def engine_for(self, feed: Feed) -> EngineRuntime:
        if self._engine is None:
            shapes = {
                e.name: [e.shape[0] if isinstance(e.shape[0], int) else -1, *feed[e.name].shape[1:]]
                for e in self._inputs
                if e.shape and e.name in feed
            }
            built = build_engine(self.trt, *self._files, self._settings, shapes)
            self._engine = EngineRuntime(built.path, [output.name for output in built.outputs], self.trt)
        return self._engine


class OldEngine(EngineRuntime):
    """From the real UFF parser. It answers as the converted model does, for batches of any size.

    `outputs` bear the parser's names. An input's bytes go in as they are, unless `turns` has an order for its axes.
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
    own, wanted = without_ones(array.shape), without_ones(shape)
    is_turned = own != wanted and sorted(own) == sorted(wanted)  # another layout, which a reshape would hide
    return array.reshape(shape) if math.prod(shape) == array.size and not is_turned else array
