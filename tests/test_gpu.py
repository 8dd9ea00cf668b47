"""Engines on a real GPU, against TensorFlow's recorded outputs. These need no TensorFlow."""

import numpy as np
import pytest

import uffmig
from tests.support.models import assert_same
from tests.support.samples import CLASSIFIER, SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile
from uffmig.engines.device import Device
from uffmig.runtimes.base import RunError
from uffmig.runtimes.engine import EngineRuntime

try:
    Device()
except uffmig.MissingComponentError as reason:
    pytestmark = pytest.mark.skip(reason=str(reason))


@pytest.mark.parametrize(("model", "plugin_map"), [(CLASSIFIER, None), (SPLIT, SPLIT_MAP)])
def test_engines_give_tensorflows_numbers(model, plugin_map, tmp_path):
    report = uffmig.migrate(model, tmp_path, plugin_map=plugin_map, max_batch=3)
    assert {check.status for check in report.checks if "ngine matches" in check.name} == {"passed"}
    feed, expected = recording(model)
    for engine in (report.engine, *([report.uff_engine] if plugin_map else [])):
        assert_same(EngineRuntime(engine.path, ["output"]).run([feed])[0], expected)


def test_a_batch_past_the_profile_is_an_error(tmp_path):
    engine = uffmig.build(CLASSIFIER, tmp_path / "m.engine", max_batch=2)
    with pytest.raises(RunError, match=r"take image of shape \[3, 24, 16, 3\]"):
        EngineRuntime(engine.path, ["output"]).run([recording(CLASSIFIER)[0]])


def test_a_model_that_amplifies_rounding_ends_with_an_engine_that_passes(tmp_path):
    rng, u = np.random.default_rng(0), UffFile()
    kernel = rng.random((1, 1, 512, 16), np.float32)
    u.node("lifted", "Binary", u.input("x", [-1, 24, 20, 512]), u.const("lift", np.float32(60)), func="add")
    u.node("sum", "Conv", "lifted", u.const("w", kernel), orders="N+C_+CK")
    u.node("y", "Binary", "sum", u.const("mean", 60.5 * kernel.sum((0, 1, 2))), func="sub")
    model = u.save(tmp_path / "m.uff", "y")
    usual, report = (uffmig.migrate(model, tmp_path, precise=choice) for choice in (False, None))
    assert report.checks[-1].status == "passed"
    assert report.engine.precise == (usual.checks[-1].status == "failed")
