"""Call native code in a forked copy of this process, where a crash ends only the copy.

A fork takes milliseconds, and has the modules and the model already. It is no use for TensorFlow or for a GPU.
"""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import signal
import socket
import threading
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

Answer = TypeVar("Answer")


class CrashError(Exception):
    """The copy died before it answered. `number` is the signal, or 0."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.strsignal(number) if number else "it exited")
        self.number = number


def isolated(call: Callable[[], Answer]) -> Answer:
    """What `call` returns or raises comes back pickled. Whatever else it changes in memory is lost."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        with warnings.catch_warnings():
            # Python warns of any other thread, such as the idle one that ONNX Runtime starts on import.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            ours.close()
            _answer(call, theirs)
        try:
            theirs.close()
            with ours.makefile("rb") as stream:
                reply: tuple[Answer, Exception | None] | None = pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):
            reply = None
        finally:
            os.kill(child, signal.SIGKILL)  # one that is dying keeps its own status
            status = os.waitpid(child, 0)[1]
    if reply is None:
        raise CrashError(max(-os.waitstatus_to_exitcode(status), 0))
    answer, error = reply
    if error is not None:
        raise error
    return answer


def _answer(call: Callable[[], Answer], channel: socket.socket) -> NoReturn:
    try:
        gc.disable()  # or a finalizer could remove the original's scratch files
        faulthandler.disable()
        threading.Thread(target=_end_with_parent, args=(channel,), daemon=True).start()
        reply: tuple[Answer | None, Exception | None]
        try:
            reply = call(), None
        except Exception as error:
            reply = None, error
        with channel.makefile("wb") as stream:
            pickle.dump(reply, stream, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)


def _end_with_parent(channel: socket.socket) -> None:
    try:
        channel.recv(1)
    finally:
        os._exit(1)
