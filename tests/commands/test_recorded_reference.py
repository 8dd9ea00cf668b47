"""`migrate --reference`, on a machine without TensorFlow."""

import dataclasses
import importlib.util

import numpy as np
import pytest

import uffmig
from tests.detectors.files import published_ssd, published_ssd_results
from tests.support.models import noise
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP, recording
from uffmig.comparison.candidate import bindings_for
from uffmig.comparison.checks import verdict_of
from uffmig.formats.recordings import Recording, save_recording

FEED, (OUTPUT,) = recording(CLASSIFIER)
IMAGES = FEED["image"]


@pytest.fixture(autouse=True)
def no_tensorflow(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "tensorflow" else find(name))


def first_comparison(report):
    return next(check for check in report.checks if check.name.startswith("ONNX Runtime matches"))


def test_the_split_sample_is_compared_with_its_recorded_outputs(cli, tmp_path):
    line = ["migrate", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path]
    assert "--reference" in cli(*line).out
    assert cli(*line, "--reference", SPLIT.with_name("tensorflow.npz")).status == 0
    report = uffmig.load_report(tmp_path / "report.json")
    passed = {check.name for check in report.checks if check.status == "passed"}
    assert {
        f"{what} matches the outputs recorded in tensorflow.npz" for what in ("ONNX Runtime", "Fixed UFF")
    } <= passed
    assert "at batch 1 and 2" in first_comparison(report).detail
    assert "TensorFlow" not in report.summary


@pytest.mark.parametrize(("error", "precision", "status"), [(0, "fp32", 0), (1e-3, "fp32", 1), (1e-3, "fp16", 0)])
def test_an_old_hosts_recording_is_fitted_named_and_sets_the_tolerance(error, precision, status, cli, tmp_path):
    feed, output = {"image:0": IMAGES.transpose(0, 3, 1, 2)}, np.float32(OUTPUT[..., None, None] * (1 + error))
    old = Recording(bindings_for(feed), bindings_for({"output": output}), [feed], [[output]], "A Nano", precision, ())
    save_recording(old, tmp_path / "r.npz")
    assert cli("migrate", CLASSIFIER, "--reference", tmp_path / "r.npz", "-o", tmp_path).status == status
    check = first_comparison(uffmig.load_report(tmp_path / "report.json"))
    assert (check.name, check.status) == (
        "ONNX Runtime matches A Nano as recorded in r.npz",
        "failed" if status else "passed",
    )


def test_a_fixed_batch_gets_its_items_in_groups(tmp_path):
    options = {"reference": CLASSIFIER.with_name("tensorflow.npz"), "shapes": {"image": [1, 24, 16, 3]}}
    assert first_comparison(uffmig.migrate(CLASSIFIER, tmp_path, **options)).status == "passed"


def test_an_old_engines_detections_are_a_reference(tmp_path):
    images = noise(3, 3, 10, 10)
    rows, counts = published_ssd_results(images)
    np.savez(tmp_path / "r.npz", NMS_1=counts.view(np.float32), NMS=rows, Input=images)
    check = first_comparison(uffmig.migrate(published_ssd(tmp_path / "m.uff"), tmp_path, reference=tmp_path / "r.npz"))
    assert check.status == "passed" and "0 missed" in check.detail


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"image": IMAGES}, "must hold inputs and outputs"),
        ({"image": IMAGES[:1], "output": OUTPUT[:1]}, "must hold 2"),
        ({"image": IMAGES[:, 1:], "output": OUTPUT}, "do not fit the model"),
        ({"image": IMAGES, "a": OUTPUT[:, 1:], "b": OUTPUT[:, 2:]}, "has no output for output"),
    ],
)
def test_a_reference_that_will_not_do_is_refused_before_anything_is_written(arrays, message, tmp_path):
    np.savez(tmp_path / "r.npz", **arrays)
    with pytest.raises(uffmig.InputError, match=message):
        uffmig.migrate(CLASSIFIER, tmp_path / "out", reference=tmp_path / "r.npz")
    assert not (tmp_path / "out").exists()


def test_other_mistakes_are_named(tmp_path):
    for options, message in (
        ({"reference": tmp_path / "absent.npz"}, "Cannot read"),
        ({"reference": CLASSIFIER}, "neither a recording"),
        ({"reference": CLASSIFIER, "inputs": CLASSIFIER}, "dictates the inputs"),
    ):
        with pytest.raises(uffmig.InputError, match=message):
            uffmig.migrate(CLASSIFIER, tmp_path / "out", **options)


def test_without_a_real_parser_only_the_onnx_engine_is_called_verified():
    names = ["ONNX Runtime matches X", "Engine matches X", "Fixed UFF matches X", "Fixed UFF's engine matches X"]
    checks = [uffmig.Check(name=name, status="passed", detail="") for name in names]
    assert verdict_of(checks, "X")[0] == "verified"
    verdict, summary = verdict_of([*checks[:3], dataclasses.replace(checks[3], status="not run")], "X")
    assert verdict == "partly verified" and "ONNX model and its engine are verified" in summary
    assert "are verified" not in verdict_of([dataclasses.replace(checks[1], status="not run"), checks[0]], "X")[1]


def test_a_recording_serves_as_inputs_alone(tmp_path):
    feed, wrong = {"image:0": IMAGES.transpose(0, 3, 1, 2)}, np.zeros_like(OUTPUT)
    old = Recording(bindings_for(feed), bindings_for({"output": wrong}), [feed], [[wrong]], "A Nano", "fp32", ())
    save_recording(old, tmp_path / "r.npz")
    onnx_path = uffmig.convert(CLASSIFIER, tmp_path / "m.onnx").path
    report = uffmig.migrate(onnx_path, tmp_path / "out", inputs=tmp_path / "r.npz")
    assert report.checks[1].detail == "on the inputs in r.npz"
    assert first_comparison(report).status == "passed" and "at batch 1 and 2" in first_comparison(report).detail
    assert uffmig.fix(onnx_path, tmp_path / "fixed.onnx", inputs=tmp_path / "r.npz").checks[0].status == "passed"
    with pytest.raises(uffmig.InputError, match=r"The inputs in .*r.npz do not fit the model"):
        uffmig.migrate(CLASSIFIER, tmp_path / "out", inputs=tmp_path / "r.npz", shapes={"image": (-1, 8, 12, 3)})
