"""Engines in each precision on a real GPU, against TensorFlow's recorded outputs and plain NumPy."""

import numpy as np
import pytest

import uffmig
from tests.detectors.files import NMS, published_ssd, published_ssd_results
from tests.precision.harness import error_of, measured_ranges, needing_fp32, write_cache
from tests.support.gpu import build_as_onnx, installed_target, needs_gpu
from tests.support.models import noise, run_onnx
from tests.support.samples import CLASSIFIER, recording
from uffmig.comparison.detections import Detector
from uffmig.runtimes.engine import EngineRuntime

pytestmark = needs_gpu


@pytest.mark.parametrize(
    ("precision", "least", "most"), [("fp32", 0, 2e-5), ("fp16", 2e-5, 1e-2), ("int8", 1e-4, 8e-2)]
)
def test_a_classifier_rounds_as_its_precision_says(precision, least, most, tmp_path):
    feed, (expected,) = recording(CLASSIFIER)
    ranges = measured_ranges(uffmig.convert(CLASSIFIER, tmp_path / "m.onnx").path, feed)
    cache = write_cache(tmp_path / "cache", ranges) if precision == "int8" else None
    engine = build_as_onnx(CLASSIFIER, tmp_path, 3, precision=precision, calibration=cache, target=installed_target())
    assert least <= error_of(EngineRuntime(engine.path, ["output"]).run([feed])[0][0], expected) < most


def test_a_detector_in_fp16(tmp_path):
    engine = build_as_onnx(published_ssd(tmp_path / "m.uff"), tmp_path, 2, precision="fp16", target=installed_target())
    images = noise(2, 3, 10, 10)
    got = EngineRuntime(engine.path, ["NMS", "NMS_1"]).run([{"Input": images}])
    detector = Detector(False, NMS["confidenceThreshold"], NMS["nmsThreshold"])
    tally = detector.tally(got, [published_ssd_results(images)], 1e-2)
    assert tally.passes and tally.matched > 20


def test_layers_that_are_kept_in_fp32_stay_so(tmp_path):
    source, feed = needing_fp32(tmp_path / "m.onnx"), {"x": noise(8, 64, 40, 24)}
    engine = build_as_onnx(source, tmp_path, 8, precision="fp16", target=installed_target())
    (got,), (expected,) = EngineRuntime(engine.path, ["y"]).run([feed])[0], run_onnx(source, feed)
    assert 0 < np.abs(got - expected).max() < 1e-2 * np.abs(expected - 3000).max()
