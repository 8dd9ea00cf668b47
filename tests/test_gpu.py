"""Engines on a real GPU, against TensorFlow's recorded outputs. These need no TensorFlow."""

import importlib.util

import numpy as np
import pytest
from onnx import helper

import uffmig
from tests.comparison.models import simple, split_models, upsampler
from tests.support.gpu import build_as_onnx, needs_gpu, needs_new_tensorrt
from tests.support.models import assert_same
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile
from uffmig.api.compare import compare
from uffmig.api.record import record
from uffmig.runtimes.base import RunError
from uffmig.runtimes.engine import EngineRuntime

pytestmark = needs_gpu

HAS_GRAPHS = importlib.util.find_spec("cuda") is not None


@pytest.mark.parametrize(("model", "plugin_map"), [(CLASSIFIER, None), (SPLIT, SPLIT_MAP)])
def test_engines_give_tensorflows_numbers(model, plugin_map, tmp_path):
    recorded = model.with_name("tensorflow.npz")
    report = uffmig.migrate(model, tmp_path, plugin_map=plugin_map, reference=recorded, max_batch=3)
    assert report.verdict == ("partly verified" if plugin_map else "verified")  # without the plugin's library
    assert [check.status for check in report.checks if check.name.startswith("Engine ")] == ["passed"] * 2
    assert len(report.speeds) == 1
    assert uffmig.load_report(tmp_path / "report.json") == report
    feed, expected = recording(model)
    assert_same(EngineRuntime(report.engine.path, ["output"]).run([feed])[0], expected)


def test_a_batch_past_the_profile_is_an_error(tmp_path):
    engine = build_as_onnx(CLASSIFIER, tmp_path, max_batch=2)
    with pytest.raises(RunError, match=r"take image of shape \[3, 24, 16, 3\]"):
        EngineRuntime(engine.path, ["output"]).run([recording(CLASSIFIER)[0]])


@needs_new_tensorrt
def test_a_model_that_amplifies_rounding_ends_with_an_engine_that_passes(tmp_path):
    rng, u = np.random.default_rng(0), UffFile()
    kernel = rng.random((1, 1, 512, 16), np.float32)
    u.node("lifted", "Binary", u.input("x", [-1, 24, 20, 512]), u.const("lift", np.float32(60)), func="add")
    u.node("sum", "Conv", "lifted", u.const("w", kernel), orders="N+C_+CK")
    u.node("y", "Binary", "sum", u.const("mean", 60.5 * kernel.sum((0, 1, 2))), func="sub")
    model = u.save(tmp_path / "m.uff", "y")
    usual, report = (uffmig.migrate(model, tmp_path, precise=choice) for choice in (False, None))
    assert report.checks[-1].status == "passed"
    assert report.engine.precise == (usual.checks[-1].status == "failed")
    assert [trace.first.name for trace in usual.traces] == ["y"] * report.engine.precise


def test_engines_agree_with_tensorflow_and_are_timed(tmp_path):
    engine = build_as_onnx(SPLIT, tmp_path)
    comparison = compare([SPLIT.with_name("tensorflow.npz"), engine.path, engine.path])
    assert comparison.verdict == "agree" and len(comparison.speeds) == 2
    for speed in comparison.speeds:
        assert 0 < speed.latency.median_ms <= speed.latency.p99_ms < 100
        assert (speed.cuda_graph is not None) == HAS_GRAPHS
        assert speed.items_per_second > 10 and speed.engine_bytes > 1000 and speed.device_bytes > 0


def test_a_swapped_port_and_a_wrong_resize_mode_are_named(tmp_path):
    good, bad = split_models(tmp_path)
    comparison = compare([SPLIT.with_name("tensorflow.npz"), good, bad], runtime="tensorrt", speed=False)
    assert [each.verdict for each in comparison.agreements] == ["agree", "differ"]
    assert "It reads split, but split_1 in good.onnx." in comparison.agreements[1].trace.clues
    assert comparison.agreements[1].trace.first.name.startswith("right/")
    models = [upsampler(tmp_path / f"{mode}.onnx", mode) for mode in ("nearest", "linear")]
    comparison = compare([models[0], *models], runtime=["onnxruntime", "tensorrt", "tensorrt"], speed=False)
    assert [each.verdict for each in comparison.agreements] == ["agree", "differ"]
    assert comparison.agreements[1].trace.first.name == "grow"


def test_an_engine_is_recorded_with_its_timings(tmp_path):
    engine = build_as_onnx(CLASSIFIER, tmp_path, max_batch=4)
    assert record(engine.path, tmp_path / "r.npz", max_batch=4).speed.batch == 4
    comparison = compare([tmp_path / "r.npz", CLASSIFIER])
    assert comparison.verdict == "agree" and comparison.speeds[0].latency.runs >= 100


@needs_new_tensorrt
def test_an_output_whose_size_depends_on_the_data(tmp_path):
    nodes = [
        *[("ReduceMean", "x", "mean", {"keepdims": 0}), ("Mul", "mean k", "size"), ("Cast", "size", "end", {"to": 7})],
        *[("Flatten", "x", "flat"), ("Slice", "flat zero end one", "y")],
    ]
    model = simple(tmp_path / "m.onnx", *nodes, k=np.float32([70]), zero=np.int64([0]), one=np.int64([1]))
    comparison = compare([model, model], runtime=["onnxruntime", "tensorrt"], max_batch=2)
    assert comparison.verdict == "agree" and comparison.speeds[0].cuda_graph is None


@needs_new_tensorrt
@pytest.mark.skipif(not HAS_GRAPHS, reason="needs cuda-bindings")
def test_an_engine_with_a_loop_is_timed_without_a_cuda_graph(tmp_path):
    sizes, values = [1, 3, 6, 4], helper.make_tensor_value_info
    body = helper.make_graph(
        [
            helper.make_node("Mul", ["old", "shrink"], ["new"]),
            helper.make_node("ReduceMax", ["new"], ["peak"], keepdims=0),
            helper.make_node("Greater", ["peak", "small"], ["go_on"]),
        ],
        "body",
        [values("round", 7, []), values("going", 9, []), values("old", 1, sizes)],
        [values("go_on", 9, []), values("new", 1, sizes)],
    )
    constants = {"most": np.int64(50), "yes": np.True_, "shrink": np.float32(0.5), "small": np.float32(0.01)}
    looping = simple(tmp_path / "loop.onnx", ("Loop", "most yes x", "y", {"body": body}), shape=sizes, **constants)
    straight = simple(tmp_path / "sin.onnx", ("Sin", "x", "y"))
    comparison = compare([looping, looping, straight], runtime=["onnxruntime", "tensorrt", "tensorrt"])
    assert comparison.agreements[0].verdict == "agree"
    assert [speed.cuda_graph is None for speed in comparison.speeds] == [True, False]


def test_a_damaged_engine_is_refused(tmp_path):
    engine = build_as_onnx(CLASSIFIER, tmp_path).path
    engine.write_bytes(engine.read_bytes()[:999])
    with pytest.raises(uffmig.InputError, match="record --script"):
        compare([CLASSIFIER, engine])
