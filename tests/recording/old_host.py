"""Stand-ins for pycuda and TensorRT 5 to 8.6, with the signatures of their bindings, in Python 3.6.

They try the recorder's own logic, and prove nothing about TensorRT. The engine sums the channels of a CHW input.

    python old_host.py VERSION SCRIPT ARGUMENTS...
"""

import ctypes
import json
import runpy
import sys
from types import SimpleNamespace as Namespace

import numpy as np

VERSION = sys.argv.pop(1)
MAJOR = int(VERSION[0])


class Memory:
    def __init__(self, size):
        self.buffer = ctypes.create_string_buffer(size)

    def __int__(self):
        return ctypes.addressof(self.buffer)


def view(address, shape):
    return np.frombuffer((ctypes.c_float * int(np.prod(shape))).from_address(int(address)), "f4").reshape(shape)


class Engine:
    """As in real engines, the outputs do not come in the order in which they were registered."""

    def __init__(self, plan):
        self.plan, self.max_batch_size, self.batch = plan, plan["max_batch"], plan.get("batch")
        self.items = [plan["item"], [1, 1, 1], plan["item"][1:]]
        lead = [self.batch] if self.batch else []
        self.num_bindings = 3 * plan.get("profiles", 1)
        self.get_binding_name = ["Input", "sum_1", "sum"].__getitem__
        self.get_binding_shape = lambda index: lead + self.items[index]
        self.get_binding_dtype = lambda index: "DataType.FLOAT"
        self.get_location = lambda index: "TensorLocation.DEVICE"
        self.binding_is_input = lambda index: index == 0
        self.get_profile_shape = lambda profile, binding: [[2], [2], [self.max_batch_size]]
        self.serialize = lambda: memoryview(json.dumps(plan).encode())
        if MAJOR > 5:
            self.has_implicit_batch_dimension = not self.batch
            self.num_optimization_profiles = plan.get("profiles", 1)
            self.get_binding_format = lambda index: "TensorFormat." + plan.get("format", "LINEAR")

    def create_execution_context(self):
        return Namespace(
            execute_async=self.execute,
            execute_async_v2=lambda bindings, stream_handle: self.execute(self.batch, bindings, stream_handle),
            set_binding_shape=lambda binding, shape: setattr(self, "batch", shape[0]) or shape[0] >= 2,
            get_binding_shape=lambda binding: [self.batch, *self.items[binding]],
        )

    def execute(self, batch_size, bindings, stream_handle):
        assert len(bindings) == self.num_bindings
        image, peak, total = (view(bindings[k], [batch_size, *self.items[k]]) for k in range(3))
        total[:], peak[:] = image.sum(1), image.max((1, 2, 3), keepdims=True)
        return batch_size <= self.max_batch_size and not self.plan.get("fails")


class Builder:
    platform_has_fast_fp16 = True

    def __init__(self, logger):
        self.create_network = dict
        if MAJOR > 5:
            self.create_builder_config = lambda: Namespace(flags=1 << 7)
            self.build_engine = lambda network, config: self._build(network, config.flags)
        else:
            self.build_cuda_engine = lambda network: self._build(network, int(self.fp16_mode))

    def _build(self, network, flags):
        return Engine(dict(network, max_batch=self.max_batch_size, flags=flags))


class UffParser(dict):
    def register_input(self, name, shape, order):
        return self.update(item=list(shape), order=order) or name == "Input"

    def register_output(self, name):
        return name == "sum"

    def parse(self, file, network):
        return network.update(self) or isinstance(file, str)


class Logger(int):
    WARNING = 2


sys.modules["tensorrt"] = Namespace(
    __name__="tensorrt",
    __version__=VERSION,
    Logger=Logger,
    Builder=Builder,
    BuilderFlag=Namespace(FP16=0),
    UffParser=UffParser,
    UffInputOrder=Namespace(NCHW="NCHW", NHWC="NHWC"),
    Runtime=lambda logger: Namespace(deserialize_cuda_engine=lambda plan: Engine(json.loads(plan)) if plan else None),
    init_libnvinfer_plugins=lambda logger, namespace: True,
)
sys.modules["pycuda"] = sys.modules["pycuda.autoinit"] = sys.modules["pycuda.driver"] = Namespace(
    Error=MemoryError,
    Stream=lambda: Namespace(handle=1),
    Event=lambda: Namespace(record=id, synchronize=int, time_since=lambda start: 0.5),
    Context=Namespace(synchronize=int, get_device=lambda: Namespace(name=lambda: "a stand-in")),
    mem_alloc=Memory,
    memcpy_htod=lambda memory, array: ctypes.memmove(int(memory), array.ctypes.data, array.nbytes),
    memcpy_dtoh=lambda array, memory: ctypes.memmove(array.ctypes.data, int(memory), array.nbytes),
)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
