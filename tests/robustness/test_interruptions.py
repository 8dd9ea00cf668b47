"""Ctrl-C, a full disk and a closed pipe end in a message, and leave earlier outputs whole."""

import contextlib
import errno
import functools
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.repair.models import write
from tests.robustness.commands import COMMANDS, WRITERS, contents, write_inputs
from tests.robustness.test_onnx_limits import ENDLESS
from tests.support.samples import ROOT


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def start(line, **streams):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "uffmig", *line.split()]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, **streams)


@pytest.mark.parametrize("line", WRITERS.values(), ids=WRITERS)
def test_earlier_outputs_stay_whole(line, cli, here, monkeypatch):
    write_inputs()
    assert cli(*line.split()).status == 0
    before = contents(here)
    with files_of_at_most(40):
        full = cli(*line.split())
    assert (full.status, contents(here)) == (2, before)
    assert "File too large" in full.err
    monkeypatch.setattr(os, "fsync", raising(KeyboardInterrupt))  # the last step before a file takes its place
    stopped = cli(*line.split())
    assert (stopped.status, contents(here)) == (130, before)
    assert "Interrupted" in stopped.err


def test_a_full_disk_is_no_blocker_of_the_model(cli, here):
    write_inputs()
    for name in ("m.uff", "m.onnx"):
        with files_of_at_most(40):
            full = cli("check", f"in/{name}")
        assert (full.status, full.out) == (2, "")
        assert "TMPDIR" in full.err


@pytest.mark.parametrize("name", ["migrate", "migrate DIR", "convert to FP16", "build", "compare", "deploy", "check"])
def test_no_room_for_temporary_files(name, cli, here, monkeypatch):
    write_inputs()
    for maker in ("mkdtemp", "TemporaryFile"):
        monkeypatch.setattr(tempfile, maker, raising(OSError(errno.ENOSPC, "No space left on device")))
    full = cli(*COMMANDS[name].split())
    assert full.status == 2
    assert "No space left" in full.err and "TMPDIR" in full.err
    assert not list(here.rglob("*.part"))


def test_ctrl_c_ends_a_loop(here):
    write(Path(), ENDLESS)
    # A job that a script starts in the background inherits an ignored SIGINT.
    as_in_a_terminal = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with start("record model.onnx -o r.npz --seed 1 --range 0,1", preexec_fn=as_in_a_terminal) as process:
        assert any(line.startswith("Running") for line in process.stderr)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
        assert process.stderr.read() == "error: Interrupted. No file is left half written.\n"
    assert list(contents(".")) == [Path("model.onnx")]


def test_a_closed_pipe(here):
    write_inputs()
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed, start("inspect in/m.onnx", stdout=closed) as process:
        assert "rror" not in process.stderr.read()


def test_a_result_that_goes_to_a_full_disk(here):
    write_inputs()
    with Path("/dev/full").open("w") as full, start("inspect in/m.onnx --json", stdout=full) as process:
        assert "No space left" in process.stderr.readlines()[-1]
    assert process.returncode == 2
