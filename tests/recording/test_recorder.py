"""`UFFMIG_OLD_PYTHON` names a Python 3.6 with NumPy to run the recorder under."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import noise
from tests.support.uff_files import UffFile
from uffmig import Binding
from uffmig.recorder.uffmig_record import Binding as EngineBinding
from uffmig.recorder.uffmig_record import RefusalError, fit
from uffmig.recorder.writing import write_recorder
from uffmig.recordings import load_recording

IMAGE = Binding(name="image", dtype="float32", shape=("batch", 5, 4, 3))
FEEDS = [{"image": noise(1, 5, 4, 3)}, {"image": noise(3, 5, 4, 3)}]
PLAN = {"item": [3, 5, 4], "max_batch": 2}


@pytest.fixture
def record(tmp_path):
    script, _ = write_recorder(tmp_path / "kit", [IMAGE], ["sum", "sum_1"], FEEDS)

    def run(version, *arguments, plan=PLAN):
        (tmp_path / "m.engine").write_text(json.dumps(plan) if plan else "")
        python = os.environ.get("UFFMIG_OLD_PYTHON", sys.executable)
        command = [python, "-I", Path(__file__).with_name("old_host.py"), version, script, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def checked_batches(path):
    recording = load_recording(path)
    assert recording.inputs == (IMAGE,)
    assert [entry.name for entry in recording.outputs] == ["sum", "sum_1"]
    assert recording.latencies_ms == (0.5,) * 200
    for feed, (total, peak) in zip(recording.feeds, recording.results, strict=True):
        np.testing.assert_allclose(total, feed["image"].sum(3), atol=1e-6)
        np.testing.assert_equal(peak, feed["image"].max((1, 2, 3), keepdims=True))
    given, recorded = (
        {item.tobytes() for feed in feeds for item in feed["image"]} for feeds in (FEEDS, recording.feeds)
    )
    assert given == recorded
    return [len(feed["image"]) for feed in recording.feeds]


def test_the_script_is_python_3_6_and_stands_alone(tmp_path):
    script, _ = write_recorder(tmp_path, [IMAGE], ["sum"], FEEDS)
    tree = ast.parse(script.read_text(encoding="ascii"), feature_version=(3, 6))
    imported = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    imported |= {node.names[0].name for node in ast.walk(tree) if isinstance(node, ast.Import)}
    assert imported - (sys.stdlib_module_names - {"__future__", "dataclasses"}) == {"numpy"}
    for python in Path.home().glob(".pyenv/versions/3.6*/bin/python"):
        subprocess.run([python, "-I", "-m", "py_compile", script], check=True)


@pytest.mark.parametrize(
    ("version", "plan", "batches"),
    [
        ("5.1.5", {}, [1, 2, 1]),
        ("7.1.3", {"max_batch": 8}, [1, 3]),
        ("7.1.3", {"batch": 2}, [2, 2, 2]),
        ("8.2.1", {"batch": -1, "max_batch": 4, "profiles": 2}, [2, 3]),
    ],
)
def test_samples_are_fitted_to_the_engine(version, plan, batches, record, tmp_path):
    done = record(version, "m.engine", plan=PLAN | plan)
    assert done.returncode == 0, done.stderr
    assert checked_batches(tmp_path / "recording.npz") == batches


@pytest.mark.parametrize(("version", "precision"), [("5.1.5", "fp16"), ("7.2.1", "fp16"), ("8.6.1", "fp32")])
def test_a_uff_file_is_built_with_implicit_batch(version, precision, record, tmp_path):
    u = UffFile()
    u.node("sum", "Identity", u.input("Input", [-1, 5, 4, 3]))
    u.node("sum_1/other", "Identity", "Input")
    u.save(tmp_path / "m.uff", "sum")
    flags = f"--uff-input Input,3,5,4 --max-batch 3 --precision {precision} --save-engine saved -o r.npz"
    done = record(version, "m.uff", *flags.split())
    assert done.returncode == 0, done.stderr
    assert checked_batches(tmp_path / "r.npz") == [1, 3]
    assert load_recording(tmp_path / "r.npz").precision == precision
    built = json.loads((tmp_path / "saved").read_text())
    assert built == PLAN | {"max_batch": 3, "order": "NCHW", "flags": precision == "fp16"}


@pytest.mark.parametrize(
    ("arguments", "plan", "message"),
    [
        ("m.engine", PLAN | {"item": [3, 4, 5]}, "Input is [-1, 3, 4, 5], and the samples are [1, 5, 4, 3]"),
        ("m.engine", PLAN | {"format": "CHW4"}, "FLOAT, CHW4"),
        ("m.engine", PLAN | {"fails": True}, "could not run"),
        ("m.engine", None, "cannot load m.engine"),
        ("m.engine -o m.engine", PLAN, "cannot write m.engine"),
        ("m.engine --plugin-lib absent.so", PLAN, "absent.so"),
        ("absent.engine", PLAN, "absent.engine"),
        ("m.uff", PLAN, "--uff-input NAME,C,H,W"),
        ("m.uff --uff-input x,3,5,4", PLAN, "refuses the input x"),
    ],
)
def test_refusals_write_nothing(arguments, plan, message, record, tmp_path):
    done = record("7.2.1", *arguments.split(), plan=plan)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"kit", "m.engine"}


def test_layouts_are_never_guessed():
    def fitted(array, shape, transpose="auto", dtype="f4"):
        return fit(array, EngineBinding(0, "x", True, np.dtype(dtype), shape), transpose)

    cube, row = noise(2, 3, 3, 3), noise(2, 1, 5, 5)
    with pytest.raises(RefusalError, match="--transpose"):
        fitted(cube, (-1, 3, 3, 3))
    with pytest.raises(RefusalError, match="cannot hold"):
        fitted(row, (-1, 1, 5, 5), dtype="i4")
    np.testing.assert_equal(fitted(cube, (-1, 3, 3, 3), "to-hwc"), np.moveaxis(cube, 1, 3))
    np.testing.assert_equal(fitted(row, (-1, 5, 1, 5)), np.moveaxis(row, 3, 1))
    np.testing.assert_equal(fitted(noise(2, 7), (-1, 7, 1, 1)), noise(2, 7)[..., None, None])
