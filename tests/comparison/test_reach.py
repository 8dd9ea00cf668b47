"""The inputs reach faults that show only in one range, or only in a large batch."""

import numpy as np
import pytest
from PIL import Image

import uffmig
from tests.comparison.models import simple
from tests.support.frozen import freeze, tf
from tests.support.models import noise
from uffmig.api.compare import compare

HALVED = [("Cast", "t", "h", {"to": 10}), ("Cast", "h", "y", {"to": 1})]


def clip(path, low, high):
    return simple(path, ("Clip", "x low high", "y"), low=np.float32(low), high=np.float32(high))


@pytest.mark.parametrize(("low", "high", "span"), [(-6, 60, "[0, 255)"), (0, 6, "[-1, 1)"), (-60, 6, "[-128, 128)")])
def test_a_wrong_clip_shows_in_another_range(low, high, span, tmp_path):
    models = [clip(tmp_path / "a.onnx", -6, 6), clip(tmp_path / "b.onnx", low, high)]
    (agreement,) = compare(models).agreements
    assert agreement.verdict == "differ" and f"on inputs in {span}" in agreement.outputs[0].detail
    assert compare(models, value_range=(0, 1)).verdict == "agree"


def test_images_of_unknown_scaling_are_tried_in_each(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8)).save(tmp_path / "a.png")
    models = [clip(tmp_path / "a.onnx", 0, 6), clip(tmp_path / "b.onnx", 0, 60)]
    assert compare(models, images=tmp_path).verdict == "differ"
    assert compare(models, images=tmp_path, scale=1 / 255).verdict == "agree"


@pytest.mark.parametrize(
    "nodes",
    [
        [("Mul", "x large", "t")],
        [("Sqrt", "x", "t")],
        [("Mul", "x ten", "m"), ("Softmax", "m", "t")],
        [("Mul", "x ten", "m"), ("Cast", "m", "i", {"to": 7}), ("Gather", "table i", "t")],
    ],
    ids=["overflows", "not a number", "saturates", "does not run"],
)
def test_a_range_that_a_model_is_not_made_for_raises_no_alarm(nodes, tmp_path):
    constants = {"large": np.float32(1e3), "ten": np.float32(10), "table": noise(11)}
    exact = simple(tmp_path / "a.onnx", *nodes, ("Identity", "t", "y"), **constants)
    assert compare([exact, simple(tmp_path / "b.onnx", *nodes, *HALVED, **constants)]).verdict == "agree"


def test_nan_in_another_range_is_a_fault_in_fp32(tmp_path):
    guarded = simple(tmp_path / "a.onnx", ("Abs", "x", "t"), ("Sqrt", "t", "y"))
    assert compare([guarded, simple(tmp_path / "b.onnx", ("Sqrt", "x", "y"))]).verdict == "differ"


@pytest.mark.parametrize("items", [1, 3])
def test_own_inputs_are_batched(items, tmp_path):
    a, b = (
        simple(tmp_path / f"{len(axes)}.onnx", ("ReduceMean", "x", "m", {"axes": axes}), ("Sub", "x m", "y"))
        for axes in ([1], [0, 1])
    )
    np.save(tmp_path / "x.npy", noise(items, 3, 6, 4))
    assert compare([a, b], inputs=tmp_path / "x.npy", max_batch=8).verdict == "differ"
    assert compare([a, a], inputs=tmp_path / "x.npy", max_batch=8).verdict == "agree"


def test_the_largest_batch_is_run_or_said_to_be_too_large(tmp_path):
    whole = simple(tmp_path / "a.onnx", ("Sin", "x", "y"))
    ends = {"start": np.int64([0]), "end": np.int64([32])}
    cut = simple(tmp_path / "b.onnx", ("Slice", "x start end", "t"), ("Sin", "t", "y"), **ends)
    assert [compare([whole, cut], max_batch=size).verdict for size in (32, 33)] == ["agree", "differ"]
    assert "no batch above 4096" in compare([whole, whole], max_batch=10**6).compared_on


def test_a_gate_that_another_range_shuts_raises_no_alarm(tmp_path):
    weights = np.float32(np.random.default_rng(0).uniform(0.05, 0.15, (4, 5)))
    frozen = freeze(tmp_path / "gate.pb", lambda x: tf.sigmoid(-x @ weights) * tf.tanh(x @ weights), x=(None, 4))
    assert uffmig.compare([frozen.path, uffmig.convert(frozen.path, tmp_path / "m.onnx").path]).verdict == "agree"
