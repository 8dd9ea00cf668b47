"""UFF files that hold detector plugins."""

import os
import re
import shutil
from pathlib import Path

import numpy as np

import uffmig
from tests.detectors import definitions
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile

NMS = {
    **{"shareLocation": 1, "varianceEncodedInTarget": 0, "backgroundLabelId": 0, "numClasses": 3, "topK": 30},
    **{"keepTopK": 25, "confSigmoid": 1, "isNormalized": 1, "confidenceThreshold": 0.6, "nmsThreshold": 0.3},
}
GRID = {"minSize": 0.2, "maxSize": 0.95, "aspectRatios": [1.0, 2.0, 0.5, 3.0, 0.33], "variance": [0.1, 0.15, 0.2, 0.25]}
MAPS = [5, 3, 2]


def plugin(file, name, op, *inputs, **attrs):
    def suffix(value):
        if isinstance(value, list):
            return "flist" if isinstance(value[0], float) else "ilist"
        return type(value).__name__

    return file.node(name, f"_{op}", *inputs, **{f"{key}_u_{suffix(value)}": value for key, value in attrs.items()})


def conv(file, name, x, channels, filters, stride=1):
    kernel = file.const(f"{name}/weights", weights(name, channels, filters)[None, None])
    return file.node(name, "Conv", x, kernel, orders="N+C_+CK", strides=[stride, stride], implicit_padding="same")


def check(path, feed, expected, **options):
    """Convert, compare and build. UFFMIG_RECORDINGS works as in the lowering tests."""
    conversion = uffmig.convert(path, path.with_suffix(".onnx"), **options)
    assert_same(run_onnx(conversion.path, feed), expected)
    uffmig.build(conversion.path, path.with_suffix(".engine"), max_batch=3)
    if folder := os.environ.get("UFFMIG_RECORDINGS"):
        name = re.sub(r"\W+", "-", os.environ["PYTEST_CURRENT_TEST"].split("::test_")[1].rsplit(" ", 1)[0])
        shutil.copyfile(conversion.path, Path(folder, f"{name}.onnx"))
        arrays = {f"in:{key}": array for key, array in feed.items()}
        np.savez(Path(folder, f"{name}.npz"), **arrays, **{f"out:{i}": array for i, array in enumerate(expected)})
    return conversion


def published_ssd(path, order=("boxes", "priors", "scores"), maps=MAPS, *, is_tidy=False, **attrs):
    """Wired as published files are: a CHW input before channels-last layers, -1 twice, and inputs nobody reads.

    TensorRT 8.5 takes only the tidy form, which states every field of FlattenConcat_TRT and has no stray node.
    """
    file = UffFile()
    x, channels = file.input("Input", [1, 3, 10, 10]), 3
    heads = {"loc": [], "conf": []}
    for layer in range(len(MAPS)):
        x, channels = conv(file, f"trunk{layer}", x, channels, 6, stride=2), 6
        for kind, tail in (("loc", [1, 4]), ("conf", [3])):
            head = conv(file, f"{kind}{layer}", x, channels, (6 if layer else 3) * tail[-1])
            target = file.const(f"{head}/shape", [-1, -1, *tail], np.int32)
            heads[kind].append(file.node(f"{head}/Reshape", "Reshape", head, target))
    stated = {"axis": 1, "ignoreBatch": 0} if is_tidy else {}
    file.node(
        "boxes", "Squeeze", plugin(file, "concat_box_loc", "FlattenConcat_TRT", *heads["loc"], **stated), axes=[2]
    )
    plugin(file, "scores", "FlattenConcat_TRT", *heads["conf"], axis=1, ignoreBatch=0)
    stray = file.const("sizes", [1, 1], np.float32) if is_tidy else file.node("sizes", "_TensorArrayGatherV3", "Input")
    plugin(file, "GridAnchor", "GridAnchor_TRT", stray, numLayers=len(maps), featureMapShapes=maps, **GRID)
    file.node("priors", "Concat", "GridAnchor", axis=2)
    return file.save(path, plugin(file, "NMS", "NMS_TRT", *order, **NMS | attrs))


def published_ssd_results(images):
    def layer(name, x, filters):
        return x @ weights(name, x.shape[-1], filters)

    x, offsets, scores = images.transpose(0, 2, 3, 1), [], []
    for at in range(len(MAPS)):
        x = layer(f"trunk{at}", x[:, ::2, ::2], 6)
        offsets.append(layer(f"loc{at}", x, 24 if at else 12).reshape(len(x), -1))
        scores.append(layer(f"conf{at}", x, 18 if at else 9).reshape(len(x), -1))
    priors = np.concatenate(list(definitions.grid_anchors([(size, size) for size in MAPS], **GRID)), 1)
    return definitions.nms(np.hstack(offsets), np.hstack(scores), priors[None], NMS)


def weights(name, channels, filters):
    return noise(channels, filters, seed=len(name)) / np.float32(channels**0.5)
