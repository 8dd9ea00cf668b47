"""An engine loaded on the GPU, and one set of inputs bound to it."""

import collections
import contextlib
from typing import Any, Dict, Iterator, List, Optional, Sequence

import numpy as np

from .device import CudaError, Device
from .failures import require
from .library import Library, binding_of, dtype_name, enum_name

Feed = Dict[str, Any]

_NUMPY_TYPES = ("float32", "float16", "int8", "int32", "int64", "uint8", "bool")

# `shape` has the batch axis, and -1 for a free size.
_Tensor = collections.namedtuple("_Tensor", "number name is_input dtype shape")


class LoadedEngine:
    """One interface over implicit batch, the binding API of explicit batch, and the tensor API of 8.5 and later."""

    def __init__(self, library: Library, device: Device, plan: bytes) -> None:
        self._api, self._device = library.api, device
        self._runtime = library.api.Runtime(library.logger)
        self._engine = engine = require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
        self._context = require(engine.create_execution_context(), "create a context")
        self._is_implicit = hasattr(engine, "num_bindings") and getattr(engine, "has_implicit_batch_dimension", True)
        self._by_name = not self._is_implicit and hasattr(engine, "num_io_tensors")
        if self._by_name:
            self._tensors = [self._tensor(number) for number in range(engine.num_io_tensors)]
        else:  # each profile repeats the bindings, and the first is used
            profiles = max(getattr(engine, "num_optimization_profiles", 1), 1)
            self._tensors = [self._binding(number) for number in range(engine.num_bindings // profiles)]
        self._inputs = [tensor for tensor in self._tensors if tensor.is_input]
        self._outputs = [tensor for tensor in self._tensors if not tensor.is_input]
        self._addresses: Dict[str, int] = {}
        self._shapes: Dict[str, Sequence[int]] = {}
        self._in_order: List[int] = []
        self._batch = 1

    def close(self) -> None:
        del self._context, self._engine, self._runtime

    def _tensor(self, number: int) -> _Tensor:
        engine, name = self._engine, self._engine.get_tensor_name(number)
        dtype = _plain_dtype(
            name, engine.get_tensor_dtype(name), engine.get_tensor_format(name), engine.get_tensor_location(name)
        )
        is_input = enum_name(engine.get_tensor_mode(name)) == "INPUT"
        return _Tensor(number, name, is_input, dtype, tuple(engine.get_tensor_shape(name)))

    def _binding(self, number: int) -> _Tensor:
        engine, name = self._engine, self._engine.get_binding_name(number)
        layout = engine.get_binding_format(number) if hasattr(engine, "get_binding_format") else "LINEAR"
        dtype = _plain_dtype(name, engine.get_binding_dtype(number), layout, engine.get_location(number))
        shape = ((-1,) if self._is_implicit else ()) + tuple(engine.get_binding_shape(number))
        return _Tensor(number, name, engine.binding_is_input(number), dtype, shape)

    def description(self) -> Dict[str, Any]:
        """`batches` has the least and the largest size of a free batch axis, `tuned` the shapes that run best."""
        free = [tensor for tensor in self._inputs if -1 in tensor.shape[1:]]
        return {
            "inputs": [binding_of(tensor.name, tensor.dtype, tensor.shape) for tensor in self._inputs],
            "outputs": [binding_of(tensor.name, tensor.dtype, tensor.shape) for tensor in self._outputs],
            "batches": self._batches(),
            "tuned": {tensor.name: self._profile(tensor)[1] for tensor in free},
        }

    def _batches(self) -> Optional[List[int]]:
        if self._is_implicit:
            return [1, self._engine.max_batch_size]
        limits = [self._profile(tensor) for tensor in self._inputs if tensor.shape[:1] == (-1,)]
        if not limits:
            return None
        return [max(low[0] for low, _, _ in limits), min(high[0] for _, _, high in limits)]

    def _profile(self, tensor: _Tensor) -> List[List[int]]:
        if self._by_name:
            return [list(shape) for shape in self._engine.get_tensor_profile_shape(tensor.name, 0)]
        return [list(shape) for shape in self._engine.get_profile_shape(0, tensor.number)]

    @property
    def scratch_bytes(self) -> int:
        """What a context needs for its activations. The weights and the bindings come on top."""
        is_recent = hasattr(self._engine, "device_memory_size_v2")
        return int(self._engine.device_memory_size_v2 if is_recent else self._engine.device_memory_size)

    def run(self, feed: Feed) -> Feed:
        with self.bound(feed):
            self.launch()
            self._device.wait()
            return {tensor.name: self._result(tensor) for tensor in self._outputs}

    @contextlib.contextmanager
    def bound(self, feed: Feed) -> Iterator[None]:
        """Inputs get their binding's type: TensorRT 8 binds int64 as int32, and UFF has no uint8."""
        for tensor in self._inputs:
            require(tensor.name in feed, f"take {tensor.name}", f"the inputs at hand are {', '.join(feed)}")
        if self._is_implicit and self._inputs:
            self._batch = len(np.atleast_1d(feed[self._inputs[0].name]))
        with contextlib.ExitStack() as buffers:
            for tensor in self._inputs:
                array = np.array(feed[tensor.name], tensor.dtype, order="C")
                self._set_shape(tensor, array)
                self._bind(tensor, buffers.enter_context(self._device.copy_of(array)))
            for tensor in self._outputs:
                shape = self._shapes[tensor.name] = self._shape(tensor)
                if -1 in shape:
                    self._allocate_while_running(tensor, buffers)
                else:
                    self._bind(tensor, buffers.enter_context(self._device.copy_of(np.zeros(shape, tensor.dtype))))
            if not self._by_name:
                self._in_order = [self._addresses[tensor.name] for tensor in self._tensors]
                self._in_order += [0] * (self._engine.num_bindings - len(self._tensors))
            self._device.wait()
            yield
            self._device.wait()

    def launch(self) -> None:
        stream = self._device.stream
        if self._by_name:
            is_queued = self._context.execute_async_v3(stream)
        elif self._is_implicit:
            is_queued = self._context.execute_async(self._batch, self._in_order, stream)
        else:
            is_queued = self._context.execute_async_v2(self._in_order, stream)
        require(is_queued, "run")

    def _set_shape(self, tensor: _Tensor, array: Any) -> None:
        action = f"take {tensor.name} of shape {list(array.shape)}"
        if self._by_name:
            require(self._context.set_input_shape(tensor.name, array.shape), action)
        elif self._is_implicit:  # it takes bytes, and checks nothing
            most, item = self._engine.max_batch_size, list(tensor.shape[1:])
            fits = self._batch <= most and array.size == self._batch * int(np.prod(item))
            require(fits, action, f"it takes up to {most} items of {item}, and equally many for each input")
        elif -1 in tensor.shape:
            require(self._context.set_binding_shape(tensor.number, array.shape), action)
        else:
            require(array.shape == tensor.shape, action, f"it takes {list(tensor.shape)}")

    def _shape(self, tensor: _Tensor) -> List[int]:
        if self._by_name:
            return list(self._context.get_tensor_shape(tensor.name))
        if self._is_implicit:
            return [self._batch, *tensor.shape[1:]]
        return list(self._context.get_binding_shape(tensor.number))

    def _bind(self, tensor: _Tensor, address: int) -> None:
        self._addresses[tensor.name] = address
        if self._by_name:
            require(self._context.set_tensor_address(tensor.name, address), f"bind {tensor.name}")

    def _allocate_while_running(self, tensor: _Tensor, buffers: contextlib.ExitStack) -> None:
        """For an output whose size depends on the data."""
        action = f"allocate {tensor.name} while running"
        require(self._by_name, action, "that needs TensorRT 8.5")
        base, device, addresses, shapes = self._api.IOutputAllocator, self._device, self._addresses, self._shapes
        room: Dict[str, int] = {}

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

        allocator = Allocator()
        buffers.callback(lambda: allocator)  # it must outlive the runs
        self._bind(tensor, 0)
        require(self._context.set_output_allocator(tensor.name, allocator), action)

    def _result(self, tensor: _Tensor) -> Any:
        shape = self._shapes[tensor.name]
        require(-1 not in shape, f"tell the size of {tensor.name}")
        array = np.empty(shape, tensor.dtype)
        self._device.download(self._addresses[tensor.name], array)
        return array


def _plain_dtype(name: str, dtype: Any, layout: Any, location: Any) -> str:
    kind = [dtype_name(dtype), enum_name(layout), enum_name(location)]
    is_plain = kind[0] in _NUMPY_TYPES and kind[1:] in (["LINEAR", "DEVICE"], ["NCHW", "DEVICE"])
    require(is_plain, f"bind {name}", f"it is {', '.join(kind)}, and only linear NumPy types on the GPU are bound")
    return kind[0]
