"""One model's migration in a process of its own, and the state by which a later run knows that it is still good.

A crash in a library then ends one job only, and no map's code meets another's.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import json
import os
import pickle
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal

import uffmig
from uffmig.api.migrate import migrate
from uffmig.core.errors import InputError, UffmigError
from uffmig.core.processes import started, take_order, unwinding_when_killed
from uffmig.core.report import Report, load_report
from uffmig.core.text import write_text
from uffmig.formats.onnx_model import data_files_of
from uffmig.frontend.maps.plugin_maps import map_file
from uffmig.runtimes.trt.installs import TensorRT

STATE_VERSION = 1
STATE_FILE = "state.json"
_FILE_ARGUMENTS = ("source", "calibration", "inputs", "reference", "images", "plugin_libs")
_PACKAGES = ("onnx", "onnxruntime", "tensorflow", "tensorrt", "tensorrt-rtx", "tf2onnx")
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Job:
    model: Path
    folder: Path
    arguments: dict[str, Any] = field(repr=False)  # of `migrate`
    machine: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        """Of all that the result depends on. Not of the key, which a stored hash would let others guess."""
        given = {name: value for name, value in self.arguments.items() if name != "key"}
        contents = {os.fspath(file): _digest(file) for path in self.inputs() for file in _files(path)}
        versions = [uffmig.__version__, *map(_version, _PACKAGES), *self.machine]
        text = json.dumps([self.folder, given, contents, versions], sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()

    def earlier_report(self, fingerprint: str) -> Report | None:
        """A state that is damaged, or of another version, only means that the work is done again."""
        with contextlib.suppress(OSError, ValueError, InputError, KeyError, TypeError, RecursionError):
            state = json.loads((self.folder / STATE_FILE).read_bytes())
            is_current = (state["format_version"], state["inputs"]) == (STATE_VERSION, fingerprint)
            if is_current and dict(state["outputs"]).items() <= self._outputs().items():
                return load_report(self.folder / "report.json")
        return None

    def remember(self, fingerprint: str) -> None:
        state = {"format": "uffmig.state", "format_version": STATE_VERSION, "inputs": fingerprint}
        write_text(self.folder / STATE_FILE, json.dumps(state | {"outputs": self._outputs()}, indent=2) + "\n")

    def _outputs(self) -> dict[str, str | None]:
        files = [path for path in _files(self.folder) if path.name != STATE_FILE and not path.name.startswith(".")]
        return {path.relative_to(self.folder).as_posix(): _digest(path) for path in files}

    def inputs(self) -> Iterator[Path]:
        yield self.model
        if self.model.suffix.lower() == ".onnx":
            yield from data_files_of(self.model)
        for given in filter(None, map(self.arguments.get, _FILE_ARGUMENTS)):
            yield from map(Path, [given] if isinstance(given, str | os.PathLike) else given)
        for given in filter(None, map(self.arguments.get, ("plugin_map", "lowerings"))):
            path = map_file(given)
            yield from [path, *path.parent.glob("*.py")] if path.suffix == ".py" else [path]  # it may import them


def machine_of(tensorrts: Iterable[TensorRT]) -> tuple[str, ...]:
    """What builds and runs the engines. A result without a GPU is not that of a machine with one."""
    return tuple(name for trt in tensorrts for name in (trt.label, trt.gpu) if name)


def _files(path: Path) -> list[Path]:
    return [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]


def _digest(path: Path) -> str | None:
    digest = hashlib.sha256()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:
        return None  # `migrate` will say why
    return digest.hexdigest()


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


@dataclass(frozen=True)
class Failure:
    message: str
    exit_status: int  # of the command line; 1 for a crash

    @property
    def verdict(self) -> Literal["crashed", "refused"]:
        return "crashed" if self.exit_status == 1 else "refused"


class _Worker:
    def __init__(self, job: Job) -> None:
        self.job, self.files = job, contextlib.ExitStack()
        self._answer, self._log = (self.files.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        self.process = self.files.enter_context(started(__name__, job, stdout=self._answer, stderr=self._log))

    def result(self) -> Report | Failure:
        with self.files:
            status, answer = self.process.returncode, _content(self._answer)
            if status == 0 and answer:
                result: Report | Failure = pickle.loads(answer)
                return result
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            last = _content(self._log).decode(errors="replace").strip().rpartition("\n")[2][:300]
        hint = " Memory may have run out: try --jobs 1." if status == -signal.SIGKILL else ""
        return Failure(f"The process for this model ended early ({cause}).{hint} {last}".strip(), 1)


def run_all(
    jobs: Iterable[Job], count: int, starting: Callable[[Job], None]
) -> Generator[tuple[Job, Report | Failure], None, None]:
    """Each job with its result, as it ends. Closing the generator stops the workers."""
    waiting, running = deque(jobs), list[_Worker]()
    try:
        while waiting or running:
            while waiting and len(running) < count:
                starting(waiting[0])
                running.append(_Worker(waiting.popleft()))
            time.sleep(_POLL_SECONDS)
            for worker in [worker for worker in running if worker.process.poll() is not None]:
                running.remove(worker)
                yield worker.job, worker.result()
    finally:
        for worker in running:
            worker.process.terminate()
        for worker in running:
            worker.files.close()


def work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    job: Job = take_order()
    with unwinding_when_killed(), os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # libraries and maps print
        try:
            pickle.dump(migrate(job.model, job.folder, **job.arguments), answer)
        except UffmigError as error:
            pickle.dump(Failure(str(error), error.exit_status), answer)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
