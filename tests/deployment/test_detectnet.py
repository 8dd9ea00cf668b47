import shlex

import numpy as np
import pytest

import uffmig
from tests.detectors import files
from tests.detectors.exports import SIZE, export
from tests.support.frozen import tf
from tests.support.models import run_onnx
from tests.support.samples import CLASSIFIER
from uffmig.api.steps.detectnet import Feeding, Variant


def assert_holds(variant, planes, rows, shift=0):
    """Each row of class, score and box is found by reading the outputs as detectNet does."""
    scores, boxes = run_onnx(variant, {"input_0": planes})
    assert len(rows) > 5
    assert not scores[..., 0].any()
    for number, score, *box in rows:
        is_there = (abs(scores[0, :, int(number) + shift] - score) < 1e-4) & (abs(boxes[0] - box).max(1) < 1e-4)
        assert is_there.any()


@pytest.mark.parametrize(("background", "shift"), [(0, 0), (-1, 1), (2, 1)])
def test_the_variant_finds_in_rgb_what_the_uff_found_in_bgr(tmp_path, monkeypatch, background, shift):
    monkeypatch.setitem(files.NMS, "backgroundLabelId", background)
    report = uffmig.migrate(files.published_ssd(tmp_path / "ssd.uff"), tmp_path / "out", application="jetson-inference")
    assert report.checks[-1].status == "passed"
    assert ("BACKGROUND" in report.conversion.notes[-1].message) == bool(shift)

    variant = tmp_path / "out/ssd.detectnet.onnx"
    rgb = np.random.default_rng(0).uniform(-1, 1, (1, 3, 10, 10)).astype(np.float32)
    rows, count = files.published_ssd_results(rgb[:, ::-1])
    assert_holds(variant, rgb, rows[0, 0, : count.item(), 1:], shift)

    engine = uffmig.build(variant, tmp_path / "variant.engine")
    assert [(entry.name, entry.shape) for entry in (*engine.inputs, *engine.outputs)] == [
        *(("input_0", (1, 3, 10, 10)), ("scores", (1, 153, 3 + shift)), ("boxes", (1, 153, 4)))
    ]
    words = shlex.split(report.commands[-1])
    assert {"detectnet", f"--model={variant}", "--output-cvg=scores", "--output-bbox=boxes"} <= set(words)


@pytest.mark.parametrize("is_old", [True, False])
def test_an_export_finds_what_tensorflow_finds_in_the_same_pixels(tmp_path, is_old):
    frozen = export(tmp_path / "ssd.pb", is_old=is_old)
    variant = Variant.prepare(frozen.path, tmp_path, {}, print)
    variant.write()
    pixels = np.random.default_rng(0).integers(0, 256, (1, 30, 40, 3), np.uint8)
    with tf.Graph().as_default(), tf.Session() as session:
        resized = session.run(tf.image.resize_bilinear(pixels, SIZE))
    (boxes,), (scores,), (classes,), (count,) = frozen.run({"pixels": pixels})
    rows = np.column_stack([classes, scores, boxes[:, [1, 0, 3, 2]]])[: int(count)]
    assert_holds(variant.path, np.float32(resized / 127.5 - 1).transpose(0, 3, 1, 2).copy(), rows)


def test_a_variant_that_differs_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(Feeding, "__call__", lambda self, planes: planes)
    report = uffmig.migrate(files.published_ssd(tmp_path / "ssd.uff"), tmp_path / "out", application="jetson-inference")
    assert (report.checks[-1].status, report.verdict) == ("failed", "failed")


def test_without_the_variant_a_note_warns(tmp_path):
    report = uffmig.migrate(files.published_ssd(tmp_path / "ssd.uff"), tmp_path / "out")
    assert "--for jetson-inference" in report.conversion.notes[-1].message


@pytest.mark.parametrize(("name", "message"), [("jetson-inference", "takes an SSD"), ("triton", "not triton")])
def test_other_models_and_applications_are_refused(cli, tmp_path, name, message):
    outcome = cli("migrate", CLASSIFIER, "--for", name, "-o", tmp_path / "out")
    assert (outcome.status, message in outcome.err, (tmp_path / "out").exists()) == (2, True, False)
