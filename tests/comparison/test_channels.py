"""Large values do not hide small ones, and the rounding of small ones is no fault."""

import numpy as np
import pytest

from tests.comparison.models import simple
from tests.support.models import noise
from uffmig.api.compare import compare
from uffmig.comparison.differences import Flaw, difference, flaw_of

FP32, FP16 = 2e-4, 1e-2
ROUNDINGS = [(FP32, 2e-5), (FP16, 1e-3)]  # each tolerance, with an engine's error


def rounded(array, size):
    return np.float32(array + size * np.abs(array).max() * noise(*array.shape, seed=9) / 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rows_of(logits):
    return np.float32(sigmoid(logits) * [640, 480, 90, 60, 1, 1, 1])


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 0, 1)])
@pytest.mark.parametrize(("tolerance", "size"), ROUNDINGS)
def test_pixels_do_not_hide_scores(order, tolerance, size):
    logits = noise(3, 20, 7)
    expected, got = rows_of(logits), rows_of(rounded(logits, size))
    assert difference("y", got.transpose(order), expected.transpose(order), tolerance).passes
    got[1, 8, 5] += 0.03
    found = difference("y", got.transpose(order), expected.transpose(order), tolerance)
    assert not found.passes and found.place == f"y[{', '.join('5' if axis == 2 else ':' for axis in order)}]"


def test_beside_exact_boxes_scores_get_the_plain_tolerance():
    expected = rows_of(noise(3, 20, 7))
    assert not difference("y", expected + np.float32([0] * 6 + [5e-4]), expected, FP32).passes


@pytest.mark.parametrize(("tolerance", "size"), ROUNDINGS)
@pytest.mark.parametrize("shape", [(1, 300), (5, 300), (2, 9, 7, 60)])
@pytest.mark.parametrize(
    "activation",
    [
        lambda x: np.maximum(x, 0),
        lambda x: np.maximum(x, x / 100),
        lambda x: x * sigmoid(x),
        lambda x: sigmoid(x - 3),
        lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    ],
    ids=["relu", "leaky", "swish", "sigmoid", "softmax"],
)
def test_nearly_dead_channels_and_tiny_probabilities_may_round(activation, shape, tolerance, size):
    for seed in range(10):
        sums = noise(*shape, seed=seed) / 2 + 2 * noise(shape[-1], seed=seed) - 1
        assert difference("y", activation(rounded(sums, size / 2)), activation(sums), tolerance).passes


@pytest.mark.parametrize("mask", [-1e4, -1e9, -np.inf])
@pytest.mark.parametrize("moves", [False, True])
def test_masks_hide_nothing_and_must_stay(mask, moves):
    marks = noise(4, 12, seed=1) > 0.5 if moves else np.arange(12) > 9
    masks, logits = np.where(marks, np.float32(mask), np.float32(0)), noise(4, 12)
    expected = logits + masks
    assert flaw_of(list(expected), FP32) is None
    assert flaw_of([logits[0] + masks] * 2, FP32) is Flaw.FLAT
    assert difference("y", rounded(logits, 2e-5) + masks, expected, FP32).passes
    for wrong in (logits * 1.01 + masks, logits, logits + np.roll(masks, 1, -1)):
        assert not difference("y", wrong, expected, FP32).passes


def test_a_small_channel_can_show_the_response():
    assert flaw_of(list(np.hstack([np.full((5, 1), 4e3), noise(5, 3)])), FP16) is None
    assert flaw_of(list(np.hstack([np.full((5, 1), 4e3), 1 + noise(5, 3) / 50])), FP16) is Flaw.FLAT


def test_compare_names_the_channel(tmp_path):
    a, b = (
        simple(tmp_path / f"{last}.onnx", ("Mul", "x k", "y"), shape=("n", 4), k=np.float32([1e5, 1e5, 1, last]))
        for last in (1, 2)
    )
    (agreement,) = compare([a, b]).agreements
    assert agreement.verdict == "differ" and "in y[:, 3]" in agreement.outputs[0].detail


def test_compare_takes_a_mask_of_minus_infinity(tmp_path, cli):
    model = simple(tmp_path / "m.onnx", ("Add", "x k", "y"), shape=("n", 4), k=np.float32([0, 0, 0, -np.inf]))
    assert cli("compare", model, model, "--json", "--html", tmp_path / "r.html").status == 0
