"""Users whose detector runs without an error, and finds the wrong things."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.detectors.files import published_ssd, published_ssd_results
from tests.detectors.test_matching import CAT, DOG, outputs
from tests.support.models import noise
from uffmig.comparison.detections import Detector
from uffmig.comparison.verifier import Verifier
from uffmig.core.progress import quiet
from uffmig.runtimes.samples import Samples


def test_an_ssd_that_finds_nothing_never_passes(says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/675

    A retrained SSD with the attributes of the COCO sample detects nothing, and reports no error.
    """
    published_ssd(tmp_path / "coco.uff", numClasses=91)
    assert "numClasses=3 fits, and not 91" in says("convert coco.uff -o coco.onnx", status=2)

    published_ssd(tmp_path / "blind.uff", confidenceThreshold=1.0)
    says("convert blind.uff -o blind.onnx")
    assert "holds no detections, so agreeing proves nothing" in says("compare blind.uff blind.onnx", status=1)

    images = noise(2, 3, 10, 10)
    rows, counts = published_ssd_results(images)
    np.savez("original.npz", Input=images, NMS=rows, NMS_1=counts)
    assert f"0 detections agree, {counts.sum()} missed" in says("compare original.npz blind.onnx", status=1)


def test_a_threshold_that_hides_all_of_tensorflows_detections_is_named():
    """https://github.com/NVIDIA/TensorRT/issues/675

    TensorFlow does find objects, and the plugin's threshold lets none of them through.
    """
    floors = np.full((1, 4), 0.95)
    original = SimpleNamespace(name="TensorFlow", run=lambda feeds: [[*outputs(CAT, DOG), floors]] * len(feeds))
    converted = SimpleNamespace(name="ONNX Runtime", run=lambda feeds: [outputs()] * len(feeds))
    verifier = Verifier([], ["NMS", "NMS_1"], set(), 2e-4, quiet, Detector(False, 0.95, 0.6))
    *_, compared = verifier.start([Samples([{}, {}], "two inputs")], converted, original)
    assert compared.status == "not run"
    assert "each of the 4" in compared.detail and "threshold of 0.95" in compared.detail


def test_an_old_hosts_detections_are_matched_by_class_and_overlap(says, tmp_path):
    """https://github.com/dusty-nv/jetson-inference/issues/1349

    One .uff file detects differently after a JetPack upgrade. NumPy stands in for the old host.
    """
    published_ssd(tmp_path / "ssd.uff")
    assert "python3 uffmig_record.py" in says("record ssd.uff --script kit")
    assert Path("kit/uffmig_record.py").exists()
    with np.load("kit/uffmig_inputs.npz") as kit:
        images = np.concatenate([kit[name] for name in kit.files if name.startswith("run")])
    rows, counts = published_ssd_results(images)
    assert counts.min() > 2
    rows[:, :, [0, 1]] = rows[:, :, [1, 0]]
    np.savez("old.npz", Input=images, NMS=rows, NMS_1=counts)
    assert f"{counts.sum()} detections agree, 0 missed, 0 extra, 0 shifted" in says("compare old.npz ssd.uff")

    rows[0, 0, 0, 1] = 3 - rows[0, 0, 0, 1]  # the other class
    rows[1, 0, 0, 2:] += 0.005  # score and corners
    np.savez("old.npz", Input=images, NMS=rows, NMS_1=counts)
    assert "1 missed, 1 extra, 1 shifted" in says("compare old.npz ssd.uff", status=1)
