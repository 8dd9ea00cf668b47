"""A process for each model: a crash in a library ends one job only, and no map's code meets another's."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import IO

from uffmig.commands.migrate import migrate
from uffmig.errors import UffmigError
from uffmig.folders.jobs import Job
from uffmig.results import Report

# multiprocessing would run the caller's main script again in each worker.
_START = "import sys; sys.path[:] = sys.argv[1:]; from uffmig.folders.workers import work; work()"
_POLL_SECONDS, _GRACE_SECONDS = 0.05, 5


@dataclass(frozen=True)
class Failure:
    message: str
    exit_status: int  # of the command line; 1 for a crash


class _Worker:
    def __init__(self, job: Job, files: contextlib.ExitStack) -> None:
        self.job, self._files = job, files
        order, self._answer, self._log = (files.enter_context(tempfile.TemporaryFile()) for _ in range(3))  # noqa: SIM115
        pickle.dump(job, order)  # not as an argument: others could read the key there
        order.seek(0)
        command = [sys.executable, "-c", _START, *sys.path]
        self.process = subprocess.Popen(command, stdin=order, stdout=self._answer, stderr=self._log)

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

    def wait_or_kill(self) -> None:
        with self._files, contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)
        self.process.kill()
        self.process.wait()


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
            worker.wait_or_kill()


def work() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwind, which removes half-written files
    job: Job = pickle.load(sys.stdin.buffer)
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # libraries and maps print
        try:
            pickle.dump(migrate(job.model, job.folder, **job.arguments), answer)
        except UffmigError as error:
            pickle.dump(Failure(str(error), error.exit_status), answer)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()
