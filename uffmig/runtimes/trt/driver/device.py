"""The first GPU, through cuda-bindings or else pycuda. Every call's result is checked."""

import contextlib
import importlib
import sys
from typing import Any, Callable, Dict, Iterator

import numpy as np

from .failures import DriverError, LackError

Launch = Callable[[], object]  # puts work on the stream
Stopwatch = Callable[[Launch], float]

_NO_GPU = "this machine has no GPU with a working driver"


class CudaError(DriverError):
    pass


class Device:
    def __init__(self) -> None:
        """Make the GPU current for good. Raises LackError where there is none to use."""
        self._call = _driver()
        self.has_graphs = isinstance(self._call, _CudaBindings)
        try:
            self._call("cuInit", 0)
            handle = self._call("cuDeviceGet", 0)
        except (CudaError, RuntimeError, OSError) as error:  # RuntimeError: no driver library
            raise LackError(_NO_GPU) from error
        try:
            self.name: str = self._call("cuDeviceGetName", 128, handle).split(b"\0")[0].decode()
            self._context = self._call("cuDevicePrimaryCtxRetain", handle)
            self._call("cuCtxPushCurrent", self._context)
            self.stream = int(self._call("cuStreamCreate", 0))
            # Without a small page-locked buffer in the process, each run of a loop on TensorRT 8 loses a millisecond.
            self._pinned = self._call("cuMemAllocHost", 4)
        except CudaError as error:
            raise LackError(f"the GPU cannot be used ({error.reason})") from error

    @contextlib.contextmanager
    def memory(self, size: int) -> Iterator[int]:
        address = self._call("cuMemAlloc", max(size, 1))
        try:
            yield int(address)
        finally:
            self._call("cuMemFree", address)

    @contextlib.contextmanager
    def copy_of(self, array: Any) -> Iterator[int]:
        """Yield the address of a contiguous array's copy on the GPU."""
        with self.memory(array.nbytes) as address:
            if array.nbytes:
                self._call("cuMemcpyHtoD", address, array, array.nbytes)
            yield address

    def download(self, address: int, into: Any) -> None:
        if into.nbytes:
            self._call("cuMemcpyDtoH", into, address, into.nbytes)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    @contextlib.contextmanager
    def stopwatch(self) -> Iterator[Stopwatch]:
        """Yield a function that times a launch on the GPU's clock, in milliseconds."""

        def milliseconds(launch: Launch) -> float:
            self._call("cuEventRecord", start, self.stream)
            launch()
            self._call("cuEventRecord", end, self.stream)
            self._call("cuEventSynchronize", end)
            return float(self._call("cuEventElapsedTime", start, end))

        with contextlib.ExitStack() as undo:
            start, end = (self._call("cuEventCreate", 0) for _ in range(2))
            for event in (start, end):
                undo.callback(self._call, "cuEventDestroy", event)
            yield milliseconds

    @contextlib.contextmanager
    def captured(self, launch: Launch) -> Iterator[Launch]:
        """Yield a launch of the same work as one CUDA graph."""
        self._call("cuStreamBeginCapture", self.stream)
        with contextlib.ExitStack() as undo:
            try:
                launch()
            finally:
                graph = self._call("cuStreamEndCapture", self.stream)
                undo.callback(self._call, "cuGraphDestroy", graph)
            runnable = self._call("cuGraphInstantiate", graph, 0)
            undo.callback(self._call, "cuGraphExecDestroy", runnable)
            yield lambda: self._call("cuGraphLaunch", runnable, self.stream)


def _driver() -> Callable[..., Any]:
    """A function that makes the driver call of a given name."""
    for module, adapter in (("cuda.bindings.driver", _CudaBindings), ("pycuda.driver", _PyCuda)):
        try:
            return adapter(importlib.import_module(module))
        except ImportError as error:
            if "libcuda" in str(error):  # pycuda links with it
                raise LackError(_NO_GPU) from error
    raise LackError(f"{sys.executable} has neither pycuda nor cuda-bindings. Install one of them there")


class _CudaBindings:
    def __init__(self, driver: Any) -> None:
        self._driver = driver

    def __call__(self, function: str, *arguments: Any) -> Any:
        given = [each.ctypes.data if isinstance(each, np.ndarray) else each for each in arguments]
        if function == "cuStreamBeginCapture":
            given.append(self._driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        status, *results = getattr(self._driver, function)(*given)
        if int(status):
            raise CudaError("use the GPU", f"{function} returned {status.name}")
        return results[0] if results else None


class _PyCuda:
    """The same calls, but for CUDA graphs. pycuda destroys an object when the last reference to it goes."""

    def __init__(self, cuda: Any) -> None:
        streams: Dict[int, Any] = {}

        def new_stream(flags: int) -> int:
            stream = cuda.Stream(flags)
            streams[stream.handle] = stream
            return int(stream.handle)

        def context_of(device: Any) -> Any:
            if hasattr(device, "retain_primary_context"):  # since pycuda 2020.1
                return device.retain_primary_context()
            context = device.make_context()
            context.pop()
            return context

        self._error = cuda.Error
        self._calls: Dict[str, Callable[..., Any]] = {
            "cuInit": cuda.init,
            "cuDeviceGet": cuda.Device,
            "cuDeviceGetName": lambda _, device: device.name().encode(),
            "cuDevicePrimaryCtxRetain": context_of,
            "cuCtxPushCurrent": lambda context: context.push(),
            "cuCtxSynchronize": cuda.Context.synchronize,
            "cuStreamCreate": new_stream,
            "cuMemAlloc": cuda.mem_alloc,
            "cuMemAllocHost": lambda size: cuda.pagelocked_empty(size, np.uint8),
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
            raise CudaError("use the GPU", str(error)) from error
