"""`check` and `fix` as a user runs them."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import uffmig
from tests.repair.cases import BYTES, MENDED, binary, branch, unary
from tests.repair.models import feed_for, mended, rules_of, run_mended, write
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.samples import ROOT, SPLIT, SPLIT_MAP
from uffmig.core.targets import parse_target
from uffmig.transforms.repair.rules import booleans

REFUSED = ROOT / "samples/refused"


def test_count_nonzero_from_tf2onnx_is_explained_and_mended(cli, tmp_path):
    model = REFUSED / "count_nonzero.onnx"
    assert onnx.load(model).producer_name == "tf2onnx"
    outcome = cli("check", model, "--target", "8.2", "--json")
    (blocker,) = json.loads(outcome.out)["blockers"]
    assert outcome.status == 1
    assert (blocker["op"], blocker["input_types"], blocker["accepted_from"]) == ("Equal", ["BOOL", "BOOL"], "8.5")
    assert cli("check", model, "--target", "8.5").status == 0
    assert cli("fix", model, "--target", "8.2", "-o", tmp_path / "fixed.onnx").status == 0
    scores = noise(7, 5)
    assert_same(run_onnx(tmp_path / "fixed.onnx", {"scores": scores}), [np.count_nonzero(scores > 0.5, 1).astype("i4")])


@pytest.mark.parametrize("command", [["check"], ["fix", "-o", "unwritten.onnx"]])
def test_a_cut_off_paddle_export_is_called_that(command, cli):
    outcome = cli(*command, REFUSED / "paddle_cut_off.onnx")
    assert outcome.status == 2 and "cut off" in outcome.err


def test_equal_on_bool_is_the_same_for_all_four_pairs(tmp_path):
    path = write(tmp_path, "(bool[4] a, bool[4] b) => (bool[4] y) { y = Equal(a, b) }")
    a, b = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    assert_same(run_mended(mended(path, "8.4", "equal-on-bool"), {"a": a, "b": b}), [a == b])


DETECTOR = """(uint8[1,6,8,3] image) => (float[1,?,4] found)
    <int64 trips = {1}, bool go = {1}, float[4] half = {1, 0.5, 0.5, 1}, float[0] roi = {}, int64[3] boxes = {1, 9, 4},
     int64[3] scores = {1, 4, 9}, int64[1] most = {3}, float[1] overlap = {0.4}, int64 two = {2}> {
    t = Transpose<perm = [0, 1, 2, 3]>(image)  f = Cast<to = 1>(t)
    all = Loop(trips, go) <body = resize (int64 i, bool c) => (bool d, float[1,3,4,3] r) { d = Identity(c)
        r = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">(f, roi, half) }>
    b = Reshape(all, boxes)  s = Reshape(all, scores)  rows = NonMaxSuppression(b, s, most, overlap)
    picked = Gather<axis = 1>(rows, two)  found = Gather<axis = 1>(b, picked) }"""


def test_every_blocker_of_a_detector_is_listed_at_once_and_the_result_builds(tmp_path):
    path = write(tmp_path, DETECTOR, 11)
    found = uffmig.check(path, target="7.2")
    assert rules_of(found.blockers) == {"uint8-binding", "uint8-inside", "resize-mode", "nms-missing"}
    assert [r.inside for r in found.blockers if r.op == "Resize"] == ["all"]
    assert [check.status for check in mended(path, "rtx", "nms-on-rtx").checks] == ["passed", "passed"]


def test_a_changed_binding_is_reported_and_the_target_decides_on_it(cli, tmp_path):
    path = write(tmp_path, BYTES)
    old = cli("fix", path, "--target", "8.2", "-o", tmp_path / "old.onnx")
    assert "a: This binding changes from uint8 to float32" in old.out
    new = uffmig.fix(path, tmp_path / "new.onnx", target="10.3")
    assert new.inputs == new.inputs_before and new.changes and not new.notes
    assert not uffmig.check(
        write(tmp_path, "(uint8[2] a) => (float[2] y) { y = Cast<to = 1>(a) }"), target="8.5"
    ).blockers


def test_without_a_named_target_only_blockers_are_mended(tmp_path):
    path = write(tmp_path, binary("Add", "int64"))
    assert [(r.rule, r.mendable) for r in uffmig.check(path).warnings] == [("int64-binding", True)] * 3
    assert not uffmig.fix(path, tmp_path / "fixed.onnx").changes


def test_a_rewrite_through_float_warns_and_fails_on_inputs_that_show_it(cli, tmp_path):
    path = write(tmp_path, MENDED["top integers"].graph)
    np.save(tmp_path / "large.npy", 2**26 + np.random.default_rng(0).permutation(42).reshape(6, 7).astype("i4"))
    outcome = cli("fix", path, "--target", "8.2", "-o", tmp_path / "fixed.onnx", "--inputs", tmp_path / "large.npy")
    assert outcome.status == 1 and "2^24" in outcome.out and "not fit" in outcome.out


def test_a_wrong_rewrite_would_be_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(booleans, "_as_numbers", lambda site: site.replace(site.op("And", *site.inputs)))
    repair = uffmig.fix(write(tmp_path, binary("Equal", "bool")), tmp_path / "fixed.onnx", target="8.4")
    assert repair.checks[0].status == "failed"


def test_the_installed_builder_adds_what_the_table_lacks(tmp_path):
    path = write(tmp_path, "(float[3] a) => (float[3] y) { y = RandomUniformLike<dtype = 6>(a) }")
    assert rules_of(uffmig.check(path, target="rtx").blockers) == {"tensorrt"}


def test_a_dead_branch_behind_a_stored_condition_blocks_nothing(tmp_path):
    graph = branch("1,5", "(float[1,5] p) { p = Relu(a) }", "(float[1,5] q) { q = my.Unknown(a) }")
    assert not uffmig.check(
        write(tmp_path, graph.replace("Equal(n, one)", "Constant<value = bool {1}>()")), target="8.6"
    ).blockers


def test_local_functions_are_looked_into(tmp_path):
    function = '\n<domain: "my", opset_import: ["" : 13]> Same (p, q) => (r) { r = Equal(p, q) }'
    path = write(tmp_path, binary("my.Same", "bool") + function, ir_version=8)
    assert rules_of(uffmig.check(path, target="8.4").blockers) == {"local-functions", "equal-on-bool"}
    feed = feed_for(path)
    assert_same(run_mended(mended(path, "8.4", "local-functions"), feed), [feed["a"] == feed["b"]])
    assert not uffmig.check(path, target="10.0").blockers


def test_fields_newer_than_the_parsers_schema_are_left_out(tmp_path):
    model = onnx.load(path := write(tmp_path, unary("Relu"), ir_version=10))
    model.graph.node[0].metadata_props.add(key="origin", value="layer 1")
    onnx.save(model, path)
    fixed = onnx.load(mended(path, "8.2", "ir-version").path)
    assert fixed.ir_version == 7 and not fixed.graph.node[0].metadata_props
    assert not uffmig.check(path, target="10.0").blockers


def test_external_data_goes_along_and_is_never_overwritten(tmp_path):
    weights = noise(40, 30)
    model = onnx.load(
        write(tmp_path, "(float[2,40] a) => (float[2,30] y) <int32 e = {2}> { m = MatMul(a, w)  y = Pow(m, e) }")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    repair = uffmig.fix(tmp_path / "model.onnx", tmp_path / "elsewhere/fixed.onnx", target="8.6")
    with pytest.raises(uffmig.InputError, match="overwrite"):
        uffmig.fix(tmp_path / "model.onnx", tmp_path / "weights.bin")
    (tmp_path / "weights.bin").unlink()
    assert_same(
        onnxruntime.InferenceSession(repair.path).run(None, {"a": noise(2, 40)}), [(noise(2, 40) @ weights) ** 2]
    )


def test_convert_applies_the_targets_rules(tmp_path):
    source = freeze(tmp_path / "model.pb", lambda x: tf.argmax(tf.sign(tf.reduce_sum(x, 1)), 1), x=[None, 3, 5]).path
    usual = uffmig.convert(source, tmp_path / "usual.onnx")
    old = uffmig.convert(source, tmp_path / "old.onnx", target="JetPack 4.5")
    assert "Sign" in op_counts(usual.path) and "Sign" not in op_counts(old.path)
    assert (usual.outputs[0].dtype, old.outputs[0].dtype, old.outputs_before[0].dtype) == ("int64", "int32", "int64")
    assert onnx.load(old.path).opset_import[0].version == 11
    x = noise(4, 3, 5)
    assert_same(run_onnx(old.path, {"x": x}), [np.sign(x.sum(1)).argmax(1).astype("i4")])


def test_convert_refuses_what_its_target_would(tmp_path):
    path = write(tmp_path, "(float[3,5] a) => (int64[2,?] y) { y = NonZero(a) }")
    with pytest.raises(uffmig.InputError, match="NonZero is not supported"):
        uffmig.convert(path, tmp_path / "out.onnx", target="8.2")
    assert not (tmp_path / "out.onnx").exists()


def test_a_uff_file_is_checked_for_the_legacy_parser_and_for_migration(cli, tmp_path):
    uffmig.convert(SPLIT, tmp_path / "split.uff", plugin_map=SPLIT_MAP)
    found = uffmig.check(tmp_path / "split.uff", target="7.2")
    assert rules_of(found.blockers) == {"uff-operation"}
    assert rules_of(uffmig.check(tmp_path / "split.uff").blockers) == {"migration"}
    assert cli("check", tmp_path / "split.uff", "--lowerings", SPLIT.with_name("lowerings.py")).status == 0
    frozen = uffmig.check(SPLIT, plugin_map=SPLIT_MAP)
    assert not frozen.blockers and rules_of(frozen.warnings) == {"uff-operation"}
    assert frozen.checks[0].status == "passed"


@pytest.mark.parametrize(
    ("text", "version"),
    [("8.6.1.6", (8, 6)), ("11", (11, 0)), ("TensorRT 10.16", (10, 16)), ("jp4.6", (8, 0)), ("JetPack 4.6.4", (8, 2))],
)
def test_targets_go_by_the_names_that_people_use(text, version):
    assert parse_target(text).version == version


@pytest.mark.parametrize("text", ["8", "8.3", "6.0", "jetpack-3.3", "latest"])
def test_an_unknown_target_is_refused(text, cli):
    outcome = cli("check", REFUSED / "count_nonzero.onnx", "--target", text)
    assert outcome.status == 2 and "--target" in outcome.err


def test_a_file_past_protobufs_limit_is_encoded_with_external_data(tmp_path, monkeypatch):
    """With a lower limit, to spare the memory."""
    weights = noise(40, 30)
    model = onnx.load(path := write(tmp_path, "(float[2,40] a) => (float[2,30] y) { y = MatMul(a, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)
    for module in ("formats.onnx_model", "api.steps.repair"):
        monkeypatch.setattr(f"uffmig.{module}.MAX_FILE_BYTES", weights.nbytes)
    assert [(r.rule, r.mendable) for r in uffmig.check(path, target="8.6").blockers] == [("file-size", True)]
    repair = uffmig.fix(path, tmp_path / "out/fixed.onnx", target="8.6")
    assert repair.path.stat().st_size < 1000
    assert_same(onnxruntime.InferenceSession(repair.path).run(None, {"a": noise(2, 40)}), [noise(2, 40) @ weights])


def test_a_free_batch_is_a_warning_that_names_the_flag(tmp_path):
    (warning,) = uffmig.check(write(tmp_path, unary("Relu").replace("3,5", "N,5")), target="8.2").warnings
    assert (warning.rule, warning.node) == ("needs-profile", "a") and "--max-batch" in warning.remedy


def test_a_scalar_input_takes_no_other_shape(tmp_path):
    with pytest.raises(uffmig.InputError, match="does not fit"):
        uffmig.check(write(tmp_path, "(float a) => (float y) { y = Relu(a) }"), shapes={"a": (2, 3)})
