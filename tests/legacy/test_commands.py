import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import text_format

from tests.legacy.files import run_uff, uff_nodes
from tests.support.models import assert_same, noise
from uffmig.frontend.maps.graphs import StaticGraph

CONFIG = """\
import graphsurgeon as gs

def preprocess(graph):
    graph.collapse_namespaces({"relu": gs.create_plugin_node("leaky", op="LReLU_TRT", negSlope=0.0)})
"""


def test_run_gives_the_script_every_later_argument_and_imports_no_tensorflow():
    Path("script.py").write_text(
        "import sys, tensorflow as tf\n"
        "print(sys.argv[1:], tf.GraphDef(), 'tensorflow.python.eager' in sys.modules)\n"
        "sys.exit(5)"
    )
    command = [sys.executable, "-m", "uffmig", "run", "script.py", "--help", "-o", "x"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (5, "['--help', '-o', 'x']  False\n")


def test_a_failing_script_has_no_traceback(cli):
    Path("script.py").write_text("import uff\nuff.from_tensorflow_frozen_model('absent.pb')")
    outcome = cli("run", "script.py")
    assert outcome.status == 2
    assert "script.py, line 2" in outcome.err and "Cannot read absent.pb" in outcome.err


def test_a_script_can_name_a_preprocessor(script):
    Path("config.py").write_text(CONFIG)
    script("import uff\nuff.from_tensorflow_frozen_model('model.pb', ['out'], 'config.py', output_filename='m.uff')")
    assert uff_nodes("m.uff")["leaky"].operation == "_LReLU_TRT"


def test_convert_to_uff_writes_beside_the_model(cli):
    Path("config.py").write_text(CONFIG)
    outcome = cli("convert-to-uff", "model.pb", "-O", "out", "-p", "config.py", "-t", "-d", "--write_preprocessed")
    assert outcome.status == 0
    assert "leaky = _LReLU_TRT(" in outcome.out and "Wrote model.uff" in outcome.out
    assert 'registerInput("x", Dims3(3, 1, 1), UffInputOrder::kNCHW)' in outcome.out
    assert "leaky" in uff_nodes("model.uff")
    assert "leaky" in StaticGraph("model_preprocessed.pb")
    assert "(...48 bytes skipped...)" in Path("model.pbtxt").read_text()
    assert b"skipped" not in Path("model.uff").read_bytes()


def test_the_text_dump_spares_a_text_graph(cli):
    text = text_format.MessageToString(StaticGraph("model.pb").as_graph_def())
    Path("model.pbtxt").write_text(text)
    outcome = cli("convert-to-uff", "model.pbtxt", "-t", "-q")
    assert (outcome.status, outcome.out, outcome.err) == (0, "", "")
    assert Path("model.pbtxt").read_text() == text
    assert "MarkOutput" in Path("model.uff.pbtxt").read_text()


def test_listing_writes_nothing(cli):
    assert cli("convert-to-uff", "model.pb", "-l").out.startswith('1 Placeholder: "x"\n2 Relu: "relu"\n')
    assert not Path("model.uff").exists()


def test_a_new_input_cuts_the_graph(cli):
    assert cli("convert-to-uff", "model.pb", "-I", "dense,features,float32,-1,4", "-o", "cut.uff").status == 0
    features = noise(2, 4)
    assert_same(run_uff("cut.uff", features=features), [features[:, :2] - features[:, 2:]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-I", "dense"], "Write name,new_name,dtype"),
        (["-I", "dens,new,float32,1,4"], "Nearest names: dense"),
        (["-I", "dense,new,real,1,4"], "not a tensor type"),
        (["-O", "outt"], "no node outt"),
        (["-o", "model.pb"], "would overwrite the input"),
    ],
)
def test_refusals(cli, arguments, message):
    outcome = cli("convert-to-uff", "model.pb", *arguments)
    assert outcome.status == 2 and message in outcome.err
    assert [path.name for path in Path().iterdir()] == ["model.pb"]


def test_a_new_input_without_a_name_keeps_the_old_one(cli):
    assert cli("convert-to-uff", "model.pb", "-I", "dense,,float32,-1,4", "-o", "cut.uff").status == 0
    dense = noise(2, 4)
    assert_same(run_uff("cut.uff", dense=dense), [dense[:, :2] - dense[:, 2:]])
