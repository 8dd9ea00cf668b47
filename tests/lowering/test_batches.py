import itertools
import operator

import numpy as np
import pytest
import sympy

from uffmig.lowering.batches import Batches
from uffmig.lowering.tensor import BATCH, plain, whole_ratio

SYMBOL, WIDTH = sympy.symbols("batch width", positive=True, integer=True)
OTHERS = [0, 1, 4, 6, -2, np.int64(3), sympy.Rational(1, 2), WIDTH, 2 * SYMBOL, SYMBOL + 1]
OPERATORS = "add sub mul truediv floordiv mod lt le gt ge eq ne"


def outcome(compute, *sizes):
    try:
        return sympy.sympify(compute(*sizes))
    except (TypeError, ZeroDivisionError) as error:
        return type(error)


@pytest.mark.parametrize("name", OPERATORS.split())
def test_a_multiple_of_the_batch_computes_as_in_sympy(name):
    compute, multiples = getattr(operator, name), [(Batches(count), count * SYMBOL) for count in (1, 2, 12)]
    pairs = itertools.product(multiples, [*multiples, *zip(OTHERS, OTHERS, strict=True)])
    for (ours, theirs), (other, their_other) in pairs:
        assert outcome(compute, ours, other) == outcome(compute, theirs, their_other)
        assert outcome(compute, other, ours) == outcome(compute, their_other, theirs)


def test_equal_sizes_have_one_form_and_one_name():
    assert plain(BATCH + BATCH) == Batches(2) and isinstance(plain(BATCH * WIDTH / WIDTH), Batches)
    assert [str(plain(size)) for size in (SYMBOL, 12 * SYMBOL, -BATCH, BATCH / 2)] == [
        "batch",
        "12*batch",
        "-batch",
        "batch/2",
    ]


@pytest.mark.parametrize(
    ("size", "divisor", "ratio"), [(6, 3, 2), (7, 3, None), (3, 0, None), (2 * WIDTH, WIDTH, 2), (8, WIDTH, None)]
)
def test_whole_ratio(size, divisor, ratio):
    assert whole_ratio(size, divisor) == ratio
