"""The first GPU, through the CUDA driver. Every call's result is checked."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from uffmig.errors import MissingComponentError
from uffmig.graph import Array


class CudaError(Exception):
    pass


class Device:
    def __init__(self) -> None:
        """Raises MissingComponentError where there is no GPU to use."""
        try:
            from cuda.bindings import driver
        except ImportError as error:
            raise MissingComponentError("cuda-bindings is not installed: pip install cuda-bindings") from error
        self._driver = driver
        try:
            self._call("cuInit", 0)
            self._handle = self._call("cuDeviceGet", 0)
        except (CudaError, RuntimeError, OSError) as error:  # RuntimeError: no driver library
            raise MissingComponentError("this machine has no GPU with a working driver") from error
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
    def copy_of(self, array: Array) -> Iterator[int]:
        """Yield the address of a copy on the GPU."""
        address = self._call("cuMemAlloc", max(array.nbytes, 1))
        try:
            packed = np.ascontiguousarray(array)
            self._call("cuMemcpyHtoD", address, packed.ctypes.data, array.nbytes)
            yield int(address)
        finally:
            self._call("cuMemFree", address)

    def download(self, address: int, into: Array) -> None:
        self._call("cuMemcpyDtoH", into.ctypes.data, address, into.nbytes)

    def wait(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, function: str, *arguments: Any) -> Any:
        status, *results = getattr(self._driver, function)(*arguments)
        if int(status):
            raise CudaError(f"{function} returned {status.name}")
        return results[0] if results else None
