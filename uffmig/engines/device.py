"""The first GPU, through cuda-bindings or else pycuda. Every call's result is checked."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from uffmig.errors import MissingComponentError
from uffmig.graph import Array

Launch = Callable[[], object]  # puts work on a stream

_NO_GPU = "this machine has no GPU with a working driver"


class CudaError(Exception):
    pass


class Device:
    def __init__(self) -> None:
        """Raises MissingComponentError where there is no GPU to use."""
        self._call = _driver()
        self.has_graphs = isinstance(self._call, _CudaBindings)
        try:
            self._call("cuInit", 0)
            self._handle = self._call("cuDeviceGet", 0)
        except (CudaError, RuntimeError, OSError) as error:  # RuntimeError: no driver library
            raise MissingComponentError(_NO_GPU) from error
        self.name: str = self._call("cuDeviceGetName", 128, self._handle).split(b"\0")[0].decode()

    @contextlib.contextmanager
    def active(self) -> Iterator[int]:
        """Make the GPU current, and yield a stream."""
        with contextlib.ExitStack() as undo:
            context = self._call("cuDevicePrimaryCtxRetain", self._handle)
            undo.callback(self._call, "cuDevicePrimaryCtxRelease", self._handle)
            self._call("cuCtxPushCurrent", context)
            undo.callback(self._call, "cuCtxPopCurrent")
            stream = self._call("cuStreamCreate", 0)
            undo.callback(self._call, "cuStreamDestroy", stream)
            yield int(stream)

    @contextlib.contextmanager
    def memory(self, size: int) -> Iterator[int]:
        address = self._call("cuMemAlloc", max(size, 1))
        try:
            yield int(address)
        finally:
            self._call("cuMemFree", address)

    @contextlib.contextmanager
    def copy_of(self, array: Array) -> Iterator[int]:
        """Yield the address of a copy on the GPU."""
        with self.memory(array.nbytes) as address:
            self._call("cuMemcpyHtoD", address, np.ascontiguousarray(array), array.nbytes)
            yield address

    def download(self, address: int, into: Array) -> None:
        if into.nbytes:
            self._call("cuMemcpyDtoH", into, address, into.nbytes)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    @contextlib.contextmanager
    def stopwatch(self, stream: int) -> Iterator[Callable[[Launch], float]]:
        """Yield a function that times a launch on the GPU's clock, in milliseconds."""

        def milliseconds(launch: Launch) -> float:
            self._call("cuEventRecord", start, stream)
            launch()
            self._call("cuEventRecord", end, stream)
            self._call("cuEventSynchronize", end)
            return float(self._call("cuEventElapsedTime", start, end))

        with contextlib.ExitStack() as undo:
            start, end = (self._call("cuEventCreate", 0) for _ in range(2))
            for event in (start, end):
                undo.callback(self._call, "cuEventDestroy", event)
            yield milliseconds

    @contextlib.contextmanager
    def captured(self, launch: Launch, stream: int) -> Iterator[Launch]:
        """Yield a launch of the same work as one CUDA graph."""
        self._call("cuStreamBeginCapture", stream)
        with contextlib.ExitStack() as undo:
            try:
                launch()
            finally:
                graph = self._call("cuStreamEndCapture", stream)
                undo.callback(self._call, "cuGraphDestroy", graph)
            runnable = self._call("cuGraphInstantiate", graph, 0)
            undo.callback(self._call, "cuGraphExecDestroy", runnable)
            yield lambda: self._call("cuGraphLaunch", runnable, stream)


def _driver() -> Callable[..., Any]:
    """A function that makes the driver call of a given name."""
    for module, adapter in (("cuda.bindings.driver", _CudaBindings), ("pycuda.driver", _PyCuda)):
        try:
            return adapter(importlib.import_module(module))
        except ImportError as error:
            if "libcuda" in str(error):  # pycuda links with it
                raise MissingComponentError(_NO_GPU) from error
    raise MissingComponentError("neither cuda-bindings nor pycuda is installed: pip install cuda-bindings")


class _CudaBindings:
    def __init__(self, driver: Any) -> None:
        self._driver = driver

    def __call__(self, function: str, *arguments: Any) -> Any:
        given = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
        if function == "cuStreamBeginCapture":
            given.append(self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        status, *results = getattr(self._driver, function)(*given)
        if int(status):
            raise CudaError(f"{function} returned {status.name}")
        return results[0] if results else None


class _PyCuda:
    """The same calls, but for CUDA graphs. pycuda destroys an object when the last reference to it goes."""

    def __init__(self, cuda: Any) -> None:
        streams: dict[int, Any] = {}

        def new_stream(flags: int) -> int:
            stream = cuda.Stream(flags)
            streams[stream.handle] = stream
            return int(stream.handle)

        self._error = cuda.Error
        self._calls: dict[str, Callable[..., Any]] = {
            "cuInit": cuda.init,
            "cuDeviceGet": cuda.Device,
            "cuDeviceGetName": lambda _, device: device.name().encode(),
            "cuDevicePrimaryCtxRetain": lambda device: device.retain_primary_context(),
            "cuDevicePrimaryCtxRelease": lambda _: None,
            "cuCtxPushCurrent": lambda context: context.push(),
            "cuCtxPopCurrent": cuda.Context.pop,
            "cuCtxSynchronize": cuda.Context.synchronize,
            "cuStreamCreate": new_stream,
            "cuStreamDestroy": streams.pop,
            "cuMemAlloc": cuda.mem_alloc,
            "cuMemFree": lambda memory: memory.free(),
            "cuMemcpyHtoD": lambda address, array, _: cuda.memcpy_htod(address, array),
            "cuMemcpyDtoH": lambda array, address, _: cuda.memcpy_dtoh(array, address),
            "cuEventCreate": cuda.Event,
            "cuEventDestroy": lambda _: None,
            "cuEventRecord": lambda event, stream: event.record(streams[stream]),
            "cuEventSynchronize": lambda event: event.synchronize(),
            "cuEventElapsedTime": lambda start, end: start.time_till(end),
        }

    def __call__(self, function: str, *arguments: Any) -> Any:
        try:
            return self._calls[function](*arguments)
        except self._error as error:
            raise CudaError(str(error)) from error
