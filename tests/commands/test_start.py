"""A command loads only what it needs, and leaves a program's own imports whole."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import uffmig
from tests.support.samples import SPLIT, SPLIT_MAP
from uffmig.formats.schema.graphdef_pb2 import GraphDef
from uffmig.frontend.maps.nodes import create_node

USES_SYMPY = """
import sympy.solvers
from sympy import *
import onnx_ir
assert solve(Symbol("x") - 2) == [2] and (onnx_ir.SymbolicDim("n") * 2).evaluate({"n": 3}) == 6
"""


def modules_after(script):
    """Those that a new process has loaded once the script has run."""
    report = "import sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", f"{script}\n{report}"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def command(*words):
    return f"""
import sys, uffmig.cli.app
sys.argv[1:] = {list(map(str, words))}
try:
    uffmig.cli.app.main()
except SystemExit as stop:
    assert not stop.code
"""


@pytest.fixture
def network(tmp_path):
    """A convolution, a pool and a dense layer, with a free batch."""
    window = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    nodes = [
        create_node("x", "Placeholder", dtype=np.float32, shape=[None, 8, 12, 3]),
        create_node("kernel", "Const", value=np.ones((3, 3, 3, 4), np.float32)),
        create_node("conv", "Conv2D", inputs=["x", "kernel"], **window),
        create_node("pool", "MaxPool", inputs=["conv"], ksize=[1, 2, 2, 1], **window),
        create_node("rows", "Const", value=np.array([-1, 24], np.int32)),
        create_node("flat", "Reshape", inputs=["pool", "rows"]),
        create_node("weights", "Const", value=np.ones((24, 5), np.float32)),
        create_node("y", "MatMul", inputs=["flat", "weights"]),
    ]
    path = tmp_path / "model.pb"
    path.write_bytes(GraphDef(node=nodes).SerializeToString())
    return path


def test_a_plain_network_converts_without_the_heavy_modules(network, tmp_path):
    loaded = modules_after(command("convert", network, "-o", tmp_path / "m.onnx"))
    assert "onnx_ir" in loaded
    assert not loaded & {"sympy.core", "mpmath", "onnxruntime", "onnx_ir.passes.common"}
    ours = "api.port compat.fallback.conversion frontend.maps.graphs frontend.old_parser.parser frontend.reading.uff"
    ours += " core.report lowering.rcnn lowering.ssd lowering.suppression"
    assert not loaded & {f"uffmig.{name}" for name in ours.split()}


def test_a_plugin_map_does_not_load_sympy(tmp_path):
    assert "sympy.core" not in modules_after(command("convert", SPLIT, "-p", SPLIT_MAP, "-o", tmp_path / "m.onnx"))


def test_other_free_sizes_load_sympy_when_they_need_it(network, tmp_path):
    words = "convert", network, "--shape", "x:-1x-1x12x3", "-o", tmp_path / "m.onnx"
    assert "sympy.core" in modules_after(command(*words))


@pytest.mark.parametrize("is_first", [True, False])
def test_a_program_that_runs_the_command_can_use_sympy(network, tmp_path, is_first):
    steps = [USES_SYMPY, command("convert", network, "-o", tmp_path / "m.onnx")]
    assert "sympy.core" in modules_after("".join(steps if is_first else reversed(steps)))


def test_the_functions_leave_the_import_system_alone(network, tmp_path):
    script = f"import sys, uffmig; uffmig.convert({str(network)!r}, {str(tmp_path / 'm.onnx')!r})"
    assert "uffmig.cli.deferral" not in modules_after(script)


def test_type_checkers_see_every_public_name_where_it_is():
    tree = ast.parse(Path(uffmig.__file__).read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module != "typing"]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    assert homes == {name: getattr(uffmig, name).__module__ for name in uffmig.__all__}
