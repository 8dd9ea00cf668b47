"""Valid forms that TensorRT 8 builds, and computes wrongly."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.repair.models import rules_of, write
from tests.support.gpu import installed_target, needs_gpu
from tests.support.models import assert_same, noise, op_counts, run_onnx
from uffmig.runtimes.engine import EngineRuntime

SIDES = {"t": {"Neg": np.negative, "Exp": np.exp, "Sin": np.sin}, "e": {"Abs": abs, "Cos": np.cos, "Tanh": np.tanh}}
FEEDS = [{"x": sign * abs(noise(4, 3))} for sign in (1, -1)]


def three_outputs(folder, order):
    """An If whose branches compute their outputs in this order."""

    def side(name):
        nodes = " ".join(f"{name}{at} = {list(SIDES[name])[at]}(x)" for at in order)
        return f"{name} () => (float[4,3] {name}0, float[4,3] {name}1, float[4,3] {name}2) {{ {nodes} }}"

    graph = f"""(float[4,3] x) => (float[4,3] a, float[4,3] b, float[4,3] c) <float zero = {{0}}> {{
        sum = ReduceSum<keepdims = 0>(x)  high = Greater(sum, zero)
        a, b, c = If(high) <then_branch = {side("t")}, else_branch = {side("e")}> }}"""
    return write(folder, graph, 13)


def assert_takes_each_branch(results):
    for got, feed, side in zip(results, FEEDS, SIDES.values(), strict=True):
        assert_same(got, [function(feed["x"]) for function in side.values()])


@pytest.mark.parametrize(
    ("order", "target", "count"),
    [((2, 0, 1), "8.5", 3), ((0, 1, 2), "8.5", 1), ((0, 1, 2), "8.6", 3), ((2, 0, 1), "10.0", 1)],
)
def test_each_output_gets_an_if_where_they_could_be_swapped(order, target, count, tmp_path):
    repair = uffmig.fix(three_outputs(tmp_path, order), tmp_path / "fixed.onnx", target=target)
    assert op_counts(repair.path)["If"] == count
    assert_takes_each_branch([run_onnx(repair.path, feed) for feed in FEEDS])


def test_ifs_are_not_split_without_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("uffmig.transforms.repair.rules.miscomputed._MOST_COPIED_NODES", 17)
    (blocker,) = uffmig.check(three_outputs(tmp_path, (2, 0, 1)), target="8.5").blockers
    assert blocker.rule == "if-outputs" and "too large to split" in str(blocker)


@needs_gpu
def test_an_engine_gives_the_outputs_in_order(tmp_path):
    repair = uffmig.fix(three_outputs(tmp_path, (2, 0, 1)), tmp_path / "fixed.onnx", target=installed_target())
    assert_takes_each_branch(EngineRuntime(uffmig.build(repair.path, tmp_path / "m.engine").path, "abc").run(FEEDS))


def test_no_name_in_a_branch_begins_another(tmp_path):
    path = three_outputs(tmp_path, (0, 1, 2))
    model = onnx.load(path)
    for node, name in zip(model.graph.node[-1].attribute[0].g.node, ("add", "add>", "add_1"), strict=True):
        node.name = name
    onnx.save(model, path)
    assert "if-names" in rules_of(uffmig.check(path, target="8.5").warnings)
    assert "if-names" not in rules_of(uffmig.check(path, target="8.6").warnings)
    repair = uffmig.fix(path, tmp_path / "fixed.onnx", target="8.5")
    names = [node.name for node in onnx.load(repair.path).graph.node[-1].attribute[0].g.node]
    assert names == ["<add>", "<add)>", "<add_1>"]
    assert_takes_each_branch([run_onnx(repair.path, feed) for feed in FEEDS])


@pytest.mark.parametrize(("rows", "target", "warns"), [("r", "8.5", True), ("b", "8.5", False), ("r", "rtx", False)])
def test_joined_rows_that_are_ranked_get_a_warning(rows, target, warns, tmp_path):
    """With `r`, TensorRT 8.5 gives zeros in all columns but one."""
    graph = f"""(float[1,3,400,1] a, float[1,3,400,5] b) => (float[1,?,6] y)
        <int64[3] flat = {{0, 1200, 6}}, int64[2] table = {{-1, 6}}, int64 one = {{1}}, int64[1] k = {{200}},
         float low = {{-9}}> {{
        c = Concat<axis = 3>(a, b)  r = Reshape(c, flat)  s = Gather<axis = 2>(r, one)  m = Max(s, low)
        v, i = TopK(m, k)  q = Reshape({rows}, table)  y = Gather(q, i) }}"""
    found = uffmig.check(write(tmp_path, graph, 13), target=target)
    assert ("joined-rows" in rules_of(found.warnings)) == warns
    assert not found.blockers


@pytest.mark.parametrize(("index", "target", "warns"), [("i", "8.6", True), ("one", "8.6", False), ("i", "rtx", False)])
def test_a_scatter_by_a_loops_counter_gets_a_warning(index, target, warns, tmp_path):
    graph = f"""(float[4,3] x, float[1,3] row) => (int32 n, float[4,3] y)
        <int64 trips = {{3}}, bool go = {{1}}, int32 zero = {{0}}, int32 one = {{1}}, int64[2] nested = {{1, 1}}> {{
        n, y = Loop(trips, go, zero, x) <body = b
            (int64 t, bool c, int32 i, float[4,3] r) => (bool d, int32 j, float[4,3] s) {{
            d = Identity(c)  j = Add(i, one)  p = Reshape({index}, nested)  q = Cast<to = 7>(p)
            s = ScatterND(r, q, row) }}> }}"""
    assert ("loop-scatter" in rules_of(uffmig.check(write(tmp_path, graph, 13), target=target).warnings)) == warns
