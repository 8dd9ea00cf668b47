"""An old engine's outputs, in the forms that TensorRT 8.5 gives them."""

import numpy as np
import pytest

from tests.support.models import assert_same, noise
from uffmig import Binding
from uffmig.runtimes.engine import as_declared

X, COUNTS, ANCHORS = noise(2, 5, 4, 3), np.int32([7, 0]).reshape(2, 1, 1, 1), noise(1, 2, 6)
CASES = {
    "padded with ones": (X.reshape(2, 60, 1, 1), ("batch", 60), X.reshape(2, 60)),
    "other axes": (X, ("batch", 20, 3), X.reshape(2, 20, 3)),
    "another layout stays": (X, ("batch", 3, 5, 4), X),
    "another layout of one item stays": (X[:1], ("batch", 3, 5, 4), X[:1]),
    "another size stays": (X, ("batch", 59), X),
    "a count declared as float32": (COUNTS.view(np.float32), ("batch", 1, 1, 1), COUNTS),
    "indices": (COUNTS, ("batch",), np.int64([7, 0])),
    "a constant for each item": (np.tile(ANCHORS, (3, 1, 1)), (1, 2, 6), ANCHORS),
}


@pytest.mark.parametrize(("given", "shape", "expected"), CASES.values(), ids=CASES)
def test_outputs_take_the_graphs_form(given, shape, expected):
    assert_same([as_declared(given, Binding(name="y", dtype=expected.dtype.name, shape=shape))], [expected])


def test_real_floats_are_not_read_as_integers():
    assert_same([as_declared(X, Binding(name="y", dtype="int32", shape=("batch", 5, 4, 3)))], [X])
