"""Whole networks in FP16 on TensorRT 8: the engine from the UFF parser, and those from uffmig's ONNX."""

import sys
from pathlib import Path

import numpy as np
from converting import SSD, frozen_graphs
from processes import header, row

import uffmig

sys.path.insert(0, str(Path(__file__).parents[2]))

from tests.support.fp16_flag import build_with_fp16_flag, own_library
from uffmig.core.targets import older_target
from uffmig.runtimes.trt.driver.building import UffNetwork

SIDES = {"MobileNetV2": 224, SSD: 300}
FORMS = {"MobileNetV2": ["exact"], SSD: ["unrolled", "plugin", "exact"]}


def pack(folder):
    (packed := folder / "gpu").mkdir(exist_ok=True)
    frozen = frozen_graphs(folder, SIDES)
    uffmig.convert(frozen["MobileNetV2"], packed / "MobileNetV2.uff")
    uffmig.convert(
        frozen[SSD], packed / f"{SSD}.uff", plugin_map=Path(__file__).with_name("ssd_map.py"), outputs=["NMS"]
    )


def engines(folder, name):
    """The old engine, then a new one for each form. Those that are there already are not built again."""
    uff, old = folder / "gpu" / f"{name}.uff", folder / f"{name}.old.engine"
    calls = {"image": ((3, SIDES[name], SIDES[name]), "NCHW")}
    if not old.exists():
        network = UffNetwork(own_library())
        network.parse(uff.read_bytes(), calls, ())
        old.write_bytes(network.build(1, "fp16"))
    yield old
    for form in FORMS[name]:
        model = folder / f"{name}.{form}.onnx"
        if not model.with_suffix(".engine").exists():
            uffmig.convert(
                uff,
                model,
                nms=form,
                target=older_target(own_library().version),
                uff_inputs={"image": calls["image"][0]},
            )
            build_with_fp16_flag(model)
        yield model.with_suffix(".engine")


def measure(folder):
    header(f"{own_library().label}, FP16", "Outputs", "Median", "Against the old engine", "As a CUDA graph")
    for name, side in SIDES.items():
        np.savez(folder / "images.npz", image=np.float32(np.random.default_rng(0).uniform(-1, 1, (2, 3, side, side))))
        comparison = uffmig.compare(list(engines(folder, name)), inputs=folder / "images.npz", precision="fp16")
        verdicts = ["reference", *(each.verdict for each in comparison.agreements)]
        for speed, verdict in zip(comparison.speeds, verdicts, strict=True):
            ms, old_ms = speed.latency.median_ms, comparison.speeds[0].latency.median_ms
            graph = f"{speed.cuda_graph.median_ms:.3f} ms" if speed.cuda_graph else speed.why_no_cuda_graph
            row(speed.label, verdict, f"{ms:.3f} ms", f"{ms / old_ms:.2f}", graph)
