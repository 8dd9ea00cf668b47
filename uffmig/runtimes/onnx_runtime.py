"""ONNX Runtime on the CPU, in a process of its own, within limits of memory and time."""

from __future__ import annotations

import functools
import mmap
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime

from uffmig.core import limits
from uffmig.core.isolation import CrashError, Fork
from uffmig.core.tensors import Feed, Results
from uffmig.runtimes.base import RunError, require_numbers

_LOOP = b"\x22\x04Loop"  # a node's op_type, as protobuf encodes it
_ARENA_IS_FULL = ("Available memory of", "Failed to allocate memory", "bad_alloc")


class LimitError(RunError):
    """The model needs more than a limit allows, so no other runtime should try it."""

    @classmethod
    def of_time(cls) -> LimitError:
        return cls(f"a Loop did not end within {limits.MAX_LOOP_SECONDS} s. Give inputs that end it with --inputs")


class OnnxRuntime:
    """The first run starts the process and loads the file. Both last as long as this object, or until a crash."""

    name = "ONNX Runtime"

    def __init__(self, path: Path, options: Any = None) -> None:
        self._path = path
        self._worker = Fork(_Session(path, options or onnxruntime.SessionOptions()).run)
        self._has_timed_out = False  # one wait is enough

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        if self._has_timed_out:
            raise LimitError.of_time()
        try:
            return self._worker.call(feeds)
        except CrashError as crash:
            if crash.number == signal.SIGALRM:
                self._has_timed_out = True
                raise LimitError.of_time() from None
            if crash.number == signal.SIGKILL:
                raise LimitError("ONNX Runtime was killed, as happens when memory runs out") from None
            raise RunError(f"ONNX Runtime crashed on {self._path.name} ({crash}). {_advice(crash)}") from None
        except RunError:
            self._worker.close()  # with whatever memory the failed run took
            raise


@dataclass
class _Session:
    """The worker's side."""

    path: Path
    options: Any

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        try:
            return [self._run(feed, is_last=at == len(feeds)) for at, feed in enumerate(feeds, 1)]
        except RunError:
            raise
        except Exception as error:  # its exception types share no base
            if any(words in str(error) for words in _ARENA_IS_FULL):
                most = limits.MAX_RUN_BYTES // 2**30
                raise LimitError(
                    f"its tensors need more memory than there is, or than the {most} GiB allowed"
                ) from error
            raise RunError(f"ONNX Runtime failed: {' '.join(str(error).split())[:400]}") from error

    def _run(self, feed: Feed, *, is_last: bool) -> Results:
        session, options = self._loaded, onnxruntime.RunOptions()
        if is_last:  # other models run while this one waits
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        if self._has_loop:
            signal.setitimer(signal.ITIMER_REAL, limits.MAX_LOOP_SECONDS)
        results: Results = session.run(None, feed, options)
        signal.setitimer(signal.ITIMER_REAL, 0)
        require_numbers((output.name for output in session.get_outputs()), results)
        return results

    @functools.cached_property
    def _loaded(self) -> Any:
        _limit_memory()
        onnxruntime.disable_telemetry_events()  # a fork lacks the threads that would send them
        onnxruntime.set_default_logger_severity(3)  # kernels warn of deprecated modes past the session's level
        self.options.log_severity_level = 4  # failures come back as exceptions
        self.options.add_session_config_entry("session.use_env_allocators", "1")
        self.options.add_session_config_entry("session.disable_quant_qdq", "1")  # its INT8 kernels round otherwise
        self.options.add_session_config_entry("session.x64quantprecision", "1")  # or UINT8 by INT8 saturates on AVX2
        return onnxruntime.InferenceSession(os.fspath(self.path), self.options, providers=["CPUExecutionProvider"])

    @functools.cached_property
    def _has_loop(self) -> bool:
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return content.find(_LOOP) >= 0


def _advice(crash: CrashError) -> str:
    if crash.number == signal.SIGFPE:
        return "An integer Div or Mod that overflows does that. Give other inputs with --inputs"
    return "Look for a node that leaves out a needed input or output, and export the model again"


def _limit_memory() -> None:
    """Only the sessions that ask for it use this arena."""
    place = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(place, onnxruntime.OrtArenaCfg({"max_mem": limits.MAX_RUN_BYTES}))
