"""The reports about speed. Latencies must be measured and shown; no test here says which is lower."""

import re

import numpy as np

from tests.detectors.files import published_ssd
from tests.repair.test_nms import detector, scene
from tests.support.gpu import needs_new_tensorrt
from tests.user_reports.models import small_cnn
from uffmig.api.compare import compare

pytestmark = needs_new_tensorrt


def test_the_forms_of_nms_are_timed(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/4248

    NMS takes most of a detector's time. TensorRT-RTX cannot build the native one, so that runs on the CPU.
    """
    detector(tmp_path, batch=1)
    np.savez("scene.npz", **scene(3, batch=1))
    says("fix model.onnx --target rtx -o fixed.onnx")
    printed = says("compare model.onnx fixed.onnx --inputs scene.npz --runtime onnxruntime,tensorrt --speed")
    assert "median" in printed

    published_ssd(tmp_path / "ssd.uff")
    for form in ("exact", "none"):
        says(f"convert ssd.uff --nms {form} -o {form}.onnx")
    speeds = compare(["exact.onnx", "none.onnx"], runtime="tensorrt", speed=True).speeds
    assert [speed.label for speed in speeds] == ["exact.onnx", "none.onnx"]


def test_latencies_stand_side_by_side(says, tmp_path):
    """https://github.com/onnx/tensorflow-onnx/issues/805

    A CNN is slower through ONNX than it was through UFF.
    """
    small_cnn(tmp_path / "model.uff")
    says("convert model.uff -o model.onnx")
    _, table = says("compare model.uff model.onnx --runtime tensorrt --speed").split("median", 1)
    assert re.search(r"model\.uff \D*\d.* model\.onnx \D*\d", table)
