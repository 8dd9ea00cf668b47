"""Whatever the damage, a reader gives a result or a refusal, and a refusal writes nothing. See scripts/fuzz."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uffmig
from tests.robustness.readers import READERS, attempt
from tests.support.samples import CLASSIFIER, SPLIT

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_damage_ends_in_a_result_or_a_refusal(reader, tmp_path):
    seeds, refused = reader.seeds(), Counter()

    @SEEDED
    @given(st.sampled_from(sorted(seeds)), st.integers(0, 2**32))
    def damage(seed, number):
        refused[attempt(reader, seeds[seed], tmp_path, random.Random(number))] += 1

    damage()
    assert min(refused[True], refused[False]) >= reader.least_of_each, (
        "the damage is too mild or too crude to reach far"
    )


@pytest.mark.parametrize("sample", [CLASSIFIER, SPLIT], ids=["uff", "pb"])
def test_a_file_that_is_cut_off_is_refused(sample, tmp_path):
    sound = sample.read_bytes()

    @SEEDED
    @given(st.integers(0, len(sound) - 20))  # a GraphDef ends with its version, which it can do without
    def cut(length):
        (tmp_path / sample.name).write_bytes(sound[:length])
        with pytest.raises(uffmig.InputError, match=sample.name):
            uffmig.convert(tmp_path / sample.name, tmp_path / "out" / "m.onnx", outputs=["output"], via="uffmig")

    cut()
    assert not (tmp_path / "out").exists()
