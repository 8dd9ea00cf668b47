import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest

import uffmig
from tests.detectors.files import NMS, published_ssd, published_ssd_results
from tests.precision.harness import error_of, foreign, kernel, measured_ranges, noted, rewritten
from tests.rcnn.test_networks import CASES
from tests.support.models import noise, run_onnx
from tests.support.samples import CLASSIFIER, ROOT, recording
from uffmig.comparison.detections import Detector
from uffmig.formats.onnx_editor import infer_types
from uffmig.transforms.precision.ranges import measure_peaks

TOLERANCE = 1e-2
FEED = {"x": noise(2, 3, 6, 4)}
WEIGHTS = {"w1": kernel(5, 3, 1, 1), "w2": kernel(7, 5, 1, 1)}


def halves(path):
    return {v.name for node in ir.load(path).graph for v in node.outputs if v.dtype == ir.DataType.FLOAT16}


def between_layers(folder, body, opset=13, **arrays):
    """`body` computes b from a."""
    text = f"(float[N,3,6,4] x) => (float[N,7,H,W] y) {{ a = Conv(x, w1) {body} y = Conv(b, w2) }}"
    return foreign(folder / "m.onnx", text, opset, **WEIGHTS | arrays)


def test_a_classifier_gives_tensorflows_numbers(cli, tmp_path):
    outcome = cli("convert", CLASSIFIER, "-o", tmp_path / "m.onnx", "--precision", "fp16")
    assert outcome.status == 0 and "FP16: " in outcome.out + outcome.err
    feed, (expected,) = recording(CLASSIFIER)
    (got,) = run_onnx(tmp_path / "m.onnx", feed)
    assert got.dtype == np.float32 and 0 < error_of(got, expected) < TOLERANCE
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert {node.output[0] for node in graph.node if node.op_type in ("Conv", "MatMul")} <= halves(tmp_path / "m.onnx")
    assert {tensor.name for tensor in graph.initializer} <= {name for node in graph.node for name in node.input}
    uffmig.build(tmp_path / "m.onnx", tmp_path / "m.engine")


def test_a_detector_decodes_and_suppresses_in_fp32(tmp_path):
    path = uffmig.convert(published_ssd(tmp_path / "m.uff"), tmp_path / "m.onnx", precision="fp16").path
    assert {name.split("/")[0].rstrip("012") for name in halves(path)} == {"Input", "trunk", "loc", "conf"}
    images = noise(2, 3, 10, 10)
    detector = Detector(False, NMS["confidenceThreshold"], NMS["nmsThreshold"])
    tally = detector.tally([run_onnx(path, {"Input": images})], [published_ssd_results(images)], TOLERANCE)
    assert tally.passes and tally.matched > 20
    uffmig.build(path, tmp_path / "m.engine", max_batch=2)


@pytest.mark.parametrize(
    ("body", "arrays", "kept"),
    [
        ("c = Relu(a) b = Add(c, a)", {}, ""),
        ("s = Shape(a) c = Tanh(a) b = Reshape(c, s)", {}, ""),
        ("b = Resize(a, , k)", {"k": np.float32([1, 1, 2, 3])}, ""),
        ("k = Constant<value = float {0.3}>() b = Mul(a, k)", {}, ""),
        ("c = Mul(a, k) d = Floor(c) e = Sub(d, k) b = Div(e, k)", {"k": np.float32(3001)}, "cdeb"),
        ("c = Mul(a, a) d = Max(c, k) e = Sqrt(d) b = Div(a, e)", {"k": np.float32(1e-12)}, "cdeb"),
        ("c = Max(a, k) b = Relu(c)", {"k": np.float32(-1e38)}, "cb"),
    ],
)
def test_what_stays_fp32_between_layers(body, arrays, kept, tmp_path):
    source = between_layers(tmp_path, body, **arrays)
    path, notes = rewritten(source, [FEED], precision="fp16")
    assert noted(notes, "needs its digits") == set(kept)
    assert halves(path).isdisjoint(kept) and {"a", "y/fp16", *({"b"} - set(kept))} <= halves(path)
    assert error_of(run_onnx(path, FEED)[0], run_onnx(source, FEED)[0]) < TOLERANCE


def test_branches_read_float32(tmp_path):
    body = """c = Relu(a)  m = ReduceMax<keepdims=0>(x)  t = Greater(m, k)
        b = If(t) <then_branch = one () => (float[N,5,6,4] p) { p = Neg(c) },
                   else_branch = two () => (float[N,5,6,4] q) { q = Abs(a) }>"""
    source = between_layers(tmp_path, body, k=np.float32(1))
    path, notes = rewritten(source, [FEED], precision="fp16")
    assert halves(path) == {"b/fp16", "y/fp16"} and noted(notes, "an If") == {"a"}
    for feed in (FEED, {"x": FEED["x"] / 9}):
        assert error_of(run_onnx(path, feed)[0], run_onnx(source, feed)[0]) < TOLERANCE


def test_a_two_stage_detector_keeps_its_proposals_exact(tmp_path):
    case = CASES["faster"]
    conversion = uffmig.convert(case.save(tmp_path), tmp_path / "m.onnx", precision="fp16", reading="graph")
    narrow = halves(conversion.path)
    assert {"bn", "head_conv/convolution/Conv"} <= narrow
    assert not [name for name in narrow if name.startswith("proposal")]
    for got, expected in zip(run_onnx(conversion.path, case.feed), case.expected(), strict=True):
        assert error_of(got, expected) < TOLERANCE
    uffmig.build(conversion.path, tmp_path / "m.engine", max_batch=2)


def test_a_batch_norm_with_a_huge_variance_is_fp16_and_finite(tmp_path):
    gamma, beta, mean, variance = 1 + noise(5), noise(5, seed=1), 90 * noise(5, seed=2), np.float32([1e6] * 5)
    body, w1 = "b = BatchNormalization<epsilon=0.001>(a, g, o, m, v)", kernel(5, 3, 1, 1, gain=1000)
    path, _ = rewritten(
        between_layers(tmp_path, body, 11, w1=w1, g=gamma, o=beta, m=mean, v=variance), [FEED], precision="fp16"
    )
    a = np.moveaxis(FEED["x"], 1, 3) @ w1.squeeze().T
    expected = ((a - mean) / np.sqrt(variance) * gamma + beta) @ WEIGHTS["w2"].squeeze().T
    assert "b" in halves(path) and error_of(run_onnx(path, FEED)[0], np.moveaxis(expected, 3, 1)) < TOLERANCE


@pytest.mark.parametrize(("gain", "feeds"), [(1e3, []), (3e4, [FEED]), (2e-4, [{"x": FEED["x"] / 10}])])
def test_what_leaves_the_range_on_the_samples_stays_fp32(gain, feeds, tmp_path):
    source = between_layers(tmp_path, "c = Mul(a, k) d = Div(c, k) b = Relu(d)", k=np.float32(gain))
    path, notes = rewritten(source, feeds, precision="fp16")
    assert noted(notes, "too large or too small") == {"c", "d"} and {"a", "b"} <= halves(path)
    feed = feeds[0] if feeds else {"x": 255 * FEED["x"].clip(0, 1)}
    assert error_of(run_onnx(path, feed)[0], run_onnx(source, feed)[0]) < TOLERANCE


def test_first_layers_whose_rounding_is_amplified_stay_fp32(tmp_path):
    text = """(float[N,3,6,4] x) => (float[N,7,6,4] y) {
        a = Conv(x, w1, lift)  b = Sub(a, drop)  c = Conv(b, w)  d = Conv(c, w)  y = Conv(d, w2) }"""
    lift = np.float32([500] * 5)
    source = foreign(tmp_path / "m.onnx", text, w=kernel(5, 5, 1, 1), lift=lift, drop=lift[0], **WEIGHTS)
    path, notes = rewritten(source, [FEED], precision="fp16")
    assert noted(notes, "amplifies rounding") == {"a", "b"} and halves(path) == {"b/fp16", "c", "d", "y/fp16"}
    assert error_of(run_onnx(path, FEED)[0], run_onnx(source, FEED)[0]) < TOLERANCE


def test_a_plugin_gets_float32_and_what_follows_is_not_called_checked(tmp_path):
    text = """(float[N,3,6,4] x) => (float[N,7,6,4] y) <float[N,5,6,4] b>
        { a = Conv(x, w1)  b = private.Relu(a)  y = Conv(b, w2) }"""
    path, notes = rewritten(foreign(tmp_path / "m.onnx", text, **WEIGHTS), builds=False, precision="fp16")
    (plugin,) = [node for node in ir.load(path).graph if node.domain]
    assert plugin.inputs[0].dtype == plugin.outputs[0].dtype == ir.DataType.FLOAT
    assert noted(notes, "not checked for overflow") == {"y"}


def test_peaks_are_those_of_numpy(tmp_path):
    source = between_layers(tmp_path, "c = Relu(a) b = Neg(c)")
    infer_types(model := ir.load(source))
    assert measure_peaks(model, [{"x": FEED["x"] / 2}, FEED]) == pytest.approx(measured_ranges(source, FEED))


def test_fp32_says_what_is_narrower_and_fp16_twice_changes_nothing(tmp_path):
    source = between_layers(tmp_path, "b = Relu(a)")
    assert rewritten(source, builds=False, precision="fp32")[1] == []
    half = rewritten(source, builds=False, precision="fp16")[0].rename(tmp_path / "half.onnx")
    assert {"a", "b"} <= noted(rewritten(half, builds=False, precision="fp32")[1], "does not widen")
    path, (note,) = rewritten(half, builds=False, precision="fp16")
    assert "changes nothing" in note.message and halves(path) == halves(half)


def test_fp32_does_not_load_a_runtime():
    code = "import sys, uffmig.transforms.precision.options; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
