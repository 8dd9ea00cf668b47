import numpy as np
import onnx
import onnxruntime
import pytest

import uffmig
from tests.repair.cases import SOUND
from tests.repair.form_cases import DECLINED, MENDED
from tests.repair.models import feed_for, mended, rules_of, run_mended, write
from uffmig.transforms.repair import facts

# These have tests of their own.
ELSEWHERE = {
    *("pairs-reduced", "joined-rows", "loop-scatter", "if-outputs", "if-names", "plugin-batch"),
    "nms-missing",
    "nms-on-rtx",
    "nms-padded",
    "nms-slow",
    "nms-candidates",
    "local-functions",
    "file-size",
    "plugin",
    "old-opset",
}


@pytest.mark.parametrize("case", MENDED.values(), ids=MENDED)
def test_a_rewrite_keeps_the_numbers(case, tmp_path):
    path = write(tmp_path, case.graph, case.opset)
    repair = mended(path, case.target, case.rule)
    for seed in range(3):
        feed = feed_for(path, seed)
        expected = (
            [case.expected(*feed.values())] if case.expected else onnxruntime.InferenceSession(path).run(None, feed)
        )
        for got, wanted in zip(run_mended(repair, feed), expected, strict=True):
            assert got.shape == wanted.shape
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=2e-6)
            else:
                np.testing.assert_array_equal(got, wanted)
    assert uffmig.check(repair.path, target="rtx").checks[0].status == "passed"
    if case.accepted_by:
        found = uffmig.check(path, target=case.accepted_by)
        assert case.rule not in rules_of(found.blockers + found.warnings)


@pytest.mark.parametrize("case", DECLINED.values(), ids=DECLINED)
def test_a_rule_declines_what_it_cannot_keep(case, tmp_path):
    path = write(tmp_path, case.graph, case.opset)
    matches = [refusal for refusal in uffmig.check(path, target=case.target).blockers if refusal.rule == case.rule]
    assert matches
    assert all(refusal.remedy and not refusal.mendable for refusal in matches)
    assert case.rule in rules_of(uffmig.fix(path, tmp_path / "fixed.onnx", target=case.target).blockers)


@pytest.mark.parametrize("graph", SOUND.values(), ids=SOUND)
def test_a_sound_model_is_left_alone(graph, tmp_path):
    path = write(tmp_path, graph, 11)
    for target in ("7.1", "8.6", "11"):
        repair = uffmig.fix(path, tmp_path / "fixed.onnx", target=target)
        assert not repair.changes and not repair.blockers
        assert [n.op_type for n in onnx.load(repair.path).graph.node] == [n.op_type for n in onnx.load(path).graph.node]


def test_every_fact_has_a_source_and_a_case():
    stated = [fact for fact in vars(facts).values() if isinstance(fact, facts.Fact)]
    assert all(fact.source for fact in stated)
    assert {fact.name for fact in stated} - ELSEWHERE <= {case.rule for case in (*MENDED.values(), *DECLINED.values())}


@pytest.mark.parametrize(("other", "target", "warns"), [("a", "8.5", True), ("b", "8.5", False), ("a", "rtx", False)])
def test_a_form_that_is_miscomputed_gets_a_warning(other, target, warns, tmp_path):
    graph = f"""(float[N,3,50] a, float[N,3,50] b) => (float[N,3,50] y)
        <int64[1] rows = {{2}}, int64[1] last = {{3}}> {{
        c = Unsqueeze(a, last)  r = Unsqueeze({other}, rows)  g = Greater(r, c)  f = Cast<to = 1>(g)
        y = ReduceSum<keepdims = 0>(f, rows) }}"""
    found = uffmig.check(write(tmp_path, graph, 13), target=target)
    assert ("pairs-reduced" in rules_of(found.warnings)) == warns
    assert not found.blockers


def test_full_range_int8_weights_do_not_saturate_in_the_reference(tmp_path):
    """ONNX Runtime's quick kernel for AVX2 does."""
    graph = f"""(float[2,16] a) => (int32[2,1] y) <int8[16,1] w = {{{", ".join(["127"] * 16)}}}> {{
        q, s, z = DynamicQuantizeLinear(a)  y = MatMulInteger(q, w, z) }}"""
    repair = uffmig.fix(write(tmp_path, graph, 13), tmp_path / "fixed.onnx", target="8.6")
    assert repair.checks[0].status == "passed"


def test_a_type_that_the_older_opset_lacks_is_no_damage(tmp_path):
    path = write(tmp_path, "(int4[6] a, float[1] b) => (float[6] y) { y = CastLike(a, b) }", 21, 10)
    (warning,) = [refusal for refusal in uffmig.check(path, target="10.1").warnings if refusal.rule == "opset"]
    assert not warning.mendable and "has no form of y" in warning.remedy
