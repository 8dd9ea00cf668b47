"""Each form of suppression in a real engine, against NumPy and, on TensorRT 8, against the plugin that it replaces."""

import numpy as np
import pytest

from tests.detectors import definitions
from tests.detectors.files import NMS, published_ssd, published_ssd_results
from tests.detectors.test_nms import PRIORS, corner_boxes, one_plugin
from tests.support.gpu import build_as_onnx, installed_target, needs_gpu, needs_uff_parser, run_old_engine
from tests.support.models import assert_same, noise
from uffmig.runtimes.engine import EngineRuntime

pytestmark = needs_gpu
BATCH = 4
IMAGES = {"Input": noise(BATCH, 3, 10, 10)}
each_form = pytest.mark.parametrize("form", ["exact", "unrolled", "plugin"])


def run_new_engine(path, form, feed, names):
    engine = build_as_onnx(path, path.parent, BATCH, nms=form, target=installed_target() or "rtx")
    return EngineRuntime(engine.path, names).run([feed])[0]


@needs_uff_parser
def test_the_old_ssd_follows_the_definition(tmp_path):
    old = run_old_engine(published_ssd(tmp_path / "m.uff", is_tidy=True), {"Input": ((3, 10, 10), "NCHW")}, IMAGES)
    assert_same([old["NMS"], old["NMS_1"].view(np.int32)], published_ssd_results(IMAGES["Input"]))


@each_form
def test_an_ssd_follows_the_definition(tmp_path, form):
    got = run_new_engine(published_ssd(tmp_path / "m.uff", is_tidy=True), form, IMAGES, ["NMS", "NMS_1"])
    assert_same(got, published_ssd_results(IMAGES["Input"]))


@each_form
def test_batched_nms_follows_the_definition(tmp_path, form):
    attrs, rng = NMS | {"scoreThreshold": 0.7, "iouThreshold": 0.1}, np.random.default_rng(3)
    feed = {"boxes": corner_boxes(rng, BATCH, PRIORS, 1), "scores": rng.random((BATCH, PRIORS, 3, 1), np.float32)}
    pairs = zip(feed["boxes"], feed["scores"][..., 0], strict=True)
    rows = np.array([definitions.selected(*pair, attrs, 0.7, 0.1) for pair in pairs])
    expected = [(rows[..., 0] >= 0).sum(1, dtype=np.int32), rows[..., 2:].clip(0, 1), rows[..., 1], rows[..., 0]]
    path = one_plugin(tmp_path / "m.uff", "BatchedNMS_TRT", feed, attrs)
    assert_same(run_new_engine(path, form, feed, ["NMS", "NMS_1", "NMS_2", "NMS_3"]), expected)
