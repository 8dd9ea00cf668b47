"""Which reading of a UFF file a user gets, and what is said of the other."""

import numpy as np
import pytest

import uffmig
from tests.rcnn.definitions import softmax
from tests.support.frozen import freeze, tf
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile

KERNEL, IMAGES = noise(1, 1, 3, 4), noise(2, 9, 7, 3)
PLANAR, CALL = IMAGES.transpose(0, 3, 1, 2).copy(), {"uff_inputs": {"image": (3, 9, 7)}}
# The parser restores N,H,W,C, and then normalizes the third axis from the end.
COMPUTED = {"graph": softmax(IMAGES @ KERNEL[0, 0], 3), "engine": softmax(IMAGES @ KERNEL[0, 0], 1)}


def write(path, operation, *constants, **fields):
    file = UffFile()
    kernel = file.const("kernel", KERNEL)
    features = file.node("conv", "Conv", file.input("image", [-1, 9, 7, 3]), kernel, orders="N+C_+CK")
    first = [file.const("constant", constant) for constant in constants]
    return file.save(path, file.node("scores", operation, *first, features, **fields))


@pytest.fixture
def model(tmp_path):
    return write(tmp_path / "m.uff", "Softmax", axis=0, orders="N+C")


@pytest.fixture
def source(tmp_path):
    def build(image):
        return tf.nn.softmax(tf.nn.conv2d(image, KERNEL, 1, "VALID", name="conv"), name="scores")

    return freeze(tmp_path / "m.pb", build, image=[None, 9, 7, 3]).path


def record(path, reading):
    np.savez(path, image=IMAGES, scores=COMPUTED[reading])
    return path


@pytest.mark.parametrize(
    ("options", "chosen"),
    [({}, "graph"), ({"reading": "engine"}, "engine"), (CALL, "engine"), (CALL | {"reading": "graph"}, "graph")],
)
def test_the_engines_reading_is_the_default_where_the_deployment_is_known(options, chosen, model, tmp_path):
    converted = uffmig.convert(model, tmp_path / "m.onnx", **options)
    assert_same(run_onnx(converted.path, {"image": PLANAR if "uff_inputs" in options else IMAGES}), [COMPUTED[chosen]])
    assert (converted.readings.chosen, converted.readings.node) == (chosen, "scores")
    assert converted.readings.distance > 0.1


@pytest.mark.parametrize(
    "line", ["inspect", "convert -o m.onnx", "fix -o f.uff", "build -o m.engine", "record -o r.npz", "migrate -o out"]
)
def test_each_command_says_once_that_the_readings_differ(line, model, cli, monkeypatch):
    monkeypatch.chdir(model.parent)
    outcome = cli(*line.split(), model, "--uff-input=image,3,9,7")
    said = " ".join(outcome.out.split())
    assert outcome.status == 0 and said.count("The old engine differs from the graph") == 1
    assert "normalizes axis 3" in said and "normalizes axis 1" in said and "--reading graph gives" in said


def test_nothing_is_said_where_they_are_the_same(tmp_path):
    converted = uffmig.convert(write(tmp_path / "m.uff", "Activation", func="relu"), tmp_path / "m.onnx", **CALL)
    assert converted.readings is None and not [note for note in converted.notes if "reading" in note.message]


def test_a_file_that_the_parser_refuses_has_only_the_graphs_reading(tmp_path):
    model = write(tmp_path / "m.uff", "Binary", np.float32([1]), func="sub")
    converted = uffmig.convert(model, tmp_path / "m.onnx", **CALL)
    assert_same(run_onnx(converted.path, {"image": PLANAR}), [1 - IMAGES @ KERNEL[0, 0]])
    with pytest.raises(uffmig.InputError, match=r"(?s)--reading graph.*scores: .*constant on the left"):
        uffmig.convert(model, tmp_path / "m.onnx", reading="engine")


def test_check_blocks_what_is_refused_and_warns_of_what_is_misread(model, cli, tmp_path):
    misread = uffmig.check(model, target="8.5")
    assert not misread.blockers and [(each.rule, each.node) for each in misread.warnings] == [("uff-differs", "scores")]
    refused = write(tmp_path / "r.uff", "Binary", np.float32([1]), func="sub")
    assert [(each.rule, each.node) for each in uffmig.check(refused, target="8.5").blockers] == [
        ("uff-refused", "scores")
    ]
    fixed = uffmig.fix(refused, tmp_path / "fixed.uff").path
    assert [cli("check", path, "--target=8.5").status for path in (model, refused, fixed)] == [0, 1, 0]


def test_tensorflow_shows_a_bug_in_production(model, source, tmp_path):
    report = uffmig.migrate(model, tmp_path / "out", source=source)
    evidence = " ".join(report.conversion.readings.evidence)
    assert "TensorFlow matches the graph's reading" in evidence and "bug in production: at scores" in evidence
    assert "bug in production" in (tmp_path / "out/report.html").read_text()
    assert uffmig.load_report(tmp_path / "out/report.json") == report


def test_a_tensorflow_that_does_not_load_is_a_task(model, source, tmp_path, monkeypatch):
    (tmp_path / "tensorflow.py").write_text("raise AttributeError('built for another NumPy')")
    monkeypatch.syspath_prepend(tmp_path)  # which only the worker's process imports from
    report = uffmig.migrate(model, tmp_path / "out", source=source)
    (match,) = (check for check in report.checks if check.name == "ONNX Runtime matches TensorFlow")
    assert match.status == "not run" and "another NumPy" in match.detail and "pip install" in match.detail
    with pytest.raises(uffmig.MissingComponentError, match="installed but does not load"):
        uffmig.convert(source, tmp_path / "m.onnx", via="tf2onnx")


def test_the_engines_reading_does_not_fail_against_tensorflow(model, source, tmp_path):
    report = uffmig.migrate(model, tmp_path / "out", source=source, **CALL)
    (match,) = (check for check in report.checks if check.name.startswith("ONNX Runtime matches"))
    assert match.status == "not run" and "bug in production" in " ".join(report.conversion.readings.evidence)


@pytest.mark.parametrize("reading", COMPUTED)
def test_a_recording_chooses_the_reading(reading, model, tmp_path):
    report = uffmig.migrate(model, tmp_path / "out", reference=record(tmp_path / "old.npz", reading))
    assert report.conversion.readings.chosen == reading and report.verdict != "failed"
    assert_same(run_onnx(report.conversion.path, {"image": IMAGES}), [COMPUTED[reading]])


def test_compare_names_the_reading_that_would_agree(model, tmp_path):
    comparison = uffmig.compare([record(tmp_path / "old.npz", "engine"), model])
    assert comparison.verdict == "differ"
    assert [note for note in comparison.notes if "old.npz matches the engine's reading" in note.message]
