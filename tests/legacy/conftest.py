import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from uffmig.api.run import run
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.nodes import create_node


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """model.pb in the working folder: out = first half - second half of relu(x) @ weights, which it returns."""
    weights = np.random.default_rng(0).standard_normal((3, 4)).astype(np.float32)
    nodes = [
        create_node("x", "Placeholder", dtype="float32", shape=[None, 3]),
        create_node("relu", "Relu", inputs=["x"]),
        create_node("weights", "Const", value=weights),
        create_node("dense", "MatMul", inputs=["relu", "weights"]),
        create_node("split/split_dim", "Const", value=np.array(1, np.int32)),
        create_node("split", "Split", inputs=["split/split_dim", "dense"], num_split=2),
        create_node("out", "Sub", inputs=["split", "split:1"]),
    ]
    monkeypatch.chdir(tmp_path)
    Path("model.pb").write_bytes(pb.GraphDef(node=nodes).SerializeToString())
    return weights


@pytest.fixture
def script(monkeypatch):
    """Run a script's text as on a machine without TensorFlow, unless it is asked for."""

    def run_text(text, *arguments, tensorflow=False):
        Path("script.py").write_text(dedent(text))
        with monkeypatch.context() as patch:
            if not tensorflow:
                patch.setitem(sys.modules, "tensorflow", None)
            return run("script.py", arguments)

    return run_text
