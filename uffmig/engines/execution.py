"""An engine loaded on the GPU, and one set of inputs bound to it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.engines.device import CudaError, Device
from uffmig.engines.library import TensorRT
from uffmig.files import read_bytes
from uffmig.graph import Array
from uffmig.results import Binding


class EngineError(Exception):
    """The message completes "could not"."""


def is_engine(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.fullmatch(b"[a-z]trt", file.read(4)))
    except OSError:
        return False


class LoadedEngine:
    """Make it, use it and close it while the device is active."""

    def __init__(self, trt: TensorRT, device: Device, stream: int, path: Path) -> None:
        self._trt, self._device, self._stream = trt, device, stream
        self._runtime = trt.api.Runtime(trt.logger)
        self._engine = self._check(self._runtime.deserialize_cuda_engine(read_bytes(path)), "load the engine")
        self._context = self._check(self._engine.create_execution_context(), "create a context")
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        for name in names:
            is_plain = self._engine.get_tensor_format(name) == trt.api.TensorFormat.LINEAR
            if not is_plain or self._engine.get_tensor_location(name) != trt.api.TensorLocation.DEVICE:
                raise EngineError(f"bind {name}, which is no linear tensor in device memory")
        self._inputs = [name for name in names if self._engine.get_tensor_mode(name) == trt.api.TensorIOMode.INPUT]
        self._outputs = [name for name in names if name not in self._inputs]
        self._addresses: dict[str, int] = {}
        self._shapes: dict[str, Sequence[int]] = {}

    def close(self) -> None:
        del self._context, self._engine, self._runtime

    def bindings(self) -> tuple[tuple[Binding, ...], tuple[Binding, ...]]:
        """A free input size other than the batch is given as the one that the engine is tuned for."""
        return tuple(map(self._binding, self._inputs)), tuple(map(self._binding, self._outputs))

    def _binding(self, name: str) -> Binding:
        shape = [
            s if s >= 0 else "?" if axis else "batch" for axis, s in enumerate(self._engine.get_tensor_shape(name))
        ]
        if name in self._inputs and "?" in shape:
            shape[1:] = list(self._engine.get_tensor_profile_shape(name, 0)[1])[1:]
        return Binding(name=name, dtype=self._dtype(name).name, shape=tuple(shape))

    def batches(self) -> range | None:
        """The sizes that a free batch axis takes."""
        free = [name for name in self._inputs if list(self._engine.get_tensor_shape(name))[:1] == [-1]]
        limits = [self._engine.get_tensor_profile_shape(name, 0) for name in free]
        return range(max(low[0] for low, _, _ in limits), min(high[0] for _, _, high in limits) + 1) if free else None

    @property
    def scratch_bytes(self) -> int:
        """What a context needs for its activations. The weights and the bindings come on top."""
        is_recent = hasattr(self._engine, "device_memory_size_v2")
        return int(self._engine.device_memory_size_v2 if is_recent else self._engine.device_memory_size)

    @contextlib.contextmanager
    def bound(self, feed: Mapping[str, Array]) -> Iterator[None]:
        with contextlib.ExitStack() as buffers:
            for name, array in feed.items():
                self._check(
                    self._context.set_input_shape(name, array.shape), f"take {name} of shape {list(array.shape)}"
                )
                # TensorRT 8.6 binds int64 as int32.
                self._bind(
                    name, buffers.enter_context(self._device.copy_of(array.astype(self._dtype(name), copy=False)))
                )
            allocator = self._allocator(buffers)
            for name in self._outputs:
                shape = self._shapes[name] = list(self._context.get_tensor_shape(name))
                if -1 in shape:
                    self._bind(name, 0)
                    self._check(self._context.set_output_allocator(name, allocator), f"allocate {name} while running")
                else:
                    self._bind(name, buffers.enter_context(self._device.copy_of(np.zeros(shape, self._dtype(name)))))
            self._device.wait()
            yield
            self._device.wait()

    def launch(self) -> None:
        self._check(self._context.execute_async_v3(self._stream), "run")

    def result(self, name: str) -> Array:
        self._device.wait()
        self._check(-1 not in self._shapes[name], f"tell the size of {name}")
        array = np.empty(self._shapes[name], self._dtype(name))
        self._device.download(self._addresses[name], array)
        return array

    def _allocator(self, buffers: contextlib.ExitStack) -> Any:
        """For outputs whose size depends on the data."""
        base, device, addresses, shapes = self._trt.api.IOutputAllocator, self._device, self._addresses, self._shapes
        room: dict[str, int] = {}

        class Allocator(base):  # type: ignore[misc, valid-type]
            def reallocate_output(self, name: str, memory: int, size: int, *_: object) -> int:
                if size > room.get(name, -1):
                    try:
                        addresses[name], room[name] = buffers.enter_context(device.memory(size)), size
                    except CudaError:
                        return 0  # which fails the run
                return addresses[name]

            reallocate_output_async = reallocate_output

            def notify_shape(self, name: str, shape: Sequence[int]) -> None:
                shapes[name] = list(shape)

        return Allocator()

    def _bind(self, name: str, address: int) -> None:
        self._addresses[name] = address
        self._check(self._context.set_tensor_address(name, address), f"bind {name}")

    def _dtype(self, name: str) -> np.dtype[Any]:
        kind = self._engine.get_tensor_dtype(name)
        try:
            dtype: np.dtype[Any] = np.dtype(self._trt.api.nptype(kind))
        except TypeError as error:
            raise EngineError(f"bind {name}, whose type {kind.name} NumPy lacks") from error
        return dtype

    def _check(self, result: Any, action: str) -> Any:
        if result is None or result is False:
            raise EngineError(f"{action}: {self._trt.take_errors()}")
        return result
