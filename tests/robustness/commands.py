"""Every command, as a line that reads `in/` and writes `out/`, with the small models that it needs."""

from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from tests.sources.files import model_of, save, tensor
from tests.support.models import noise
from tests.support.uff_files import UffFile

WRITERS = {
    "migrate": "migrate in/m.uff -o out",
    "migrate DIR": "migrate in/folder -o out",
    "convert": "convert in/m.uff -o out/m.onnx",
    "convert to FP16": "convert in/m.onnx --precision fp16 -o out/m.onnx",
    "convert to UFF": "convert in/m.uff -o out/m.uff",
    "fix": "fix in/m.onnx --target 7.2 -o out/m.onnx",
    "build": "build in/m.onnx -o out/m.engine",
    "compare": "compare in/m.onnx in/m.onnx --html out/page.html",
    "record": "record in/m.onnx -o out/r.npz",
    "record --script": "record in/m.onnx --script out",
    "deploy": "deploy in/infer.txt -o out",
}
COMMANDS = WRITERS | {"inspect": "inspect in/m.uff", "check": "check in/m.uff"}


def write_inputs(x="x", y="y", **saving):
    """Into the current folder."""
    Path("in/folder").mkdir(parents=True)
    nodes = [helper.make_node("MatMul", [x, "w"], [f"{y}h"], x), helper.make_node("HardSigmoid", [f"{y}h"], [y], y)]
    weights = [numpy_helper.from_array(np.float32(0.1) * noise(50, 30), "w")]
    save(model_of(nodes, [tensor(x, x, 50)], [tensor(y, x, 30)], weights), "in/m.onnx", **saving)
    for path in ("in/m.uff", "in/folder/m.uff"):
        uff = UffFile()
        uff.save(Path(path), uff.node(y, "Activation", uff.input(x, [1, 4, 5, 3]), func="tanh"))
    Path("in/infer.txt").write_text("[property]\nuff-file=m.uff\ninfer-dims=3;4;5\nbatch-size=2\n")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
