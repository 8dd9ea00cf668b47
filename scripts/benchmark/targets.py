"""The three conversions that have a target of their own."""

from converting import RUNS, frozen_graphs, with_tf2onnx
from processes import header, row, uffmig
from scaling import MANY_NODES, chain

AGAINST_TF2ONNX = {"ResNet-50": "20 times faster, 323 MB", "MobileNetV2": "12 times faster"}
FOR_MANY_NODES = "12 s, 400 MB"


def measure(folder):
    header("`convert`", "uffmig", "Peak memory", "tf2onnx", "Times faster", "Target")
    for name, frozen in frozen_graphs(folder, AGAINST_TF2ONNX).items():
        theirs = with_tf2onnx(frozen)
        ours = uffmig("convert", frozen, "-o", frozen.with_suffix(".onnx"), runs=RUNS)
        against = f"{theirs.seconds:.1f} s", f"{theirs.seconds / ours.seconds:.1f}"
        row(name, f"{ours.seconds:.2f} s", f"{ours.megabytes:.0f} MB", *against, AGAINST_TF2ONNX[name])
    frozen = chain(folder, *MANY_NODES, ".pb")
    ours = uffmig("convert", frozen, "-o", frozen.with_suffix(".onnx"), runs=3)
    row("50,000 nodes", f"{ours.seconds:.1f} s", f"{ours.megabytes:.0f} MB", "", "", FOR_MANY_NODES)
