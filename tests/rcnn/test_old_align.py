"""Behind the UFF parser, PyramidROIAlign_TRT keeps its meaning from before 8.4, whatever its attributes say."""

import numpy as np
import pytest

import uffmig
from tests.rcnn import definitions
from tests.rcnn.harness import each, plugin_case, uniform
from tests.support.gpu import needs_uff_parser, run_old_engine
from tests.support.models import assert_same, noise, run_onnx


def align(scale=1, **attrs):
    def legacy(*item, pooled_size, **ignored):
        return definitions.pyramid_roi_align(*item, pooled_size=pooled_size)

    near = uniform(3, 9, 2, high=0.4)
    boxes = np.concatenate([near, near + uniform(3, 9, 2, low=0.1, high=0.75) ** 2], 2) * np.float32(scale)
    maps = [noise(3, 2, 16 >> level, 24 >> level) for level in range(4)]
    since_8_4 = {"image_size": [64, 96], "fpn_scale": 20, "sampling_ratio": 2}
    return plugin_case("PyramidROIAlign_TRT", legacy, [boxes, *maps], pooled_size=3, **since_8_4 | attrs)


CASES = {
    "pixels": align(64),
    "normalised": align(roi_coords_absolute=0, roi_coords_transform=1, sampling_ratio=0),
    "legacy switched off": align(roi_coords_absolute=0, legacy=0),
}


@each(CASES)
def test_the_engines_reading_ignores_the_attributes_and_says_so(case, tmp_path):
    conversion = uffmig.convert(case.save(tmp_path), tmp_path / "m.onnx")
    assert_same(run_onnx(conversion.path, case.feed), case.expected())
    assert (conversion.readings.chosen, conversion.readings.node) == ("engine", "plugin")
    assert "ignores them" in conversion.readings.difference


@needs_uff_parser
@each(CASES)
def test_the_real_engine_ignores_the_attributes(case, tmp_path):
    calls = {name: (array.shape[1:], "NCHW") for name, array in case.feed.items()}
    (expected,) = case.expected()
    got = run_old_engine(case.save(tmp_path), calls, case.feed)["plugin"]
    assert got == pytest.approx(expected, abs=2e-4 * np.abs(expected).max())
