"""The sample application finds the same on TensorRT 8 as it is, and on today's TensorRT with the patch."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.detectors.files import published_ssd_results
from tests.porting.harness import port
from tests.support.gpu import OLD, needs_new_tensorrt, needs_uff_parser
from tests.support.samples import ROOT


def assert_detects(python, script, *arguments, **environment):
    printed = subprocess.check_output([python, script, *arguments], text=True, env=os.environ | environment)
    lines = [line.split() for line in printed.splitlines() if line.startswith("image ")]
    found = [[float(word) for word in words if not word.isalpha()] for words in lines]
    rows, _ = published_ssd_results(np.random.RandomState(2019).uniform(-1, 1, (4, 3, 10, 10)).astype(np.float32))
    np.testing.assert_allclose(found, rows.reshape(-1, 7), atol=2e-5)


@needs_uff_parser
def test_before():
    assert_detects([*OLD["tensorrt"], sys.executable][0], ROOT / "samples/ssd/old_detect.py")


@needs_new_tensorrt
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["pycuda", "libcst"])), reason="needs pycuda and LibCST")
def test_after(tmp_path, cli):
    shutil.copytree(ROOT / "samples/ssd", tmp_path, dirs_exist_ok=True)
    porting = port(tmp_path, {}, None if importlib.util.find_spec("tensorrt") else "rtx")
    assert cli(*shlex.split(porting.commands[0].command)[1:]).status == 0
    assert_detects(sys.executable, tmp_path / "old_detect.py", "--batch", "2", NVIDIA_TF32_OVERRIDE="0")
