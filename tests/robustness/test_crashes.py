"""Native code that crashes gives an error, and the command goes on."""

import os
import signal
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import uffmig
from tests.repair.models import write
from tests.support.uff_files import UffFile
from uffmig.core.errors import NodeError
from uffmig.core.isolation import CrashError, Fork, isolated
from uffmig.core.workspace import workspace
from uffmig.runtimes.base import RunError
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.transforms.single_nodes import run_alone

OVERFLOWING = """(int32[2] a) => (int32[2] y) <int32 low = {-2147483648}, int32[2] by = {-1, -1}>
    { none = Sub(a, a)  lowest = Add(none, low)  y = Div(lowest, by) }"""
GAPPED = '(float[2,3] a) => (float[2,3] y) { y = Sum(a, "", a) }'


def test_answers_and_errors_come_back_and_changes_do_not():
    numbers = np.arange(10**6)
    assert np.array_equal(isolated(lambda: np.negative(numbers, out=numbers)), -numbers) and numbers[1] == 1
    with pytest.raises(KeyError, match="lost"):
        isolated(lambda: {}["lost"])
    with pytest.raises(CrashError) as crash:
        isolated(os.abort)
    assert crash.value.number == signal.SIGABRT


def test_a_fork_keeps_its_state_and_ends_when_it_is_dropped():
    seen = []
    fork = Fork(lambda word: (seen.append(word) or seen, os.getpid()))
    fork.call("one")
    words, child = fork.call("two")
    assert words == ["one", "two"] and not seen
    del fork
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_a_fork_ends_with_its_command():
    with workspace():
        fork = Fork(os.getpid)
        assert fork.call() != os.getpid()
    assert not fork.is_alive


def test_onnx_runtime_loads_its_file_once_and_again_after_a_failure(tmp_path):
    runtime = OnnxRuntime(path := write(tmp_path, "(float[2] a) => (float[2] y) { y = Neg(a) }"))
    feeds = [{"a": np.float32([1, -2])}]
    runtime.run(feeds)
    write(path.parent, "(float[2] a) => (float[2] y) { y = Abs(a) }")
    assert runtime.run(feeds)[0][0].tolist() == [-1, 2]
    with pytest.raises(RunError):
        runtime.run([{}])
    assert runtime.run(feeds)[0][0].tolist() == [1, 2]


@pytest.mark.parametrize("graph", [OVERFLOWING, GAPPED], ids=["overflow", "gap"])
def test_onnx_runtime_crashing_is_reported(graph, cli, here):
    write(Path(), graph)
    refused = cli("record", "model.onnx", "-o", "r.npz")
    if refused.status == 0 or "ONNX Runtime failed" in refused.err:
        pytest.skip("this ONNX Runtime does not crash on it")
    assert refused.status == 2 and "ONNX Runtime crashed on model.onnx" in " ".join(refused.err.split())


@pytest.mark.parametrize(
    ("output", "node"), [("seq(float[1,2])", "SplitToSequence(a)"), ("string[3,2]", "Cast<to = 8>(a)")]
)
def test_outputs_that_are_no_numbers_end_in_a_message(output, node, cli, here):
    write(Path(), f"(float[3,2] a) => ({output} s, float[3,2] y) {{ s = {node}  y = Round(a) }}")
    assert uffmig.fix("model.onnx", "new.onnx", target="7.2").checks[0].status != "failed"
    assert "s is no tensor of numbers" in uffmig.migrate("model.onnx", "out").checks[1].detail
    assert "s is no tensor of numbers" in cli("compare", "model.onnx", "model.onnx").err


def test_the_node_that_crashes_inference_is_named(tmp_path, monkeypatch):
    def as_onnx_1_17(model, **_):
        if any(node.op_type == "MaxPool" for node in model.graph.node):
            os.kill(os.getpid(), signal.SIGFPE)

    monkeypatch.setattr(onnx.shape_inference, "infer_shapes", as_onnx_1_17)
    pool = "pooled = MaxPool<kernel_shape = [2], strides = [0]>(b)"
    path = write(tmp_path, f"(float[1,2,5] a) => (float[?,?,?] y) {{ b = Sin(a)  {pool}  y = Cos(pooled) }}")
    with pytest.raises(uffmig.InputError, match=r"model\.onnx: .* crashes on the MaxPool node pooled\."):
        uffmig.check(path)


def test_a_converter_that_crashes_leaves_the_model_unmended(tmp_path, monkeypatch):
    path = write(tmp_path, "(float[2] a) => (float[2] y) { y = Sign(a) }", opset=9)
    assert not uffmig.fix(path, tmp_path / "sound.onnx", target="7.2").blockers
    monkeypatch.setattr(onnx.version_converter, "convert_version", lambda *_: os.abort())
    assert uffmig.fix(path, tmp_path / "new.onnx", target="7.2").blockers


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_constants_whose_quotient_overflows_are_refused(op):
    node = onnx.helper.make_node(op, ["a", "b"], ["y"])
    with pytest.raises(NodeError, match="lowest integer by -1"):
        run_alone(node, {"a": np.int32([4, -(2**31)]), "b": np.int32([2, -1])}, 13)
    (result,) = run_alone(node, {"a": np.int32([4, -(2**31)]), "b": np.int32([-1, 2])}, 13)
    assert result.tolist() == {"Div": [-4, -(2**30)], "Mod": [0, 0]}[op]


def test_a_crash_in_folding_names_each_node(tmp_path, monkeypatch):
    file = UffFile()
    x = file.input("x", [-1, 3])
    for name, func in (("first", "exp"), ("second", "sin")):
        folded = file.node(name, "Unary", file.const(f"{name}/in", np.float32([1, 2, 3])), func=func)
        x = file.node(f"{name}/sum", "Binary", x, folded, func="add")
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: os.abort())
    with pytest.raises(uffmig.InputError, match=r"(?s)first: ONNX Runtime crashed.*second: ONNX Runtime crashed"):
        uffmig.convert(file.save(tmp_path / "m.uff", x), tmp_path / "m.onnx")


def test_a_crash_of_onnxs_checker_is_reported(tmp_path, monkeypatch):
    model = write(tmp_path, "(float[2] a) => (float[2] y) { y = Neg(a) }")
    monkeypatch.setattr(onnx.checker, "check_model", lambda *_: os.abort())
    with pytest.raises(uffmig.InputError, match=r"model\.onnx gives an invalid .* checker crashed"):
        uffmig.convert(model, tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()
