"""The worker's life, with the installed TensorRT. Small C libraries stand for plugins that abort or hang."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.comparison.models import simple
from tests.support.samples import ROOT
from uffmig.runtimes.trt.driver.messages import receive, send
from uffmig.runtimes.trt.installs import own_tensorrt

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture
def model(tmp_path):
    return simple(tmp_path / "m.onnx", ("Sin", "x", "y"))


def library(path, on_loading=""):
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "unistd"))
    source = f"{headers}__attribute__((constructor)) void f(void) {{ {on_loading} }}"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source.encode(), check=True)
    return path


def worker_of(*plugin_libs):
    with own_tensorrt(plugin_libs).worker() as worker:
        return worker


def soon(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_messages_keep_arrays_and_bytes():
    arrays = [np.float16([[1, 2, 3], [4, 5, 6]]).T, np.array(7), np.zeros((0, 3), "i4"), np.array([True, False])]
    message = {"é\udcff": arrays, "bytes": [bytearray(), bytearray(b"\0\xff")], "plain": [1.5, None]}
    ours, theirs = socket.socketpair()
    with ours, theirs:
        send(ours, message)
        got = receive(theirs)
    np.testing.assert_equal(got, message)
    assert [(each.dtype, each.shape) for each in got["é\udcff"]] == [(each.dtype, each.shape) for each in arrays]


def test_a_worker_is_kept_until_it_dies(model, tmp_path, monkeypatch):
    first = worker_of()
    monkeypatch.chdir(tmp_path)  # which the worker does not follow
    uffmig.build(model.name, "a.engine")
    assert worker_of() is first
    first.close()
    assert uffmig.build(model, tmp_path / "b.engine").path.stat().st_size > 1000


@needs_cc
def test_other_or_rebuilt_libraries_get_another_worker(tmp_path):
    plain, path = worker_of(), library(tmp_path / "lib.so")
    loaded = worker_of(path)
    assert loaded is worker_of(path) and not plain.is_alive
    os.utime(path, (0, 0))
    assert worker_of(path) is not loaded


@needs_cc
def test_an_abort_is_an_error_with_its_last_words(model, cli, tmp_path):
    path = library(tmp_path / "lib.so", 'fputs("no such field\\n", stderr); abort();')
    outcome = cli("build", model, "--plugin-lib", path, "-o", tmp_path / "m.engine")
    assert outcome.status == 2
    assert all(words in " ".join(outcome.err.split()) for words in ("lib.so", "SIGABRT", "no such field"))
    assert cli("build", model, "-o", tmp_path / "m.engine").status == 0


@needs_cc
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_in_a_native_call_ends_with_its_parent(ending, model, tmp_path):
    mark = tmp_path / "pid"
    hang = f'FILE* file = fopen("{mark}", "w"); fprintf(file, "%d", getpid()); fclose(file); sleep(100);'
    line = ["build", model, "--plugin-lib", library(tmp_path / "lib.so", hang), "-o", tmp_path / "m.engine"]
    with subprocess.Popen([sys.executable, "-m", "uffmig", *line], cwd=ROOT) as parent:
        assert soon(lambda: mark.exists() and mark.read_text())
        parent.send_signal(ending)
    assert soon(lambda: not is_running(mark.read_text()))


def test_a_forked_process_starts_its_own_worker(model, tmp_path):
    script = f"""
import os, uffmig
from uffmig.runtimes.trt.installs import own_tensorrt
def worker():
    uffmig.build({str(model)!r}, {str(tmp_path / "m.engine")!r})
    with own_tensorrt().worker() as found:
        return found
first = worker()
if not os.fork():
    raise SystemExit(worker() is first)
assert os.wait()[1] == 0 and worker() is first
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


@pytest.fixture
def other_python(tmp_path):
    """Ours behind a script that talks, and does not replace itself."""
    path = tmp_path / "old python"
    path.write_text(f'#!/bin/sh\necho Activating\n{shlex.quote(sys.executable)} "$@"\nexit $?\n')
    path.chmod(0o755)
    return path


def test_another_python_sees_none_of_our_modules(model, other_python, tmp_path, monkeypatch):
    for name in ("numpy", "json"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('shadowed')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    engine = uffmig.build(model, tmp_path / "m.engine", tensorrt=other_python, max_batch=2)
    assert (engine.inputs[0].shape, engine.max_batch) == (("batch", 3, 6, 4), 2)
    assert uffmig.check(model, tensorrt=other_python).checks[0].status == "passed"


def test_each_model_of_a_folder_gets_the_named_python(model, other_python, tmp_path):
    other_python.write_text(other_python.read_text().replace("Activating", f"started >> {tmp_path}/log"))
    (tmp_path / "models").mkdir()
    model.rename(tmp_path / "models/m.onnx")
    summary = uffmig.migrate_folder(tmp_path / "models", tmp_path / "out", tensorrt=other_python)
    assert summary.exit_status == 0 and (tmp_path / "log").read_text().split() == ["started"] * 2


@pytest.mark.parametrize("command", ["build", "migrate", "fix", "record", "check", "compare"])
def test_a_python_that_is_missing_is_refused_first(command, model, cli, tmp_path):
    rest = {"check": [], "compare": [model]}.get(command, ["-o", tmp_path / "out"])
    outcome = cli(command, model, *rest, "--tensorrt", tmp_path / "absent")
    assert outcome.status == 2 and "is no program" in " ".join(outcome.err.split())
    assert not (tmp_path / "out").exists()


def test_a_python_that_lacks_a_package_is_told(model, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    python, (site,) = tmp_path / "bare/bin/python", (tmp_path / "bare").glob("lib/*/site-packages")

    def lend(*patterns):
        for pattern in patterns:
            for path in Path(np.__file__).parents[1].glob(pattern):
                (site / path.name).symlink_to(path)

    for lack, patterns in (("No module named 'numpy'", ["numpy*"]), ("no module tensorrt", ["tensorrt*", "nvidia*"])):
        with pytest.raises(uffmig.MissingComponentError, match=f"bare/bin/python: .*{lack}"):
            uffmig.build(model, tmp_path / "m.engine", tensorrt=python)
        lend(*patterns)
    assert uffmig.build(model, tmp_path / "m.engine", tensorrt=python).path.exists()
    with pytest.raises(uffmig.MissingComponentError, match="bare/bin/python has neither pycuda nor cuda-bindings"):
        uffmig.compare([model, model], tensorrt=python)
