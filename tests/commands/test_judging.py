"""What counts as agreement."""

import numpy as np
import pytest

from tests.support.models import noise
from uffmig.comparison.differences import TOLERANCE, Flaw
from uffmig.comparison.judge import Judge

FLOATS, CLASSES = noise(4, 50), np.arange(200).reshape(4, 50)


def changed(array, value):
    copy = array.copy()
    copy[1, 2] = value
    return copy


@pytest.mark.parametrize(
    ("got", "expected", "passes"),
    [
        (FLOATS * np.float32(1.0001), FLOATS, True),
        (FLOATS * np.float32(1.0003), FLOATS, False),
        (FLOATS[:, None], FLOATS, True),
        (FLOATS.reshape(50, 4), FLOATS, False),
        (changed(FLOATS, np.nan), FLOATS, False),
        (changed(FLOATS, np.nan), changed(FLOATS, np.nan), False),
        (FLOATS, FLOATS * 0, False),
        (CLASSES.astype(np.int32), CLASSES, True),
        (changed(CLASSES, 0), CLASSES, False),
    ],
)
def test_agreement(got, expected, passes):
    assert Judge(["y"], TOLERANCE).differ([[got]], [[expected]]) != passes


@pytest.mark.parametrize(
    ("batches", "model", "flaw"),
    [
        ([1, 1, 2], np.sin, None),
        ([3], np.sin, None),
        ([1], np.sin, Flaw.ONE_INPUT),
        ([1, 1, 2], lambda x: 0 * x + 3, Flaw.FLAT),
        ([4, 4], lambda x: FLOATS, Flaw.FLAT),
        ([1, 1], lambda x: np.flatnonzero(x > 0), None),
        ([1, 1], lambda x: x[x > 0] * np.nan, Flaw.NOT_FINITE),
    ],
    ids=["runs", "items", "one item", "constant", "rows are no items", "its size responds", "but not as NaN"],
)
def test_what_counts_as_evidence(batches, model, flaw):
    rng = np.random.default_rng(0)
    feeds = [{"x": rng.normal(size=(batch, 50))} for batch in batches]
    results, judge = [[model(feed["x"])] for feed in feeds], Judge(["y"], TOLERANCE)
    flaws = judge.flaws(feeds, results)
    assert flaws.get("y") is flaw
    assert (judge.rule(results, results, flaws)[0].outcome == "agree") == (flaw is None)


def test_a_size_that_follows_only_the_batch_is_no_response():
    feeds = [{"x": noise(batch, 3), "gain": noise(5)} for batch in (1, 1, 2)]
    results = [[np.full_like(feed["x"], 3)] for feed in feeds]
    assert Judge(["y"], TOLERANCE).flaws(feeds, results) == {"y": Flaw.FLAT}
