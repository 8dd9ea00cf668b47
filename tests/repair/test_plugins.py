"""Private plugins: the interface that a compiled library shows, and the attributes of their nodes."""

import shutil
import subprocess

import onnx
import pytest

import uffmig
from tests.repair.cases import unary
from tests.repair.models import rules_of, write

SOURCE = """
namespace nvinfer1 {
struct IPluginV2 { virtual ~IPluginV2() {} };
struct IPluginV2Ext : IPluginV2 {};
struct IPluginV2DynamicExt : IPluginV2Ext {};
}
struct Mine : nvinfer1::BASE {};
void* create() { return new Mine; }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.parametrize(
    ("base", "shape", "blockers"),
    [
        ("IPluginV2", "3,5", {"plugin-interface"}),
        ("IPluginV2Ext", "3,5", set()),
        ("IPluginV2Ext", "N,5", {"plugin-free-size"}),
        ("IPluginV2DynamicExt", "N,5", set()),
    ],
)
def test_an_interface_that_is_too_old_is_refused(base, shape, blockers, tmp_path):
    library = tmp_path / "libmine.so"
    command = ["g++", "-shared", "-fPIC", "-O2", "-s", f"-DBASE={base}", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    found = uffmig.check(write(tmp_path, unary("my.Mine").replace("3,5", shape)), target="8.2", plugin_libs=[library])
    assert rules_of(found.blockers) == blockers


@pytest.mark.parametrize("attribute", ["dtype = 2", 'dtype = "half"', "value = 1.5"])
def test_a_change_of_type_leaves_a_plugins_attributes(attribute, tmp_path):
    graph = f"""(uint8[2,3] a) => (float[3,2] y) {{
        t = Transpose(a)  f = Cast<to = 1>(t)  y = my.Mine_TRT<{attribute}>(f) }}"""
    path = write(tmp_path, graph)
    repair = uffmig.fix(path, tmp_path / "fixed.onnx", target="8.6")
    assert repair.changes and not repair.blockers
    assert onnx.load(repair.path).graph.node[-1].attribute == onnx.load(path).graph.node[-1].attribute
