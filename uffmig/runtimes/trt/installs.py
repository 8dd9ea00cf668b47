"""A TensorRT in some Python, and the one worker that this process keeps for it."""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import shutil
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.runtimes.trt.driver.client import Worker
from uffmig.runtimes.trt.driver.failures import DriverError, LackError

_INSTALL = 'Install the extra `rtx`: pip install ".[rtx]" in the uffmig folder, or name a Python with --tensorrt.'
_ONLY_OURS = ("PYTHONPATH", "PYTHONHOME")


@dataclass(frozen=True)
class TensorRT:
    python: str
    plugin_libs: tuple[Path, ...]
    label: str
    version: tuple[int, ...]
    is_rtx: bool
    has_uff_parser: bool
    gpu: str | None
    why_no_gpu: str
    plugin_faults: dict[Path, str]  # the libraries that did not load, and why

    def is_before(self, version: tuple[int, ...]) -> bool:
        return not self.is_rtx and self.version < version

    def runtime_name(self) -> str:
        """Raises MissingComponentError if it can run no engine."""
        if self.gpu is None:
            raise MissingComponentError(self.why_no_gpu)
        return f"{self.label} on {self.gpu}"

    @contextlib.contextmanager
    def worker(self) -> Iterator[Worker]:
        """For requests that belong together. One that fails raises DriverError."""
        with _pool.lock:
            try:
                yield _pool.running(self.python, self.plugin_libs).worker
            except LackError as lack:
                raise MissingComponentError(str(lack)) from lack


def is_importable() -> bool:
    return any(importlib.util.find_spec(name) for name in ("tensorrt", "tensorrt_rtx"))


def own_tensorrt(plugin_libs: Sequence[Path] = ()) -> TensorRT:
    """The one that this Python would import."""
    if not is_importable():
        raise MissingComponentError(f"TensorRT is not installed. {_INSTALL}")
    with _pool.lock:
        return _pool.running(sys.executable, plugin_libs).tensorrt


def named_tensorrt(name: str, plugin_libs: Sequence[Path] = ()) -> TensorRT:
    """`name` is a path or a command, as given to --tensorrt."""
    found = shutil.which(name)
    if found is None:
        raise InputError(f"--tensorrt {name} is no program. Name the Python that has TensorRT, like old/bin/python.")
    with _pool.lock:
        # A virtual environment's Python is a link, whose place matters.
        return _pool.running(os.fspath(Path(found).absolute()), plugin_libs).tensorrt


def close_workers() -> None:
    """Frees their memory on the GPU. The next request starts a new one."""
    for each in _pool.by_python.values():
        each.worker.close()


@dataclass(frozen=True)
class _Running:
    worker: Worker
    tensorrt: TensorRT
    loaded: dict[Path, int]


@dataclass
class _Pool:
    by_python: dict[str, _Running] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)

    def running(self, python: str, plugin_libs: Sequence[Path]) -> _Running:
        """A library cannot be unloaded, so other libraries, or rebuilt ones, need another worker."""
        wanted = {path.resolve(): _time_of_change(path) for path in plugin_libs}
        old = self.by_python.get(python)
        if old:
            if old.worker.is_alive and old.loaded == wanted:
                return old
            old.worker.close()
        worker, facts = _start(python, list(wanted))
        faults = {path: fault for path, fault in zip(wanted, facts.pop("plugin_faults"), strict=True) if fault}
        tensorrt = TensorRT(python, tuple(wanted), version=tuple(facts.pop("version")), plugin_faults=faults, **facts)
        self.by_python[python] = _Running(worker, tensorrt, wanted)
        return self.by_python[python]

    def forget(self) -> None:
        for each in self.by_python.values():
            each.worker.let_go()
        self.by_python, self.lock = {}, threading.RLock()


def _time_of_change(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0  # loading it says why


def _start(python: str, plugin_libs: Sequence[Path]) -> tuple[Worker, dict[str, Any]]:
    try:
        worker = Worker(python, _environment(python))
    except OSError as error:
        raise InputError(f"Cannot start {python}, for TensorRT: {error.strerror}.") from error
    try:
        facts = worker.ask("open")
    except (DriverError, LackError) as error:
        worker.close()
        cause = error.reason if isinstance(error, DriverError) else error
        needs = "It must be Python 3.6 or later, and import NumPy and tensorrt"
        alone = "" if python == sys.executable else " without $PYTHONPATH"
        raise MissingComponentError(f"Cannot use TensorRT in {python}: {cause}. {needs}{alone}.") from error
    try:
        faults = worker.ask("load_plugins", paths=list(map(os.fsencode, plugin_libs)))
    except DriverError as error:
        worker.close()
        names = ", ".join(map(str, plugin_libs)) or "its own plugins"
        raise InputError(f"{facts['label']} failed while loading {names}: {error.reason}") from error
    return worker, facts | {"plugin_faults": faults}


def _environment(python: str) -> dict[str, str]:
    """Our own Python finds what we would. Another must not find our NumPy, or our standard library."""
    if python == sys.executable:
        return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
    return {name: value for name, value in os.environ.items() if name not in _ONLY_OURS}


_pool = _Pool()
os.register_at_fork(after_in_child=_pool.forget)
atexit.register(close_workers)
