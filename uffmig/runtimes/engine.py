"""A TensorRT engine on the GPU."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.engines.device import CudaError, Device
from uffmig.engines.library import load_tensorrt, without_tf32
from uffmig.files import read_bytes
from uffmig.runtimes.base import Feed, Results, RunError


class EngineRuntime:
    def __init__(self, path: Path, output_names: Sequence[str]) -> None:
        self._path, self._output_names = path, output_names
        self._trt, self._device = load_tensorrt(), Device()
        self.name = f"{self._trt.label} on {self._device.name}"

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        self._trt.take_errors()
        try:
            with without_tf32(self._trt), self._device.active() as stream:
                return self._load_and_run(feeds, stream)
        except CudaError as error:
            raise RunError(f"{self.name} failed: {error}") from error

    def _load_and_run(self, feeds: Sequence[Feed], stream: int) -> list[Results]:
        runtime = self._trt.api.Runtime(self._trt.logger)
        engine = self._check(runtime.deserialize_cuda_engine(read_bytes(self._path)), "load the engine")
        context = self._check(engine.create_execution_context(), "create a context")
        return [self._run_once(engine, context, feed, stream) for feed in feeds]

    def _run_once(self, engine: Any, context: Any, feed: Feed, stream: int) -> Results:
        def dtype(name: str) -> Any:
            return self._trt.api.nptype(engine.get_tensor_dtype(name))

        # TensorRT 8.6 binds int64 as int32.
        arrays = {name: array.astype(dtype(name), copy=False) for name, array in feed.items()}
        for name, array in arrays.items():
            self._check(context.set_input_shape(name, array.shape), f"take {name} of shape {list(array.shape)}")
        for name in self._output_names:
            shape = list(context.get_tensor_shape(name))
            self._check(-1 not in shape, f"tell the size of {name} before running")
            arrays[name] = np.zeros(shape, dtype(name))
        with contextlib.ExitStack() as buffers:
            addresses = {name: buffers.enter_context(self._device.copy_of(array)) for name, array in arrays.items()}
            for name, address in addresses.items():
                self._check(context.set_tensor_address(name, address), f"bind {name}")
            self._device.wait()
            self._check(context.execute_async_v3(stream), "run")
            self._device.wait()
            for name in self._output_names:
                self._device.download(addresses[name], arrays[name])
        return [arrays[name] for name in self._output_names]

    def _check(self, result: Any, action: str) -> Any:
        if result is None or result is False:
            raise RunError(f"{self.name} could not {action}: {self._trt.take_errors()}")
        return result
