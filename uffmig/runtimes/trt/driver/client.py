"""Start a worker, send it requests, and quote what TensorRT printed when one fails."""

import os
import re
import socket
import subprocess
import textwrap
from pathlib import Path
from typing import Any, List, Mapping, Optional

from .failures import CrashError, DriverError, LackError, crash_of
from .messages import END_OF_LOG, receive, send

_LOG_BYTES, _LINES_QUOTED, _LINE_LENGTH = 1 << 20, 3, 400
_WARNING = re.compile(r"\[TRT\] \[W\]|\[TensorRT\] WARNING")
_PREFIX = re.compile(r"^.*(\[TRT\] \[[EF]\]|\[TensorRT\] (INTERNAL_)?ERROR:)")


class Worker:
    """One process, for one thread at a time. It ends with `close`, or when this process ends in any way."""

    def __init__(self, python: str, environment: Optional[Mapping[str, str]] = None) -> None:
        self._channel, theirs = socket.socketpair()
        watched, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb", 0)
        self._log = b""
        try:
            self._process = subprocess.Popen(
                [python, "-B", str(Path(__file__).with_name("start.py")), str(watched)],
                env=environment,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=[watched],
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        except OSError:
            self._channel.close()
            self._lifeline.close()
            raise
        finally:
            theirs.close()
            os.close(watched)
        assert self._process.stdout
        self._output = self._process.stdout

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: str, **arguments: Any) -> Any:
        """Call a method of `serving.Driver`. Raises DriverError or LackError."""
        self._log = b""
        try:
            answer = self._exchange({"request": request, "arguments": arguments})
        except (EOFError, ConnectionError):
            crash = crash_of(self._process.wait())
            self.close()
            raise self._with_quote(crash) from None
        except BaseException:  # such as Ctrl-C: the worker is still busy
            self.close()
            raise
        if answer.get("is_spoiled"):
            self.close()
        if answer.get("error") == LackError.__name__:
            raise LackError(*answer["arguments"])
        if "error" in answer:
            kind = CrashError if answer["error"] == CrashError.__name__ else DriverError
            raise self._with_quote(kind(*answer["arguments"]))
        return answer["result"]

    def complaints(self) -> List[str]:
        """The distinct lines that the last request printed, other than warnings."""
        lines = self._log.replace(END_OF_LOG, b"\n").decode(errors="replace").splitlines()
        texts = [_PREFIX.sub("", line) for line in lines if not _WARNING.search(line)]
        # TensorRT-RTX builds without a GPU, yet complains of its absence.
        telling = [" ".join(text.split()) for text in texts if text.strip() and "catchCudaError" not in text]
        return list(dict.fromkeys(telling))

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.let_go()

    def let_go(self) -> None:
        """All that a forked copy of this process may do: the worker belongs to the original."""
        self._lifeline.close()
        self._channel.close()
        self._output.close()
        self._process.poll()  # or Python warns that it still runs

    def _exchange(self, message: Any) -> Any:
        try:
            send(self._channel, message)
        except ConnectionError:
            self._read_log()  # it tells why the worker is gone
            raise
        self._read_log()
        return receive(self._channel)

    def _read_log(self) -> None:
        while END_OF_LOG not in self._log:
            chunk = self._output.read(_LOG_BYTES)
            if not chunk:
                return
            self._log = self._log[-_LOG_BYTES:] + chunk

    def _with_quote(self, error: DriverError) -> DriverError:
        """The cause of a refusal is printed first, and that of a crash last."""
        lines = self.complaints()
        if isinstance(error, CrashError):
            words = f"after saying: {_quote(lines[-_LINES_QUOTED:])}" if lines else "without a word"
            return CrashError(error.action, f"{error.reason}, {words}")
        reason = error.reason or _quote(lines[:_LINES_QUOTED]) or "it gave no reason"
        return DriverError(error.action, reason, error.faults)


def _quote(lines: List[str]) -> str:
    return "; ".join(textwrap.shorten(line, _LINE_LENGTH, placeholder=" ...") for line in lines)
