"""A sample of the mutants. `python -m tests.mutation` measures the rate on all of them."""

import pytest

from tests.mutation.networks import NETWORKS
from tests.mutation.trials import TOLERANCES, trials, verdict


@pytest.mark.parametrize("make", NETWORKS)
def test_faults_are_caught_and_the_sound_network_is_not(make, tmp_path):
    network = make(tmp_path, 0)
    assert [verdict(network, network.path, precision, 0) for precision in TOLERANCES] == ["agree"] * 2
    real = [trial for trial in trials(network, 0, every=7) if trial.is_real]
    assert len(real) >= 6
    assert [trial for trial in real if trial.verdict != "differ"] == []
