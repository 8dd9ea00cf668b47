"""The rewrites on a real GPU, against the original in ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

import uffmig
from tests.repair.form_cases import MENDED
from tests.repair.models import feed_for, write
from tests.repair.test_nms import detector, scene
from tests.support.gpu import needs_new_tensorrt
from uffmig.runtimes.engine import EngineRuntime

pytestmark = needs_new_tensorrt


def on_the_gpu(path, target, feeds):
    repair = uffmig.fix(path, path.with_name("fixed.onnx"), target=target)
    engine = uffmig.build(repair.path, path.with_name("fixed.engine"), max_batch=2)
    return EngineRuntime(engine.path, [entry.name for entry in repair.outputs]).run(feeds)


@pytest.mark.parametrize("case", MENDED.values(), ids=MENDED)
def test_a_rewrite_keeps_the_numbers(case, tmp_path):
    path = write(tmp_path, case.graph, case.opset)
    feed = feed_for(path)
    expected = [case.expected(*feed.values())] if case.expected else onnxruntime.InferenceSession(path).run(None, feed)
    for got, wanted in zip(on_the_gpu(path, case.target, [feed])[0], expected, strict=True):
        allowed = 2e-5 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), rtol=0, atol=allowed)


def test_suppression_picks_the_same_rows(tmp_path):
    path, feeds = detector(tmp_path), [scene(0), scene(1), scene(2, top=0.5)]
    for feed, (rows, (count,)) in zip(feeds, on_the_gpu(path, "rtx", feeds), strict=True):
        np.testing.assert_array_equal(rows[:count], onnxruntime.InferenceSession(path).run(None, feed)[0])
