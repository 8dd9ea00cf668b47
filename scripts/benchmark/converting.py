"""Start-up, and whole conversions against tf2onnx's."""

from pathlib import Path

from processes import header, memory, python, row, typical, uffmig

SSD = "SSD-MobileNet"
OUTPUTS = {name: ["Identity"] for name in ("ResNet-50", "MobileNetV2", "InceptionV3")} | {
    SSD: ["Identity", "Identity_1"]
}
SSD_ENDING = {"plugin_map": Path(__file__).with_name("ssd_map.py"), "outputs": ["NMS"]}
RUNS = 7
ROUNDS = 3  # in which the tools take turns, since a shared machine changes its speed
DEFER = "from uffmig.cli.deferral import defer_unneeded_imports; defer_unneeded_imports()"


def start(folder):
    header("Process", "Time", "Peak memory")
    for label, arguments in {
        "`uffmig --help`": ["-m", "uffmig", "--help"],
        "`import onnx_ir`, which imports sympy": ["-c", "import onnx_ir"],
        "The same with sympy put off, as the command has it": ["-c", f"{DEFER}; import onnx_ir"],
    }.items():
        cost = python(*arguments, runs=RUNS)
        row(label, f"{cost.seconds:.2f} s", f"{cost.megabytes:.0f} MB")


def compare(folder):
    header("`convert`", "File", "uffmig", "tf2onnx", "Times faster", "Peak memory (target)", "tf2onnx's")
    for name, frozen in frozen_graphs(folder).items():
        sources = frozen, frozen.with_suffix(".uff")
        uffmig("convert", frozen, "-o", sources[1])
        rounds = [(with_tf2onnx(frozen), *map(_with_uffmig, sources)) for _ in range(ROUNDS)]
        theirs, *costs = map(typical, zip(*rounds, strict=True))
        for source, ours in zip(sources, costs, strict=True):
            times = f"{ours.seconds:.2f} s", f"{theirs.seconds:.1f} s", f"{theirs.seconds / ours.seconds:.1f}"
            size = f"{source.stat().st_size / 1e6:.0f} MB"
            row(f"{name}, `{source.suffix}`", size, *times, memory(ours, source), f"{theirs.megabytes:.0f} MB")


def _with_uffmig(source):
    return uffmig("convert", source, "-o", source.with_suffix(".onnx"), runs=3)


def frozen_graphs(folder, names=OUTPUTS):
    paths = {name: folder / f"{name}.pb" for name in names}
    missing = [path for path in paths.values() if not path.exists()]
    if missing:
        python(Path(__file__).with_name("networks.py"), *missing)
    return paths


def with_tf2onnx(frozen):
    outputs = ",".join(f"{name}:0" for name in OUTPUTS[frozen.stem])
    files = "--graphdef", frozen, "--output", frozen.with_suffix(".tf2onnx.onnx")
    return python("-m", "tf2onnx.convert", *files, "--inputs", "image:0", "--outputs", outputs)
