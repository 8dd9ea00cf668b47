import runpy
import subprocess
import sys

import numpy as np
import pytest

import uffmig
from tests.detectors.files import published_ssd_results
from tests.porting.harness import compile_cpp, needs_headers
from tests.support.gpu import needs_new_tensorrt
from tests.support.models import assert_same, noise
from tests.support.samples import ROOT
from tests.support.uff_files import UffFile

SSD = ROOT / "samples/ssd/ssd.uff"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return uffmig.migrate(SSD, tmp_path_factory.mktemp("out"), max_batch=3, loader=True).conversion.path.parent


def test_the_loaders_state_the_real_bindings(out, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # so that the program's own setting is undone
    program = runpy.run_path(str(out / "ssd_loader.py"))
    assert program["INPUTS"] == {"Input": ("float32", (-1, 3, 10, 10))}
    assert program["OUTPUTS"] == {"NMS": ("float32", (-1, 1, 25, 7)), "NMS_1": ("int32", (-1, 1, 1, 1))}
    assert program["MAX_BATCH"] == 3 and program["ENGINE"].samefile(out / "ssd.engine")
    assert '{"NMS_1", nvinfer1::DataType::kINT32, 4, {-1, 1, 1, 1}},' in (out / "ssd_loader.cpp").read_text()


@needs_headers
def test_the_cpp_loader_compiles_whatever_the_names(out, tmp_path):
    file = UffFile()
    model = file.save(tmp_path / "m.uff", file.node('a"b\\é', "Activation", file.input("x??/", [-1, 5]), func="relu"))
    uffmig.migrate(model, tmp_path, target="10.3", loader=True)
    compile((tmp_path / "m_loader.py").read_text(), "m_loader.py", "exec")
    compile_cpp(out / "ssd_loader.cpp", tmp_path / "m_loader.cpp")


@needs_new_tensorrt
def test_the_python_loader_gives_the_detections(out, tmp_path):
    images = noise(2, 3, 10, 10)
    np.savez(tmp_path / "in.npz", Input=images)
    subprocess.run([sys.executable, out / "ssd_loader.py", tmp_path / "in.npz", tmp_path / "out.npz"], check=True)
    assert_same(list(np.load(tmp_path / "out.npz").values()), published_ssd_results(images))


def test_a_target_without_the_tensor_api_is_refused(cli, tmp_path):
    outcome = cli("migrate", SSD, "-o", tmp_path / "out", "--loader", "--target", "8.2")
    assert outcome.status == 2 and "8.5 and later" in outcome.err and not (tmp_path / "out").exists()
