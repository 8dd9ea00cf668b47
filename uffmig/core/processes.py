"""Python processes that work for this one, and end with it however it ends."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

GRACE_SECONDS = 5  # for a worker to remove its half-written files
# multiprocessing would run the caller's main script again in each worker.
_START = "import sys; sys.path[:] = sys.argv[1:]; from {} import work; work()"


class Killed(BaseException):
    """Not SystemExit, which the runners of users' scripts take for the script's own."""


@contextlib.contextmanager
def started(module: str, order: object, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Run `work` of a module, until the block ends at the latest. `options` are Popen's."""
    command = [sys.executable, "-c", _START.format(module), *sys.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):  # its exit status will tell
                pickle.dump(order, process.stdin)  # not as an argument: others could read a key there
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()


@contextlib.contextmanager
def unwinding_when_killed() -> Iterator[None]:
    """SIGTERM and a closed terminal then stop workers and remove scratch files, as Ctrl-C does."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]  # nohup ignores one

    def handle_with(handler: Any) -> None:
        for number in numbers:
            signal.signal(number, handler)

    def unwind(number: int, _: object) -> None:
        handle_with(signal.SIG_IGN)  # a second signal must not cut the tidying short
        raise Killed(number)

    handle_with(unwind)
    try:
        yield
    except Killed as killed:
        sys.exit(128 + killed.args[0])
    finally:
        handle_with(signal.SIG_DFL)


def take_order() -> Any:
    """In a worker. The pipe stays open, and closes when the parent is gone, even by SIGKILL."""
    order, pipe = pickle.load(sys.stdin.buffer), os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()
    return order


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)  # native code runs no signal handler
    os._exit(1)
