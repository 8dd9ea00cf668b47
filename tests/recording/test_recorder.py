"""The recorder's own logic. It meets TensorRT in the GPU tests."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.models import noise
from uffmig import Binding
from uffmig.runtimes.recorder.kit import write_recorder
from uffmig.runtimes.recorder.uffmig_record import RefusalError, fit, runs_for
from uffmig.runtimes.trt.installs import own_tensorrt

IMAGE = Binding(name="image", dtype="float32", shape=("batch", 5, 4, 3))


@pytest.fixture
def script(tmp_path):
    return write_recorder(tmp_path / "kit", [IMAGE], ["sum"], [{"image": noise(3, 5, 4, 3)}])[0]


def test_the_kit_is_python_3_6_and_stands_alone(script):
    programs, imported = list(script.parent.rglob("*.py")), set()
    for path in programs:
        for node in ast.walk(ast.parse(path.read_text(encoding="ascii"), feature_version=(3, 6))):
            if isinstance(node, ast.Import):
                imported.add(node.names[0].name)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    packages = {name.split(".")[0] for name in imported}
    assert packages - (sys.stdlib_module_names - {"__future__", "dataclasses"}) == {"numpy", "uffmig_driver"}
    for python in Path.home().glob(".pyenv/versions/3.6*/bin/python"):
        subprocess.run([python, "-I", "-m", "py_compile", *programs], check=True)


@pytest.mark.parametrize("arguments", ["m.engine", "m.engine -o m.engine", "m.engine --uff-input x,3,5,4"])
def test_refusals_write_nothing(arguments, script, tmp_path):
    (tmp_path / "m.engine").write_text("no engine")
    done = subprocess.run([sys.executable, script, *arguments.split()], cwd=tmp_path, capture_output=True, text=True)
    lacks_a_gpu = arguments == "m.engine" and own_tensorrt().gpu is None
    assert done.returncode == (3 if lacks_a_gpu else 2) and "rror: " in done.stderr and "Traceback" not in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"kit", "m.engine"}


@pytest.mark.parametrize(
    ("leading", "batches", "items"),
    [
        ("batch", [1, 2], [[0, 1], [2]]),
        ("batch", [1, 8], [[0, 1, 2]]),
        ("batch", [4, 8], [[0, 1, 2, 0]]),
        (2, None, [[0, 1], [2, 0]]),
    ],
)
def test_a_batch_is_cut_or_filled_to_fit_the_engine(leading, batches, items):
    engine = {"inputs": [{"shape": [leading, 1]}], "batches": batches}
    assert [run["x"][:, 0].tolist() for run in runs_for(engine, {"x": np.arange(3)[:, None]})] == items


def test_layouts_are_never_guessed():
    def fitted(array, item, transpose="auto", dtype="float32"):
        return fit(array, {"name": "x", "dtype": dtype, "shape": ["batch", *item]}, transpose)

    cube, row = noise(2, 3, 3, 3), noise(2, 1, 5, 5)
    with pytest.raises(RefusalError, match="--transpose"):
        fitted(cube, (3, 3, 3))
    with pytest.raises(RefusalError, match="cannot hold"):
        fitted(row, (1, 5, 5), dtype="int32")
    with pytest.raises(RefusalError, match=r"the samples are \[2, 5, 4, 3\]"):
        fitted(noise(2, 5, 4, 3), (3, 4, 5))
    np.testing.assert_equal(fitted(cube, (3, 3, 3), "to-hwc"), np.moveaxis(cube, 1, 3))
    np.testing.assert_equal(fitted(row, (5, 1, 5)), np.moveaxis(row, 3, 1))
    np.testing.assert_equal(fitted(noise(2, 5, 4, 3), (3, "?", 4)), np.moveaxis(noise(2, 5, 4, 3), 3, 1))
    np.testing.assert_equal(fitted(noise(2, 7), (7, 1, 1)), noise(2, 7)[..., None, None])
