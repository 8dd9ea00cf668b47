"""A process for each model: a crash in a library ends one job only, and no map's code meets another's."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import IO

from uffmig.api.folders.jobs import Job
from uffmig.api.migrate import migrate
from uffmig.core.errors import UffmigError
from uffmig.core.processes import started, take_order, unwinding_when_killed
from uffmig.core.results import Report

_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Failure:
    message: str
    exit_status: int  # of the command line; 1 for a crash


class _Worker:
    def __init__(self, job: Job, files: contextlib.ExitStack) -> None:
        self.job, self._files = job, files
        self._answer, self._log = (files.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        self.process = files.enter_context(started(__name__, job, stdout=self._answer, stderr=self._log))

    def result(self) -> Report | Failure:
        with self._files:
            status = self.process.returncode
            if status == 0 and (answer := _content(self._answer)):
                result: Report | Failure = pickle.loads(answer)
                return result
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            last = _content(self._log).decode(errors="replace").strip().rpartition("\n")[2][:300]
        hint = " Memory may have run out: try --jobs 1." if status == -signal.SIGKILL else ""
        return Failure(f"The process for this model ended early ({cause}).{hint} {last}".strip(), 1)

    def close(self) -> None:
        self._files.close()


def run_all(
    jobs: Iterable[Job], count: int, starting: Callable[[Job], None]
) -> Generator[tuple[Job, Report | Failure], None, None]:
    """Each job with its result, as it ends. Closing the generator stops the workers."""
    waiting, running = deque(jobs), list[_Worker]()
    try:
        while waiting or running:
            while waiting and len(running) < count:
                starting(waiting[0])
                running.append(_Worker(waiting.popleft(), contextlib.ExitStack()))
            time.sleep(_POLL_SECONDS)
            for worker in [worker for worker in running if worker.process.poll() is not None]:
                running.remove(worker)
                yield worker.job, worker.result()
    finally:
        for worker in running:
            worker.process.terminate()
        for worker in running:
            worker.close()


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
