import numpy as np
import pytest
from PIL import Image

import uffmig
from tests.detectors.exports import PLUGIN_MAP, SIZE, export
from tests.detectors.files import check, published_ssd
from tests.support.frozen import tf


def check_named(report, name):
    return next(check for check in report.checks if check.name == name)


def save_images(folder, count):
    folder.mkdir()
    for at in range(count):
        pixels = np.random.default_rng(at).integers(0, 256, (6, 9, 3), np.uint8)
        Image.fromarray(pixels).resize((90, 60)).save(folder / f"view{at}.png")
    return folder


@pytest.mark.parametrize(
    ("is_old", "per_class", "converter"), [(True, 30, tf.sigmoid), (False, 30, tf.nn.softmax), (False, 7, tf.sigmoid)]
)
def test_an_export_needs_no_map(tmp_path, is_old, per_class, converter):
    frozen = export(tmp_path / "ssd.pb", is_old=is_old, per_class=per_class, converter=converter)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 30, 40, 3), np.uint8)
    boxes, scores, classes, counts = map(
        np.concatenate, zip(*(frozen.run({"pixels": x[None]}) for x in pixels), strict=True)
    )
    classes[np.arange(30) >= counts[:, None]] = -1
    rows = np.concatenate([np.stack([np.indices(scores.shape)[0], classes, scores], -1), boxes[..., [1, 0, 3, 2]]], -1)
    with tf.Graph().as_default(), tf.Session() as session:
        resized = session.run(tf.image.resize_bilinear(pixels, SIZE))
    feed = {"Input": np.float32((resized - [120, 110, 100]) / 64).transpose(0, 3, 1, 2).copy()}

    assert counts.min() > 10
    conversion = check(frozen.path, feed, [np.float32(rows[:, None]), np.int32(counts).reshape(3, 1, 1, 1)])
    notes = " ".join(map(str, conversion.notes))
    assert "2 classes counted from 1, score above 0.2, IoU 0.3, at most 30 detections" in notes
    assert (
        "12x20 (height by width, bilinear), multiply its values of 0 to 255 by 0.015625, add -1.875 -1.71875" in notes
    )


def test_migrate_compares_and_draws_on_images(tmp_path, cli):
    frozen, images = export(tmp_path / "ssd.pb", is_old=True), save_images(tmp_path / "images", 2)
    assert cli("migrate", frozen.path, "--images", images, "-o", tmp_path / "out").status == 0
    report = uffmig.load_report(tmp_path / "out/report.json")
    compared = check_named(report, "ONNX Runtime matches TensorFlow")
    assert compared.status == "passed"
    assert "0 missed, 0 extra, 0 shifted, largest" in compared.detail
    assert "2 of your images" in check_named(report, "Outputs depend on the input").detail
    for at in range(2):
        drawn = np.array(Image.open(tmp_path / f"out/detections/0{at + 1}-view{at}.png"))
        assert 0.02 < (drawn != np.array(Image.open(images / f"view{at}.png"))).any(-1).mean() < 0.98


@pytest.mark.parametrize(("changes", "status"), [({}, "passed"), ({"anchors.minSize": 0.25}, "failed")], ids=str)
def test_a_mapped_ssd_is_judged_by_tensorflows_detections(tmp_path, changes, status):
    """The map's limits are stricter than the graph's and it clips later, which is no fault. Other anchors are one."""
    frozen = export(tmp_path / "ssd.pb", is_old=True)
    (tmp_path / "config.py").write_text(PLUGIN_MAP)
    options = {"plugin_map": tmp_path / "config.py", "outputs": ["NMS"], "plugin_options": changes}
    report = uffmig.migrate(frozen.path, tmp_path / "out", **options)
    for subject in ("ONNX Runtime", "Fixed UFF"):
        assert check_named(report, f"{subject} matches TensorFlow").status == status
    assert [output.name for output in report.uff.outputs] == ["NMS", "NMS_1"]


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ({"NMS.confidenceThreshold": 0.6}, "passed", "its score threshold is 0.6, and the graph's 0.2"),
        ({"NMS.keepTopK": 3}, "failed", "room for 3 detections, and the reference for 30"),
        ({"NMS.topK": 3}, "failed", "its topK lets 3 boxes of a class compete, and the graph all, to keep 30"),
    ],
    ids=["threshold", "keepTopK", "topK"],
)
def test_a_setting_that_loses_detections_is_named(tmp_path, changes, status, said):
    frozen = export(tmp_path / "ssd.pb", is_old=True)
    (tmp_path / "config.py").write_text(PLUGIN_MAP)
    options = {"plugin_map": tmp_path / "config.py", "outputs": ["NMS"], "plugin_options": changes}
    compared = check_named(uffmig.migrate(frozen.path, tmp_path / "out", **options), "ONNX Runtime matches TensorFlow")
    assert compared.status == status and said in compared.detail


def test_a_uff_file_alone_takes_one_image(tmp_path):
    image = save_images(tmp_path / "images", 1) / "view0.png"
    report = uffmig.migrate(published_ssd(tmp_path / "ssd.uff"), tmp_path / "out", images=image)
    assert "scaled to [-1, 1]" in check_named(report, "Outputs depend on the input").detail
    assert [path.name for path in (tmp_path / "out/detections").iterdir()] == ["01-view0.png"]


@pytest.mark.parametrize(("name", "complaint"), [("ssd.uff", "not an image"), (".", "found no image")])
def test_what_is_no_image_is_refused(tmp_path, name, complaint):
    with pytest.raises(uffmig.InputError, match=complaint):
        uffmig.migrate(published_ssd(tmp_path / "ssd.uff"), tmp_path / "out", images=[tmp_path / name])
    assert not (tmp_path / "out").exists()


def test_what_a_map_leaves_behind_the_suppression_is_no_output(tmp_path):
    frozen = export(tmp_path / "ssd.pb", is_old=True)
    leftover = '\n    graph.append(gs.create_node("leftover", op="Neg", inputs=["NMS"]))\n'
    (tmp_path / "config.py").write_text(PLUGIN_MAP.rstrip() + leftover)
    found = uffmig.inspect(frozen.path, plugin_map=tmp_path / "config.py")
    assert "Neg" in found.ops and [output.name for output in found.outputs] == ["NMS", "NMS_1"]
