"""What stays in INT8, and what the user is told of the rest."""

import onnx
import pytest

import uffmig
from tests.repair.form_cases import MENDED
from tests.repair.models import write


def fixed(name, target, folder):
    repair = uffmig.fix(write(folder, MENDED[name].graph), folder / "fixed.onnx", target=target)
    return repair, [node.op_type for node in onnx.load(repair.path).graph.node if node.op_type.endswith("Linear")]


@pytest.mark.parametrize(("name", "dequantized"), [("int32 bias", 2), ("centred bytes", 1)])
def test_symmetric_pairs_stay(name, dequantized, tmp_path):
    repair, pairs = fixed(name, "8.4", tmp_path)
    assert pairs == ["QuantizeLinear"] + ["DequantizeLinear"] * dequantized
    assert not repair.blockers and not repair.notes


@pytest.mark.parametrize("name", ["asymmetric", "dynamic quantization"])
def test_float_arithmetic_is_not_called_exact(name, tmp_path):
    repair, pairs = fixed(name, "8.6", tmp_path)
    assert not pairs
    assert any("not exact" in note.message and "INT8's speed" in note.message for note in repair.notes)
