import math

import numpy as np
import pytest

from tests.detectors import definitions
from tests.detectors.files import GRID, check, conv, plugin, weights
from tests.support.models import noise
from tests.support.uff_files import UffFile

IMAGES = noise(3, 6, 10, 2)
FEATURES = (IMAGES[:, ::2, ::2] @ weights("conv", 2, 4)).transpose(0, 3, 1, 2)  # as a plugin sees them


@pytest.fixture
def file():
    file = UffFile()
    conv(file, "conv", file.input("x", [-1, 6, 10, 2]), 2, 4, stride=2)
    return file


def check_beside_features(file, folder, name, *expected):
    """Anchors are constants, so the features go along as a first output."""
    path = file.save(folder / "model.uff", "conv", name)
    check(path, {"x": IMAGES}, [FEATURES.transpose(0, 2, 3, 1), *expected], reading="graph")


@pytest.mark.parametrize(("op", "sizes"), [("GridAnchor_TRT", [4, 3, 1]), ("GridAnchorRect_TRT", [3, 5, 2, 3, 1, 2])])
def test_grid_anchors(file, tmp_path, op, sizes):
    maps = np.reshape(sizes, (3, -1)) * [1, 1]
    name = plugin(file, "anchors", op, numLayers=3, featureMapShapes=sizes, **GRID)
    check_beside_features(file, tmp_path, name, *(layer[None] for layer in definitions.grid_anchors(maps, **GRID)))


@pytest.mark.parametrize("stated", [False, True])
def test_prior_boxes(file, tmp_path, stated):
    attrs = {"minSize": [2.0, 4.0], "aspectRatios": [1.0, 2.0, 0.5], "variance": GRID["variance"], "offset": 0.25}
    if stated:
        attrs |= {"imgH": 12, "imgW": 16, "stepH": 3.0, "stepW": 4.0, "maxSize": [3.0, 7.0]}
    (height, width), (step_y, step_x) = ((12, 16), (3, 4)) if stated else ((6, 10), (2, 2))
    boxes = []
    for row, column, at in np.ndindex(3, 5, 2):
        centre, size = ((column + 0.25) * step_x, (row + 0.25) * step_y), attrs["minSize"][at]
        boxes.append(definitions.around(*centre, size, 1))
        if stated:
            boxes.append(definitions.around(*centre, math.sqrt(size * attrs["maxSize"][at]), 1))
        boxes += [definitions.around(*centre, size, ratio) for ratio in (2, 0.5)]
    boxes = np.divide(boxes, [width, height, width, height])
    name = plugin(file, "priors", "PriorBox_TRT", "conv", "x", flip=int(stated), clip=int(stated), **attrs)
    expected = definitions.packed(boxes.clip(0, 1) if stated else boxes, GRID["variance"])
    check_beside_features(file, tmp_path, name, expected[None])


def test_flatten_concat_takes_each_input_as_it_lay_in_memory(file, tmp_path):
    rows = file.node("rows", "Reshape", "conv", file.const("shape", [-1, 15, 1, 4], np.int32))
    table = noise(1, 2, 3, 1)
    tiled = plugin(file, "tiled", "BatchTilePlugin_TRT", "conv", file.const("table", table))
    path = file.save(tmp_path / "model.uff", plugin(file, "joined", "FlattenConcat_TRT", "conv", rows, tiled))
    items = [np.concatenate([item.ravel(), item.transpose(1, 2, 0).ravel(), table.ravel()]) for item in FEATURES]
    check(path, {"x": IMAGES}, [np.array(items)[..., None, None]])


def test_flatten_concat_on_another_axis(tmp_path):
    file, feed = UffFile(), {"x": noise(2, 1, 3, 2), "y": noise(2, 1, 5, 2)}
    given = [file.input(name, [-1, *array.shape[1:]]) for name, array in feed.items()]
    path = file.save(tmp_path / "model.uff", plugin(file, "joined", "FlattenConcat_TRT", *given, axis=2, ignoreBatch=0))
    check(path, feed, [np.concatenate(list(feed.values()), 2).reshape(2, 1, 16, 1)])


@pytest.mark.parametrize("whole", [0, 1])
def test_normalize(file, tmp_path, whole):
    scales = [3.0] if whole else [1.0, 2.0, -0.5, 4.0]
    attrs = {"acrossSpatial": whole, "channelShared": whole, "nbWeights": len(scales), "eps": 0.5, "weights": scales}
    path = file.save(tmp_path / "model.uff", plugin(file, "norm", "Normalize_TRT", "conv", **attrs))
    expected = np.empty((3, 3, 5, 4), np.float32)
    for item, row, column in np.ndindex(3, 3, 5):
        pixel = FEATURES[item, :, row, column]
        expected[item, row, column] = (
            scales * pixel / math.sqrt(((FEATURES[item] if whole else pixel) ** 2).sum() + 0.5)
        )
    check(path, {"x": IMAGES}, [expected])
