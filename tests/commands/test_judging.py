"""What counts as agreement."""

import numpy as np
import pytest

from tests.support.models import noise
from uffmig.comparison.differences import TOLERANCE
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
