"""The requests that a worker takes, and its loop."""

import contextlib
import functools
import os
import signal
import socket
from typing import Any, Callable, Dict, Iterable, List, Optional

from .building import Network, OnnxNetwork, UffNetwork
from .device import CudaError, Device
from .execution import Feed, LoadedEngine
from .failures import DriverError, LackError, crash_of
from .library import Library
from .messages import END_OF_LOG, receive, send
from .timing import time_alone, time_in_turns

_PROBE_SECONDS = 60


class Driver:
    """Each public method is a request. `open` and `load_plugins` come first. A `plan` is an engine file's content."""

    def __init__(self) -> None:
        self._gpu: Optional[Device] = None
        self._why_no_gpu = ""
        self._network: Optional[Network] = None

    def open(self, keeps_tf32: bool = False) -> Dict[str, Any]:
        """Load TensorRT, and take the GPU if there is one."""
        self._library = library = Library(keeps_tf32)
        try:
            self._gpu = Device()
        except LackError as lack:
            self._why_no_gpu = str(lack)
        return {
            "label": library.label,
            "version": library.version,
            "is_rtx": library.is_rtx,
            "has_uff_parser": hasattr(library.api, "UffParser"),
            "gpu": self._gpu.name if self._gpu else None,
            "why_no_gpu": self._why_no_gpu,
        }

    def load_plugins(self, paths: List[bytes]) -> List[str]:
        """For each library, why it did not load, or nothing."""
        return self._library.load_plugins([os.fsdecode(bytes(path)) for path in paths])

    def parse_onnx(self, path: bytes) -> List[Dict[str, Any]]:
        """Returns the inputs. The network is kept for `build`."""
        self._network = network = OnnxNetwork(self._library)
        network.parse(bytes(path))
        return network.bindings()["inputs"]

    def parse_uff(self, content: bytes, inputs: Dict[str, Any], outputs: List[str]) -> None:
        """`inputs` holds each name's dims and order. The network is kept for `build`."""
        self._network = network = UffNetwork(self._library)
        network.parse(content, inputs, outputs)

    def build(self, **settings: Any) -> Dict[str, Any]:
        """Returns the `plan`, `inputs` and `outputs`. The settings are those of the network's own `build`."""
        network, self._network = self._network, None
        assert network
        return {"plan": network.build(**settings), **network.bindings()}

    def probe_uff(self, content: bytes, inputs: Dict[str, Any], outputs: List[str], forked: bool) -> Any:
        """Parse only, and return the layers. A forked copy of this process can abort at no cost, but has no GPU."""
        network = UffNetwork(self._library)

        def probe() -> Dict[str, Any]:
            network.parse(content, inputs, outputs)
            return network.layers()

        return _in_a_fork(probe) if forked else probe()

    def describe(self, plan: bytes) -> Dict[str, Any]:
        with self._loaded(plan) as engine:
            return engine.description()

    def run(self, plan: bytes, feeds: List[Feed]) -> List[Feed]:
        """For each feed, the outputs by name."""
        with self._loaded(plan) as engine:
            return [engine.run(feed) for feed in feeds]

    def time_alone(self, plan: bytes, feed: Feed, runs: int) -> List[float]:
        with self._loaded(plan) as engine:
            return time_alone(self._device(), engine, feed, runs)

    def time_in_turns(self, plans: List[bytes], feeds: List[Feed]) -> List[Dict[str, Any]]:
        loaders = [functools.partial(self._loaded, plan) for plan in plans]
        return time_in_turns(self._device(), list(zip(loaders, feeds)))

    def _device(self) -> Device:
        if self._gpu is None:
            raise LackError(self._why_no_gpu)
        return self._gpu

    def _loaded(self, plan: bytes) -> "contextlib.closing[LoadedEngine]":
        return contextlib.closing(LoadedEngine(self._library, self._device(), plan))

    def _is_spoiled(self) -> bool:
        """After a kernel's fault, every later call to the GPU fails too."""
        try:
            if self._gpu:
                self._gpu.wait()
        except CudaError:
            return True
        return False


def serve(channel: socket.socket) -> None:
    driver, log = Driver(), os.dup(2)
    for message in _requests(channel):
        answer = _answer(functools.partial(getattr(driver, message["request"]), **message["arguments"]))
        answer["is_spoiled"] = "error" in answer and driver._is_spoiled()
        os.write(log, END_OF_LOG)
        send(channel, answer)
        del message, answer  # both can hold a whole model


def _requests(channel: socket.socket) -> Iterable[Dict[str, Any]]:
    with contextlib.suppress(EOFError):
        while True:
            yield receive(channel)


def _answer(call: Callable[[], Any]) -> Dict[str, Any]:
    try:
        return {"result": call()}
    except (DriverError, LackError) as error:
        return {"error": type(error).__name__, "arguments": error.args}
    except Exception as error:  # the bindings raise whatever C++ threw
        return {"error": DriverError.__name__, "arguments": ["finish", f"{type(error).__name__}: {error}"]}


def _in_a_fork(call: Callable[[], Any]) -> Any:
    ours, theirs = socket.socketpair()
    child = os.fork()
    if not child:
        try:
            signal.alarm(_PROBE_SECONDS)
            send(theirs, _answer(call))
        finally:
            os._exit(0)
    theirs.close()
    with ours:
        answer = next(iter(_requests(ours)), None)
    _, status = os.waitpid(child, 0)
    if answer is None:
        raise crash_of(-os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))
    if "error" in answer:
        raise DriverError(*answer["arguments"])
    return answer["result"]
