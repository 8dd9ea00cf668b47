"""TensorFlow's own suppression ops. Boxes are noise, so they come by either diagonal and leave the image."""

import numpy as np
import pytest

import uffmig
from tests.lowering.harness import case, check, convert, each, record
from tests.support.frozen import conv, freeze, tf
from tests.support.models import assert_same, noise, op_counts, run_onnx

ONE_CLASS = {"boxes": (41, 4), "scores": (41,)}


def combined(per_class, total, low, places=1, batch=None, **options):
    def build(boxes, scores):
        return list(tf.image.combined_non_max_suppression(boxes, scores, per_class, total, 0.2, low, **options))

    return case(build, boxes=(batch, 23, places, 4), scores=(batch, 23, 5))


def raw(version, limit, **options):
    def build(boxes, scores):
        op = getattr(tf.raw_ops, f"NonMaxSuppressionV{version}")
        tied = tf.round(scores * 2)
        return op(boxes=boxes, scores=tied, max_output_size=limit, iou_threshold=0.2, **options)

    return case(build, **ONE_CLASS)


def selected(boxes, scores, limit=30):
    return tf.image.non_max_suppression(boxes, scores, limit, 0.2, 0.1)


def yolo(x):
    rows = tf.sigmoid(tf.reshape(conv(x, 7), [-1, 7]))
    boxes, scores = tf.concat([rows[:, :2] - rows[:, 2:4], rows[:, :2] + rows[:, 2:4]], 1), rows[:, 4:]
    best = tf.reduce_max(scores, 1)
    chosen = tf.image.non_max_suppression(boxes, best, 25, 0.4, 0.5, name="nms")
    return tf.gather(boxes, chosen, name="boxes"), tf.gather(best, chosen, name="scores")


CASES = {
    "combined": combined(3, 11, 0.3),
    "combined with filler": combined(9, 40, 1.2, clip_boxes=False),
    "combined with boxes for each class": combined(4, 13, -np.inf, places=5),
    "combined with more room than boxes": combined(30, 130, -0.5, batch=3),
    "combined, padded for each class": combined(2, 50, 1.5, pad_per_class=True),
    "V4 padded": raw(4, 50, score_threshold=0.0, pad_to_max_output_size=True),
    "V5 padded": raw(5, 30, score_threshold=-1.0, soft_nms_sigma=0.0, pad_to_max_output_size=True),
    "V2": raw(2, 35),
    "V3": raw(3, 4, score_threshold=0.0),
    "V4": raw(4, 2**30, score_threshold=0.0),
    "V5": raw(5, 30, score_threshold=-1.0, soft_nms_sigma=0.0),
}
FIXED = {name: entry for name, entry in CASES.items() if len(name) > 2}


@each(FIXED)
def test_matches_tensorflow(case, tmp_path):
    assert "NonMaxSuppression" not in op_counts(check(case, tmp_path).path)


@each({name: entry for name, entry in CASES.items() if name not in FIXED})
def test_a_selection_gets_spare_rows_and_a_count(case, tmp_path):
    frozen, conversion = convert(case, tmp_path)
    expected, (*got, count) = frozen.run(case.feed()), run_onnx(conversion.path, case.feed())
    assert_same([count], [np.int32([len(expected[0])])])
    assert_same([x[: count[0]] if x.ndim else x for x in got], expected)
    assert (got[0][count[0] :] == expected[0][-1]).all()
    uffmig.build(conversion.path, tmp_path / "model.engine")
    record(conversion, case.feed(), [*got, count])


@pytest.mark.parametrize("name", ["combined", "V5 padded"])
def test_the_unrolled_form_has_no_loop_and_the_same_results(name, tmp_path):
    entry = CASES[name]
    frozen = freeze(tmp_path / "m.pb", entry.build, **entry.shapes)
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs, nms="unrolled")
    assert "Loop" not in op_counts(conversion.path)
    assert_same(run_onnx(conversion.path, entry.feed()), frozen.run(entry.feed()))


def test_a_selection_may_be_empty(tmp_path):
    _, conversion = convert(CASES["V5"], tmp_path)
    _, scores, valid, count = run_onnx(conversion.path, {"boxes": noise(41, 4), "scores": np.full(41, -3, "f4")})
    assert valid == count[0] == 0 and not scores.any()


def test_rows_are_followed_through_their_readers(tmp_path):
    def build(boxes, scores):
        chosen = selected(boxes, scores)
        best = tf.gather(scores, chosen)
        rows = tf.concat([tf.gather(boxes, chosen)[:, :2] * 3, tf.stack([best, tf.exp(best)], 1)], 1)
        return tf.transpose(rows)[None]

    entry = case(build, **ONE_CLASS)
    frozen, conversion = convert(entry, tmp_path)
    rows, count = run_onnx(conversion.path, entry.feed())
    assert count[0] < rows.shape[2] == 30
    assert_same([rows[..., : count[0]]], frozen.run(entry.feed()))


COUNTING = {
    "size": lambda rows: tf.shape(rows)[0],
    "sum": lambda rows: tf.reduce_sum(rows, 0),
    "softmax": lambda rows: tf.nn.softmax(tf.transpose(rows)),
    "last": lambda rows: rows[-1],
    "reversed": lambda rows: rows[::-1],
    "joined": lambda rows: tf.concat([rows, rows], 0),
    "reshaped": lambda rows: tf.reshape(rows, [4, -1]),
    "padded": lambda rows: tf.pad(rows, [[0, 2], [0, 0]]),
}


@pytest.mark.parametrize("reader", COUNTING.values(), ids=COUNTING)
def test_a_reader_that_spare_rows_would_mislead_is_refused(reader, tmp_path):
    entry = case(lambda boxes, scores: reader(tf.gather(boxes, selected(boxes, scores))), **ONE_CLASS)
    with pytest.raises(uffmig.InputError, match="depends on how many boxes this selects"):
        convert(entry, tmp_path)


def test_what_has_no_fixed_shape_goes_through_tf2onnx(tmp_path):
    entry = case(lambda boxes, scores: COUNTING["sum"](tf.gather(boxes, selected(boxes, scores))), **ONE_CLASS)
    frozen = freeze(tmp_path / "model.pb", entry.build, **ONE_CLASS)
    conversion = uffmig.convert(frozen.path, tmp_path / "model.onnx", outputs=frozen.outputs)
    assert_same(run_onnx(conversion.path, entry.feed()), frozen.run(entry.feed()))


def each_item(reader):
    def build(boxes, scores):
        return tf.map_fn(lambda item: reader(*item), (boxes, scores), fn_output_signature=tf.float32)

    return case(build, boxes=(3, 41, 4), scores=(3, 41))


def test_spare_rows_inside_a_loop_mislead_no_reader(tmp_path):
    entry = each_item(lambda boxes, scores: COUNTING["sum"](tf.gather(boxes, selected(boxes, scores))))
    with pytest.raises(uffmig.InputError, match="depends on how many boxes this selects"):
        convert(entry, tmp_path)


def test_soft_suppression_is_refused(tmp_path):
    frozen = freeze(tmp_path / "m.pb", raw(5, 9, score_threshold=0.0, soft_nms_sigma=0.5).build, **ONE_CLASS)
    with pytest.raises(uffmig.InputError, match="soft suppression"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx")


def test_a_limit_on_candidates_is_told_and_can_be_set(tmp_path):
    entry = case(lambda boxes, scores: selected(boxes, scores, 41), **ONE_CLASS)
    frozen = freeze(tmp_path / "m.pb", entry.build, **ONE_CLASS)
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", plugin_options={"NonMaxSuppressionV3.topK": 9})
    assert "The best 9 of each class's 41 boxes" in " ".join(map(str, conversion.notes))
    (indices, count), (expected,) = run_onnx(conversion.path, entry.feed()), frozen.run(entry.feed())
    assert list(indices[: count[0]]) == [at for at in expected if at in np.argsort(-entry.feed()["scores"])[:9]]


@pytest.mark.parametrize("target", ["7.2", "8.0", "8.5", "rtx"])
@pytest.mark.parametrize("name", ["combined with boxes for each class", "V5"])
def test_every_target_takes_it(name, target, tmp_path):
    frozen = freeze(tmp_path / "m.pb", CASES[name].build, **CASES[name].shapes)
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs, target=target)
    assert not uffmig.check(conversion.path, target=target).blockers


def test_migrate_and_compare_judge_the_true_rows(tmp_path):
    frozen = freeze(tmp_path / "yolo.pb", yolo, x=(1, 5, 6, 3))
    report = uffmig.migrate(frozen.path, tmp_path / "out")
    statuses = {entry.name: entry.status for entry in report.checks}
    assert statuses["ONNX Runtime matches TensorFlow"] == statuses["Engine builds"] == "passed"
    assert [output.name for output in report.conversion.outputs] == ["boxes", "scores", "nms/NonMaxSuppressionV3_count"]
    assert uffmig.compare([frozen.path, tmp_path / "out/yolo.onnx"]).verdict == "agree"


def test_combined_suppression_is_judged_as_detections(tmp_path):
    """TensorFlow orders equal scores as it likes, and a full list has the same count every time."""

    def build(x):
        rows = tf.sigmoid(tf.reshape(conv(x, 7), [-1, 30, 7]))
        boxes = tf.concat([rows[..., :2] - rows[..., 2:4] / 4, rows[..., :2] + rows[..., 2:4] / 4], 2)
        found = tf.image.combined_non_max_suppression(boxes[:, :, None], rows[..., 4:], 6, 9, 0.5, 0.2)
        return [tf.identity(*pair) for pair in zip(found, ("boxes", "scores", "classes", "valid"), strict=True)]

    frozen = freeze(tmp_path / "yolo.pb", build, x=(None, 5, 6, 3))
    order = ["boxes", "classes", "scores", "valid"]
    checks = {entry.name: entry for entry in uffmig.migrate(frozen.path, tmp_path / "out", outputs=order).checks}
    assert checks["Outputs depend on the input"].status == checks["ONNX Runtime matches TensorFlow"].status == "passed"
    assert "45 detections agree" in checks["ONNX Runtime matches TensorFlow"].detail
    assert uffmig.compare([frozen.path, tmp_path / "out/yolo.onnx"]).verdict == "agree"
