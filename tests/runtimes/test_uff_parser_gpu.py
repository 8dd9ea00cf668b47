"""The real UFF parser, through the worker, against TensorFlow's recorded outputs and NumPy."""

import os
import subprocess

import numpy as np
import pytest

import uffmig
from tests.precision.harness import measured_ranges, write_cache
from tests.support.gpu import OLD, needs_split_plugin, needs_uff_parser, old_tensorrt
from tests.support.models import assert_same, noise
from tests.support.real_parser import parse_uff
from tests.support.samples import CLASSIFIER, ROOT, SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile
from tests.user_reports.models import conv_node, convolved, one_conv
from uffmig.formats.recordings import load_recording
from uffmig.runtimes.base import RunError
from uffmig.runtimes.engine import EngineRuntime, OldEngine
from uffmig.runtimes.recorder.kit import write_recorder

pytestmark = needs_uff_parser

FLAGS = [
    *(f"--tensorrt={python}" for python in OLD["tensorrt"]),
    *(f"--plugin-lib={path}" for path in OLD["plugin_libs"]),
]
INTERLEAVED = {"x": ((8, 6, 3), "NHWC")}


def refused(path):
    file = UffFile()
    x = file.input("x", [-1, 8, 6, 3])
    return file.save(path, file.node("y", "Binary", file.const("one", np.float32([1])), x, func="sub"))


def aborting(path):
    """The parser asserts that a kernel is a Const."""
    file = UffFile()
    x, kernel = file.input("x", [-1, 8, 6, 3]), file.node("read", "Identity", file.const("w", noise(3, 3, 3, 4)))
    return file.save(path, file.node("y", "Conv", x, kernel, orders="N+C_+CK"))


@needs_split_plugin
@pytest.mark.parametrize("bind", [[], ["--bind=index"], ["--bind=slices"]], ids=["concat", "index", "slices"])
def test_the_split_sample_is_verified(bind, cli, tmp_path):
    recorded = SPLIT.with_name("tensorflow.npz")
    line = ["migrate", SPLIT, "-p", SPLIT_MAP, "--reference", recorded, "--max-batch", 3, "-o", tmp_path, *bind]
    outcome = cli(*line, *FLAGS)
    assert outcome.status == 0 and "Verified" in outcome.out, outcome.out + outcome.err
    report = uffmig.load_report(tmp_path / "report.json")
    assert [speed.label for speed in report.speeds] == ["model.engine", "model.fixed.engine"]
    feed, expected = recording(SPLIT)
    assert_same(EngineRuntime(report.uff_engine.path, ["output"], old_tensorrt()).run([feed])[0], expected)


def test_a_plugin_that_no_library_has_is_no_failure(tmp_path):
    (tmp_path / "config.py").write_text(SPLIT_MAP.read_text().replace("Split_TRT", "Cut_TRT"))
    options = {"plugin_map": tmp_path / "config.py", "reference": SPLIT.with_name("tensorflow.npz"), "max_batch": 3}
    report = uffmig.migrate(SPLIT, tmp_path / "out", **options, **OLD)
    (built,) = (check for check in report.checks if check.name == "Fixed UFF's engine builds")
    assert (built.status, report.verdict, report.uff_engine) == ("not run", "partly verified", None)
    assert "Cut_TRT" in built.detail and "--plugin-lib" in built.detail


def test_the_old_and_the_new_engine_stand_side_by_side(tmp_path):
    converted = uffmig.convert(CLASSIFIER, tmp_path / "m.onnx").path
    models = [CLASSIFIER.with_name("tensorflow.npz"), CLASSIFIER, converted]
    comparison = uffmig.compare(models, runtime=() if OLD["tensorrt"] else "tensorrt", max_batch=2, **OLD)
    assert comparison.verdict == "agree"
    assert ["UFF parser" in model.runtime for model in comparison.models] == [False, True, False]
    assert [(speed.label, speed.batch) for speed in comparison.speeds] == [("model.uff", 2), ("m.onnx", 2)]
    assert all(0 < speed.latency.median_ms < 100 for speed in comparison.speeds)


def test_build_gives_an_implicit_batch_and_takes_the_registered_layout(tmp_path):
    model, images = one_conv(tmp_path / "m.uff", [-1, 8, 6, 3]), noise(3, 8, 6, 3)
    engine = uffmig.build(model, tmp_path / "m.engine", max_batch=2, uff_inputs={"x": (3, 8, 6)}, **OLD)
    assert engine.inputs[0].shape == ("batch", 3, 8, 6) and "implicit" in engine.notes[-1].message
    feed = {"x": images.transpose(0, 3, 1, 2)}
    assert_same(OldEngine(engine, engine.outputs, old_tensorrt(), {}).run([feed])[0], [np.float32(convolved(images))])
    with pytest.raises(RunError, match="up to 2 items"):
        EngineRuntime(engine.path, ["y"], old_tensorrt()).run([feed])


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_lower_precision_is_recorded(precision, tmp_path):
    recorded, options = CLASSIFIER.with_name("tensorflow.npz"), {"precision": precision}
    if precision == "int8":
        ranges = measured_ranges(uffmig.convert(CLASSIFIER, tmp_path / "m.onnx").path, recording(CLASSIFIER)[0])
        options["calibration"] = write_cache(tmp_path / "cache", ranges)
    uffmig.record(CLASSIFIER, tmp_path / "r.npz", runtime="tensorrt", inputs=recorded, **options, **OLD)
    found = load_recording(tmp_path / "r.npz")
    assert found.precision == precision and "UFF parser" in found.runtime
    got = np.concatenate([results[0] for results in found.results])
    (expected,) = recording(CLASSIFIER)[1]
    assert np.abs(got - expected).max() < {"fp16": 1e-2, "int8": 8e-2}[precision] * expected.max()


def test_a_detectors_count_is_read_as_an_integer(tmp_path):
    model = ROOT / "samples/ssd/ssd.uff"
    uffmig.record(model, tmp_path / "r.npz", runtime="tensorrt", **OLD)
    counts = [results[1] for results in load_recording(tmp_path / "r.npz").results]
    assert all(count.dtype == np.int32 and count.min() > 0 for count in counts)
    assert uffmig.compare([tmp_path / "r.npz", model]).verdict == "agree"


def test_a_refusal_is_quoted_and_build_goes_through_onnx(tmp_path):
    model, x = refused(tmp_path / "m.uff"), noise(1, 8, 6, 3)
    with pytest.raises(uffmig.InputError, match=r"UFF parser .* refuses .*m\.uff: .*constant left"):
        uffmig.compare([model, model], runtime="tensorrt", **OLD)
    engine = uffmig.build(model, tmp_path / "m.engine", **OLD)
    assert "constant left" in engine.notes[0].message and "explicit" in engine.notes[0].message
    assert_same(EngineRuntime(engine.path, ["y"], old_tensorrt()).run([{"x": x}])[0], [1 - x])


def test_parsing_alone_tells_the_layers_and_outlives_an_abort(tmp_path):
    trt, file = old_tensorrt(), UffFile()
    good = file.save(tmp_path / "good.uff", conv_node(file, "y", file.input("x", [-1, 8, 6, 3]))).read_bytes()
    with trt.worker() as before:
        pass
    crashed = parse_uff(trt, aborting(tmp_path / "a.uff").read_bytes(), INTERLEAVED, forked=True)
    assert crashed.outcome == "aborted" and "isRegisteredConst" in crashed.said
    declined = parse_uff(trt, refused(tmp_path / "r.uff").read_bytes(), INTERLEAVED)
    assert declined.outcome == "refused" and "constant left" in declined.said
    assert before.is_alive
    parsed = parse_uff(trt, good, INTERLEAVED)
    assert (parsed.outcome, parsed.inputs, parsed.outputs) == ("parsed", (("x", (8, 6, 3)),), (("y", (6, 4, 32)),))
    (convolution,) = (layer for layer in parsed.layers if layer.type == "CONVOLUTION")
    assert (convolution.inputs[0][1], convolution.outputs[0][1]) == ((3, 8, 6), (32, 6, 4))


def test_the_recorder_builds_a_uff_file(tmp_path):
    feed, (expected,) = recording(CLASSIFIER)
    script, _ = write_recorder(tmp_path / "kit", uffmig.inspect(CLASSIFIER).inputs, ["output"], [feed])
    line = [old_tensorrt().python, script, CLASSIFIER, "--uff-input=image,3,24,16", "--max-batch=2", "--save-engine=e"]
    environment = os.environ | {"PYTHONPATH": ""} if OLD["tensorrt"] else None
    subprocess.run(line, cwd=tmp_path, env=environment, check=True)
    found = load_recording(tmp_path / "recording.npz")
    assert_same([results[0].reshape(-1, 10) for results in found.results], [expected[:2], expected[2:]])
    assert len(found.latencies_ms) == 200 and min(found.latencies_ms) > 0
    assert uffmig.compare([tmp_path / "recording.npz", tmp_path / "e"], speed=False, **OLD).verdict == "agree"


def test_an_abort_is_an_error_with_the_parsers_words(cli, tmp_path):
    """This ends the worker, so it comes last."""
    model = aborting(tmp_path / "m.uff")
    outcome = cli("compare", model, model, "--runtime=tensorrt", *FLAGS)
    said = " ".join(outcome.err.split())
    assert outcome.status == 2 and "aborted" in said and "SIGABRT" in said and "isRegisteredConst" in said
