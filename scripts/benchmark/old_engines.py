"""Whole networks in FP16 on TensorRT 8: the engine from the UFF parser, and those from uffmig's ONNX."""

import sys
from pathlib import Path

import numpy as np
from converting import SSD, SSD_ENDING, frozen_graphs
from processes import header, row

import uffmig

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support.fp16_flag import build_with_fp16_flag, own_library
from uffmig.core.targets import older_target
from uffmig.runtimes.trt.driver.building import UffNetwork


def pack(folder):
    (packed := folder / "gpu").mkdir(exist_ok=True)
    endings = {"MobileNetV2": {}, SSD: SSD_ENDING}
    for name, frozen in frozen_graphs(folder, endings).items():
        uffmig.convert(frozen, packed / f"{name}.uff", **endings[name])


def image_input(uff):
    """Its name, and its sizes as old applications registered them."""
    (image,) = uffmig.inspect(uff).inputs
    sizes = tuple(image.shape[1:])
    return image.name, sizes if sizes[0] == 3 else (3, *sizes[:2])


def old_engine(folder, uff):
    """An FP16 build takes minutes, so an engine that is there already is kept."""
    path, (name, sizes) = folder / f"{uff.stem}.old.engine", image_input(uff)
    if not path.exists():
        network = UffNetwork(own_library())
        network.parse(uff.read_bytes(), {name: (sizes, "NCHW")}, ())
        path.write_bytes(network.build(1, "fp16"))
    return path


def new_engines(folder, uff):
    options = {"target": older_target(own_library().version), "uff_inputs": dict([image_input(uff)])}
    is_detector = "NMS_TRT" in uffmig.inspect(uff).plugins
    for form in ("exact", "unrolled", "plugin") if is_detector else ("exact",):
        model = folder / f"{uff.stem}.{form}.onnx"
        if not model.with_suffix(".engine").exists():
            build_with_fp16_flag(uffmig.convert(uff, model, nms=form, **options).path)
        yield model.with_suffix(".engine")


def measure(folder):
    header(f"{own_library().label}, FP16", "Outputs", "Median", "Against the old engine", "As a CUDA graph")
    for uff in sorted((folder / "gpu").glob("*.uff")):
        images = np.random.default_rng(0).uniform(-1, 1, (2, *image_input(uff)[1]))
        np.save(folder / "images.npy", np.float32(images))
        engines = [old_engine(folder, uff), *new_engines(folder, uff)]
        comparison = uffmig.compare(engines, inputs=folder / "images.npy", precision="fp16")
        verdicts = ["reference", *(each.verdict for each in comparison.agreements)]
        for speed, verdict in zip(comparison.speeds, verdicts, strict=True):
            ms, old_ms = speed.latency.median_ms, comparison.speeds[0].latency.median_ms
            graph = f"{speed.cuda_graph.median_ms:.3f} ms" if speed.cuda_graph else speed.why_no_cuda_graph
            row(speed.label, verdict, f"{ms:.3f} ms", f"{ms / old_ms:.2f}", graph)
