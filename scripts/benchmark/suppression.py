"""Decoding and suppression alone, at the size of the COCO SSDs, in each form and as the old plugin."""

import sys
from pathlib import Path

import numpy as np

import uffmig

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.detectors.files import NMS, plugin
from tests.support.uff_files import UffFile
from uffmig.core.targets import older_target
from uffmig.runtimes.trt.settings import Settings

PRIORS, CLASSES = 1917, 91
COCO = NMS | {"numClasses": CLASSES, "topK": 100, "keepTopK": 100, "confidenceThreshold": 1e-8, "nmsThreshold": 0.6}


def write_case(folder):
    """Every class has its full 100 candidates."""
    rng = np.random.default_rng(0)
    near = 0.7 * rng.random((PRIORS, 2))
    boxes = np.concatenate([near, near + 0.05 + 0.25 * rng.random(near.shape)], axis=1)
    priors = np.stack([boxes, np.tile([0.1, 0.1, 0.2, 0.2], (PRIORS, 1))]).reshape(1, 2, -1, 1)
    feed = {
        "offsets": rng.standard_normal((2, 4 * PRIORS, 1, 1)),
        "priors": priors.repeat(2, axis=0),
        "scores": rng.standard_normal((2, CLASSES * PRIORS, 1, 1)) - 4,
    }
    np.savez(folder / "coco.npz", **{name: np.float32(array) for name, array in feed.items()})
    file = UffFile()
    given = [file.input(name, [-1, *array.shape[1:]]) for name, array in feed.items()]
    return file.save(folder / "coco.uff", plugin(file, "NMS", "NMS_TRT", *given, **COCO))


def measure(folder):
    path, trt = write_case(folder), Settings().for_onnx()
    forms = ["exact", "unrolled"] if trt.is_rtx else ["exact", "unrolled", "plugin", "efficient"]
    target = "rtx" if trt.is_rtx else older_target(trt.version)
    models = [uffmig.convert(path, folder / f"{form}.onnx", nms=form, target=target).path for form in forms]
    old = [path] if trt.has_uff_parser else []
    comparison = uffmig.compare([*old, *models], runtime="tensorrt", inputs=folder / "coco.npz")
    verdicts = ["reference", *(each.verdict for each in comparison.agreements)]
    print(f"| {trt.label} | Detections | Median | As a CUDA graph |\n| --- | --- | --- | --- |")
    for speed, verdict in zip(comparison.speeds, verdicts, strict=True):
        graph = f"{speed.cuda_graph.median_ms:.3f} ms" if speed.cuda_graph else speed.why_no_cuda_graph
        print(f"| {speed.label} | {verdict} | {speed.latency.median_ms:.3f} ms | {graph} |")
