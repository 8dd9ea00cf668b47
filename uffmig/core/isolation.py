"""Call native code in a forked copy of this process, where a crash ends only the copy.

A fork takes milliseconds, and has the modules and the model already. It is no use for TensorFlow or for a GPU.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import queue
import signal
import socket
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Generic, NoReturn, TypeVar

from uffmig.core.workspace import in_workspace, once

Answer = TypeVar("Answer")


class CrashError(Exception):
    """The copy died before it answered. `number` is the signal, or 0."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.strsignal(number) if number else "it exited")
        self.number = number


class Fork(Generic[Answer]):
    """A copy that answers calls of `function`, and keeps what they change in memory to itself.

    A call starts one if there is none. It ends with `close`, a crash or the command, when nothing refers to it any
    more, or when this process ends.
    """

    def __init__(self, function: Callable[..., Answer]) -> None:
        self._function = function
        self._ending: weakref.finalize[..., Fork[Answer]] | None = None

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            with warnings.catch_warnings():
                # Python warns of any other thread, such as the idle one that ONNX Runtime starts on import.
                warnings.simplefilter("ignore", DeprecationWarning)
                child = os.fork()
            if child == 0:
                self._channel.close()
                _serve(self._function, theirs)
        self._ending = weakref.finalize(self, _end, os.getpid(), child, self._channel)
        if in_workspace():  # a stored exception can refer to it for longer
            weakref.finalize(once("what ends with the command", set), self._ending)

    @property
    def is_alive(self) -> bool:
        return self._ending is not None and self._ending.alive

    def close(self) -> int:
        """Returns the signal that ended the copy, or 0."""
        if self._ending is None:
            return 0
        return self._ending() or 0

    def call(self, *arguments: object) -> Answer:
        """The arguments, and what the function returns or raises, travel pickled."""
        if not self.is_alive:
            self._start()
        answer: Answer
        try:
            _send(self._channel, arguments)
            answer, error = _receive(self._channel)
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            raise CrashError(self.close()) from None
        except BaseException:  # such as Ctrl-C: the copy is still busy
            self.close()
            raise
        if error is not None:
            raise error
        return answer


def isolated(function: Callable[[], Answer]) -> Answer:
    """One call, in a copy of its own."""
    fork = Fork(function)
    try:
        return fork.call()
    finally:
        fork.close()


def _end(parent: int, child: int, channel: socket.socket) -> int:
    """Returns the signal that ended the copy, or 0."""
    if os.getpid() != parent:  # a later copy of this process knows of it too
        return 0
    os.kill(child, signal.SIGKILL)  # one that is dying keeps its own status
    status = os.waitpid(child, 0)[1]
    channel.close()
    return max(-os.waitstatus_to_exitcode(status), 0)


def _serve(function: Callable[..., object], channel: socket.socket) -> NoReturn:
    try:
        gc.disable()  # or a finalizer could remove the original's scratch files
        faulthandler.disable()
        calls = queue.SimpleQueue[tuple[object, ...]]()
        threading.Thread(target=_listen, args=(channel, calls), daemon=True).start()
        while True:
            try:
                _send(channel, (function(*calls.get()), None))
            except Exception as error:
                _send(channel, (None, error))
    finally:
        os._exit(0)


def _listen(channel: socket.socket, calls: queue.SimpleQueue[tuple[object, ...]]) -> NoReturn:
    """In a thread, so that a busy copy also ends as soon as its parent is gone."""
    try:
        while True:
            calls.put(_receive(channel))
    finally:
        os._exit(1)


def _send(channel: socket.socket, message: object) -> None:
    with channel.makefile("wb") as stream:
        pickle.dump(message, stream, pickle.HIGHEST_PROTOCOL)


def _receive(channel: socket.socket) -> Any:
    with channel.makefile("rb") as stream:
        return pickle.load(stream)
