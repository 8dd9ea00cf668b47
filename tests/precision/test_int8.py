import numpy as np
import onnx_ir as ir
import pytest

import uffmig
from tests.precision.harness import error_of, foreign, kernel, measured_ranges, noted, rewritten, write_cache
from tests.support.models import noise, run_onnx
from tests.support.samples import CLASSIFIER, recording
from uffmig.formats.calibration_caches import read_cache
from uffmig.transforms.precision.int8 import match_scales

TOLERANCE = 8e-2
FEED = {"x": noise(2, 4, 6, 5)}
BLOCK = """(float[N,4,6,5] x) => (float[N,4,6,5] y) {
    a = Conv(x, w1)  b = BatchNormalization(a, s, s, s, s)  c = Relu(b)
    d = Conv(c, w2)  e = BatchNormalization(d, t, t, t, t)  f = Conv(x, w3)  g = Add(e, f)  y = Relu(g)
}"""
ARRAYS = {"w1": kernel(8, 4, 1, 1), "w2": kernel(4, 8, 1, 1), "w3": kernel(4, 4, 1, 1)}
ARRAYS |= {"s": 0.1 + abs(noise(8)), "t": 0.1 + abs(noise(4))}


def quantized(path):
    """Each tensor that has a Q/DQ pair, with its scale."""
    nodes = [node for node in ir.load(path).graph if node.op_type == "QuantizeLinear"]
    assert all(not zero.any() and zero.dtype == np.int8 for zero in (n.inputs[2].const_value.numpy() for n in nodes))
    return {node.inputs[0].name: node.inputs[1].const_value.numpy() for node in nodes}


def rounded(array, peak):
    return np.rint(array / (peak / 127)).clip(-128, 127) * (peak / 127)


@pytest.fixture
def block(tmp_path):
    source = foreign(tmp_path / "m.onnx", BLOCK, 11, **ARRAYS)
    return source, measured_ranges(source, FEED)


def test_pairs_stand_before_layers_and_on_the_residual_input(block, tmp_path):
    source, ranges = block
    options = {"precision": "int8", "calibration": write_cache(tmp_path / "cache", ranges)}
    path, _ = rewritten(source, target="10.3", **options)
    scales, (native,) = quantized(path), run_onnx(path, FEED)
    assert scales.keys() == {"x", "c", "f", "w1", "w2", "w3"}
    assert scales["c"] == pytest.approx(ranges["c"] / 127)
    assert scales["w2"] == pytest.approx(abs(ARRAYS["w2"]).max((1, 2, 3)) / 127)
    assert 1e-3 < error_of(native, run_onnx(source, FEED)[0]) < TOLERANCE

    path, notes = rewritten(source, **options)
    assert quantized(path).keys() == {"x", "c", "f"} and noted(notes, "no INT8 convolution") == {"a", "d", "f"}
    assert error_of(run_onnx(path, FEED)[0], native) < 1e-6


@pytest.mark.parametrize(
    ("op", "shapes", "axis"),
    [
        ("MatMul", [(2, 6), (6, 9), (2, 9)], 1),
        ("Gemm", [(2, 6), (6, 9), (2, 9)], 1),
        ("Gemm<transB=1>", [(2, 6), (9, 6), (2, 9)], 0),
        ("Conv<group=4>", [(2, 4, 6, 5), (8, 1, 3, 2), (2, 8, 4, 4)], 0),
        ("ConvTranspose", [(2, 4, 6, 5), (4, 3, 3, 2), (2, 3, 8, 6)], 1),
        ("ConvTranspose<group=2>", [(2, 4, 6, 5), (4, 3, 3, 2), (2, 6, 8, 6)], None),
    ],
)
def test_weights_have_a_scale_for_each_output_channel(op, shapes, axis, tmp_path):
    x, w = noise(*shapes[0]), noise(*shapes[1]) ** 3
    text = f"(float{list(shapes[0])} x) => (float{list(shapes[2])} y) {{ y = {op}(x, w) }}"
    peaks = abs(w).max(tuple(k for k in range(w.ndim) if k != axis), keepdims=True)
    (expected,) = run_onnx(foreign(tmp_path / "numpy.onnx", text, w=rounded(w, peaks)), {"x": rounded(x, 2.0)})
    options = {"precision": "int8", "calibration": write_cache(tmp_path / "cache", {"x": 2.0})}
    for target in (None, "8.6"):
        path, _ = rewritten(foreign(tmp_path / "m.onnx", text, w=w), target=target, **options)
        assert error_of(run_onnx(path, {"x": x})[0], expected) < 1e-5


def test_a_pruned_channel_keeps_a_positive_scale(tmp_path):
    text, w = "(float[2,6] x) => (float[2,9] y) { y = MatMul(x, w) }", noise(6, 9) * np.arange(9, dtype="f4")
    cache = write_cache(tmp_path / "cache", {"x": 2})
    assert quantized(rewritten(foreign(tmp_path / "m.onnx", text, w=w), precision="int8", calibration=cache)[0])[
        "w"
    ].all()


def test_uncovered_tensors_are_reported_and_stay_float(block, tmp_path):
    source, ranges = block
    cache = write_cache(
        tmp_path / "cache", {"x": ranges["x"], "a": ranges["a"], "(Unnamed Layer* 2) [Scale]_output": 1}
    )
    path, notes = rewritten(source, precision="int8", calibration=cache)
    assert quantized(path).keys() == {"x"} and noted(notes, "has no range") == {"c"}
    assert any("2 of 3 layers" in note.message for note in notes)


def test_names_are_matched_and_ranges_implied(tmp_path):
    text = """(float[1,4,6,6] "in:0") => (float[1,4,6,6] y) {
        moved = Transpose<perm=[0,1,3,2]>("in:0")  "s:0", "s:1" = Split<axis=1>(moved)
        e = Exp(moved)  "t:0", "t:1" = Split<axis=1>(e)  t_1 = Exp(e)
        joined = Concat<axis=1>("s:0", "s:1")  six = Clip(t_1, zero, top)  filled = Pad(six, pads, top)
        before = Exp(six)  y = Pad(before, pads)
    }"""
    path = foreign(tmp_path / "m.onnx", text, zero=np.float32(0), top=np.float32(63.5), pads=np.zeros(8, np.int64))
    scales = match_scales(ir.load(path).graph, {"in": 1, "s": 2, "s_1": 3, "t_1": 4, "y:0": 5})
    expected = {"in:0": 1, "moved": 1, "s:0": 2, "s:1": 3, "joined": 3, "t_1": 4, "six": 0.5, "before": 5, "y": 5}
    assert {value.name: scale for value, scale in scales.items()} == expected


def test_a_classifier_gives_tensorflows_numbers(cli, tmp_path):
    feed, (expected,) = recording(CLASSIFIER)
    ranges = measured_ranges(uffmig.convert(CLASSIFIER, tmp_path / "m.onnx").path, feed)
    stored = CLASSIFIER.read_bytes()
    cache = write_cache(tmp_path / "cache", {name: peak for name, peak in ranges.items() if name.encode() in stored})
    outcome = cli("convert", CLASSIFIER, "-o", tmp_path / "q.onnx", "--precision", "int8", "--calibration", cache)
    assert outcome.status == 0 and "has no range" not in outcome.out + outcome.err
    assert 1e-4 < error_of(run_onnx(tmp_path / "q.onnx", feed)[0], expected) < TOLERANCE
    uffmig.build(tmp_path / "q.onnx", tmp_path / "q.engine", max_batch=2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--precision int8", "with --calibration"),
        ("--calibration cache", "Add --precision int8"),
        ("--precision fp16 --calibration cache", "Add --precision int8"),
        ("--precision int8 --calibration cache", "covers no layer"),
        ("--precision int8 --calibration absent", "Cannot read absent"),
        ("--precision int8 --calibration cache --target 7.2", "trtexec --int8 --calib=cache"),
    ],
)
def test_refusals_write_nothing(flags, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cache(tmp_path / "cache", {"other": 1})
    outcome = cli("convert", CLASSIFIER, "-o", "m.onnx", *flags.split())
    assert outcome.status == 2 and message in " ".join(outcome.err.split())
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize(
    ("header", "newline", "encoding"),
    [
        ("TRT-5105-EntropyCalibration2", "\n", "ascii"),
        ("TRT-100300-MinMaxCalibration", "\r\n", "utf-8-sig"),
        ("TRT-7000-LegacyCalibration", "\r\n", "utf-16"),
        ("1", "\n\n", "ascii"),
    ],
)
def test_caches_as_people_save_them(header, newline, encoding, tmp_path):
    lines = [
        header,
        "a:0: 3c010a14",
        "NMS_1: 1",
        "(Unnamed Layer* 5) [Shuffle]_output: 3F800000 ",
        "z: 0",
        "i: 7f800000",
    ]
    (tmp_path / "cache").write_bytes(newline.join(lines).encode(encoding))
    expected = {"a:0": 1 / 127, "(Unnamed Layer* 5) [Shuffle]_output": 1}
    assert read_cache(tmp_path / "cache") == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not a TensorRT calibration cache"),
        (b"\x08\x01\xff\x00", "is not a TensorRT calibration cache"),
        (b"a: 3c010a14\n", "is not a TensorRT calibration cache"),
        (b"1\na: 3c010a14\nb: 3c01", "cut off at line 3"),
        (b"1\na: 0.0078\n", "damaged or cut off at line 2"),
        (b"1\na: 3c010a14\na: 3d010a14\n", "second scale"),
    ],
)
def test_damaged_caches(content, message, tmp_path):
    (tmp_path / "cache").write_bytes(content)
    with pytest.raises(uffmig.InputError, match=message):
        read_cache(tmp_path / "cache")


def test_first_layers_whose_rounding_is_amplified_on_the_samples_stay_fp32(tmp_path):
    text = """(float[N,4,6,5] x) => (float[N,4,6,5] y) {
        a = Conv(x, w, lift)  b = Conv(a, same, drop)  c = Conv(b, w)  y = Conv(c, w) }"""
    lift, same = np.float32([90] * 4), np.eye(4, dtype=np.float32)[..., None, None]
    source = foreign(tmp_path / "m.onnx", text, w=ARRAYS["w3"], lift=lift, same=same, drop=-lift)
    options = {"precision": "int8", "calibration": write_cache(tmp_path / "cache", measured_ranges(source, FEED))}
    (expected,) = run_onnx(source, FEED)
    path, notes = rewritten(source, [FEED], **options)
    assert noted(notes, "amplifies rounding") == {"a", "b"} and {"b", "c"} <= quantized(path).keys()
    assert error_of(run_onnx(path, FEED)[0], expected) < TOLERANCE
    path, notes = rewritten(source, [FEED], all_layers=True, **options)
    assert "past the tolerance" in notes[0].message and error_of(run_onnx(path, FEED)[0], expected) > TOLERANCE


def test_an_old_upsample_keeps_its_meaning(tmp_path):
    """The converter of onnx 1.17 makes it half_pixel."""
    text = '(float[2,4,6,5] x) => (float[2,4,12,10] y) { c = Conv(x, w)  y = Upsample<mode = "linear">(c, s) }'
    source = foreign(tmp_path / "m.onnx", text, 9, w=ARRAYS["w3"], s=np.float32([1, 1, 2, 2]))
    cache = write_cache(tmp_path / "cache", {"x": abs(FEED["x"]).max()})
    path = uffmig.convert(source, tmp_path / "int8.onnx", precision="int8", calibration=cache, target="8.6").path
    assert error_of(run_onnx(path, FEED)[0], run_onnx(source, FEED)[0]) < TOLERANCE
