import numpy as np
import onnxruntime
import pytest

import uffmig
from tests.repair.models import mended, rules_of, run_mended, write

NMS = """(float[{batch},40,4] boxes, float[{batch},3,40] scores) => ({outputs})
    <int64[1] most = {{{most}}}, float[1] overlap = {{0.3}}, float[1] least = {{0.6}}, int64[1] zero = {{0}},
     int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] end = {{9223372036854775807}}, int64[1] flat = {{-1}}> {{
    rows = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, most, overlap, least)  {readers} }}"""
GATHERS = """column = Slice(rows, two, end, one)  picked = Reshape(column, flat)
    found = Gather<axis = 1>(boxes, picked)
    best = GatherND(scores, rows)  sure = Mul(best, overlap)"""


def detector(folder, readers="", outputs="int64[?,3] rows", batch=2, most=6, centred=0, opset=13):
    return write(folder, NMS.format(batch=batch, most=most, centred=centred, readers=readers, outputs=outputs), opset)


def scene(seed, batch=2, top=1.0):
    """Scores have ties, and boxes come by either diagonal."""
    rng = np.random.default_rng(seed)
    scores = np.round(top * rng.random((batch, 3, 40)), 1).astype(np.float32)
    scores[0, 1] = 0
    return {"boxes": rng.random((batch, 40, 4), np.float32), "scores": scores}


@pytest.mark.parametrize(
    ("target", "rule", "settings"),
    [
        ("rtx", "nms-on-rtx", {}),
        ("rtx", "nms-on-rtx", {"most": 2**63 - 1, "opset": 18}),
        ("8.2", "nms-padded", {"centred": 1}),
        ("7.2", "nms-missing", {"opset": 11}),
    ],
)
def test_the_true_rows_come_first_and_the_last_one_fills_the_rest(target, rule, settings, tmp_path):
    path = detector(tmp_path, **settings)
    repair = mended(path, target, rule)
    assert repair.checks[0].status == "passed"
    assert [entry.name for entry in repair.outputs] == ["rows", "rows_count"]
    for feed in (scene(0), scene(1), scene(2, top=0.5)):
        (expected,) = onnxruntime.InferenceSession(path).run(None, feed)
        rows, (count,) = run_mended(repair, feed)
        assert rows.shape == repair.outputs[0].shape and count == len(expected)
        np.testing.assert_array_equal(rows[:count], expected)
        assert (rows[count:] == (expected[-1] if count else 0)).all()


def test_readers_that_take_each_row_alone_give_fixed_size_detections(tmp_path):
    path = detector(tmp_path, GATHERS, "float[1,?,4] found, float[?] sure", batch=1)
    repair = mended(path, "rtx", "nms-on-rtx")
    assert [entry.shape for entry in repair.outputs] == [(1, 18, 4), (18,), (1,)]
    assert any("fixed size" in note.message and set(note.nodes) == {"found", "sure"} for note in repair.notes)
    feed = scene(3, batch=1)
    found, sure, (count,) = run_mended(repair, feed)
    expected = onnxruntime.InferenceSession(path).run(None, feed)
    np.testing.assert_array_equal(found[:, :count], expected[0])
    np.testing.assert_array_equal(sure[:count], expected[1])


@pytest.mark.parametrize(
    ("reader", "output"),
    [
        ("y = Shape(rows)", "int64[2] y"),
        ("y = ReduceSum(rows, zero)", "int64[1,3] y"),
        ("y = Slice(rows, zero, two, zero)", "int64[?,3] y"),
        ("y = Concat<axis = 0>(rows, rows)", "int64[?,3] y"),
        ("y = Reshape(rows, flat)", "int64[?] y"),
    ],
)
def test_a_reader_that_counts_rows_is_named(reader, output, tmp_path):
    found = uffmig.check(detector(tmp_path, reader, output), target="8.2")
    assert [(r.rule, r.mendable) for r in found.blockers] == [("nms-padded", False)]
    assert f"y ({reader[4:].split('(')[0].split('<')[0]})" in found.blockers[0].remedy


def test_a_free_batch_needs_a_shape(tmp_path):
    path = detector(tmp_path, batch="N")
    assert "--shape" in uffmig.check(path, target="rtx").blockers[0].remedy
    mended(path, "rtx", "nms-on-rtx", shapes={"boxes": (2, 40, 4), "scores": (2, 3, 40)})


def test_releases_with_a_native_layer_keep_it_and_hear_of_its_limits(tmp_path):
    path = write(
        tmp_path, NMS.replace("40", "2000").format(batch=1, most=6, centred=0, readers="", outputs="int64[?,3] rows")
    )
    found = uffmig.check(path, target="jetpack-6.1")
    assert not found.blockers and rules_of(found.warnings) == {"nms-slow", "nms-candidates"}
    assert "nms-slow" not in rules_of(uffmig.check(path, target="10.7").warnings)
    assert not uffmig.fix(path, tmp_path / "fixed.onnx", target="10.3").changes


IN_A_LOOP = """(float[1,40,6] features) => (int64[1,?,3] y)
    <int64[2] parts = {4, 2}, int64 items = {1}, bool go = {1}, int64[1] most = {5}, int64[1] first = {0}> {
    offsets, logits = Split<axis = 2>(features, parts)  decoded = Exp(offsets)  sure = Sigmoid(logits)
    y = Loop(items, go) <body = each (int64 i, bool c) => (bool d, int64[?,3] rows) { d = Identity(c)
        at = Unsqueeze(i, first)  b = Gather(decoded, at)  s = Gather(sure, at)  t = Transpose<perm = [0, 2, 1]>(s)
        rows = NonMaxSuppression(b, t, most) }> }"""


def test_post_processing_in_a_loop_leads_to_the_box_and_score_tensors(tmp_path):
    path = write(tmp_path, IN_A_LOOP)
    (blocker,) = uffmig.check(path, target="rtx").blockers
    assert blocker.inside == "y" and blocker.remedy.endswith("-O decoded -O sure")
    repair = uffmig.fix(path, tmp_path / "heads.onnx", target="rtx", outputs=["decoded", "sure"])
    assert [(entry.name, entry.shape) for entry in repair.outputs] == [("decoded", (1, 40, 4)), ("sure", (1, 40, 2))]
    assert [check.status for check in repair.checks] == ["passed"]


def test_migrate_compares_the_true_rows(tmp_path):
    report = uffmig.migrate(detector(tmp_path), tmp_path / "out")
    assert [entry.name for entry in report.engine.outputs] == ["rows", "rows_count"]
    assert {check.name: check.status for check in report.checks}["ONNX Runtime matches the original"] == "passed"
