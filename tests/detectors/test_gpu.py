"""Each form of suppression in a real engine, against NumPy and, on TensorRT 8, against the plugin that it replaces."""

import numpy as np
import pytest

import uffmig
from tests.detectors import definitions
from tests.detectors.files import NMS, published_ssd, published_ssd_results
from tests.detectors.test_nms import PRIORS, beyond_float16, corner_boxes, one_plugin
from tests.support.fp16_flag import build_with_fp16_flag
from tests.support.gpu import (
    build_as_onnx,
    installed_target,
    needs_gpu,
    needs_plugins,
    needs_uff_parser,
    run_old_engine,
)
from tests.support.models import assert_same, noise
from uffmig.runtimes.engine import EngineRuntime

pytestmark = needs_gpu
BATCH = 4
IMAGES = {"Input": noise(BATCH, 3, 10, 10)}
BATCHED_OUTPUTS = ["NMS", "NMS_1", "NMS_2", "NMS_3"]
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


def batched_results(feed, attrs):
    thresholds = attrs["scoreThreshold"], attrs["iouThreshold"]
    pairs = zip(feed["boxes"], feed["scores"][..., 0], strict=True)
    rows = np.array([definitions.selected(*pair, attrs, *thresholds) for pair in pairs])
    boxes = rows[..., 2:].clip(0, 1) if attrs.get("clipBoxes", 1) else rows[..., 2:]
    return [(rows[..., 0] >= 0).sum(1, dtype=np.int32), boxes, rows[..., 1], rows[..., 0]]


def batched_case():
    rng = np.random.default_rng(3)
    feed = {"boxes": corner_boxes(rng, BATCH, PRIORS, 1), "scores": rng.random((BATCH, PRIORS, 3, 1), np.float32)}
    return feed, NMS | {"scoreThreshold": 0.7, "iouThreshold": 0.1}


@needs_uff_parser
def test_the_old_batched_nms_follows_the_definition(tmp_path):
    feed, attrs = batched_case()
    calls = {name: (array.shape[1:], "NCHW") for name, array in feed.items()}
    old = run_old_engine(one_plugin(tmp_path / "m.uff", "BatchedNMS_TRT", feed, attrs), calls, feed)
    assert_same([old[name] for name in BATCHED_OUTPUTS], batched_results(feed, attrs))


@each_form
@pytest.mark.parametrize("op", ["BatchedNMS_TRT", "BatchedNMSDynamic_TRT"])
def test_batched_nms_follows_the_definition(tmp_path, op, form):
    feed, attrs = batched_case()
    count, *others = run_new_engine(one_plugin(tmp_path / "m.uff", op, feed, attrs), form, feed, BATCHED_OUTPUTS)
    assert_same([count.ravel(), *others], batched_results(feed, attrs))


@needs_plugins
@pytest.mark.parametrize("form", ["exact", "unrolled"])
def test_suppression_survives_the_fp16_flag(tmp_path, form):
    feed, attrs = beyond_float16()
    path = one_plugin(tmp_path / "m.uff", "BatchedNMS_TRT", feed, attrs)
    model = uffmig.convert(path, tmp_path / "m.onnx", nms=form, target=installed_target()).path
    got = EngineRuntime(build_with_fp16_flag(model, BATCH), BATCHED_OUTPUTS).run([feed])[0]
    for mine, theirs in zip(got, batched_results(feed, attrs), strict=True):
        np.testing.assert_array_equal(mine, theirs)
