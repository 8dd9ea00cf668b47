"""An ONNX file on TensorRT. The engine is built at the first run, whose inputs settle any free sizes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.engine import EngineRuntime
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.onnx_building import build_engine
from uffmig.runtimes.trt.settings import Settings


class BuiltEngine:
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
