"""The model of the old parser against what the real one said, and the writer against NumPy. No GPU is needed."""

import json

import numpy as np
import pytest

import uffmig
from tests.old_parser.outcomes import STORED, predicted, prediction_for, registrations
from tests.old_parser.random_files import RandomFile
from tests.support.models import run_onnx
from uffmig.lowering.engine_reading import NARROWED


def test_the_model_gives_the_real_parsers_stored_outcomes(tmp_path):
    compared = 0
    for seed, outcomes in enumerate(json.loads(STORED.read_text())):
        graph = RandomFile(seed)
        path = graph.save(tmp_path / "m.uff")
        for registered, real in zip(registrations(graph), outcomes, strict=True):
            if real is not None:
                compared += 1
                assert predicted(prediction_for(path, registered)) == real, (seed, registered)
    assert compared > 500


@pytest.mark.parametrize("seed", range(60))
def test_a_fixed_file_passes_the_model_and_computes_its_graph(seed, tmp_path):
    graph = RandomFile(seed)
    fixed = uffmig.fix(graph.save(tmp_path / "m.uff"), tmp_path / "fixed.uff").path
    for registered in registrations(graph):
        assert not prediction_for(fixed, registered).refusals
    converted = uffmig.convert(fixed, tmp_path / "m.onnx", reading="engine")
    assert converted.readings is None or converted.readings.difference == NARROWED
    results = run_onnx(converted.path, {graph.input.name: graph.input.value})
    by_name = dict(zip((entry.name for entry in converted.outputs), results, strict=True))
    for x in graph.outputs:
        np.testing.assert_allclose(by_name[x.name].ravel(), x.value.ravel(), rtol=0, atol=2e-5 * np.abs(x.value).max())
