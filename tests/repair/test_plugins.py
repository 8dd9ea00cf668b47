"""A private plugin's interface, as its compiled library shows it."""

import shutil
import subprocess

import pytest

import uffmig
from tests.repair.cases import unary
from tests.repair.models import rules_of, write

SOURCE = """
namespace nvinfer1 {
struct IPluginV2 { virtual ~IPluginV2() {} };
struct IPluginV2Ext : IPluginV2 {};
}
struct Mine : nvinfer1::BASE {};
void* create() { return new Mine; }
"""


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
@pytest.mark.parametrize(("base", "blockers"), [("IPluginV2", {"plugin-interface"}), ("IPluginV2Ext", set())])
def test_only_the_oldest_interface_is_refused(base, blockers, tmp_path):
    library = tmp_path / "libmine.so"
    command = ["g++", "-shared", "-fPIC", "-O2", "-s", f"-DBASE={base}", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    found = uffmig.check(write(tmp_path, unary("my.Mine")), target="8.2", plugin_libs=[library])
    assert rules_of(found.blockers) == blockers
