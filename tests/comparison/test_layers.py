"""The first diverging layer."""

import numpy as np
import pytest

from tests.comparison.models import edited, simple, split_models, upsampler
from tests.support.samples import SPLIT, SPLIT_MAP
from uffmig.api.compare import compare
from uffmig.comparison.layers import OnnxLayers

RECORDING = SPLIT.with_name("tensorflow.npz")


def test_a_swapped_port_is_named_against_tensorflow(tmp_path, cli):
    pytest.importorskip("tensorflow")
    outcome = cli("compare", SPLIT, split_models(tmp_path)[1], "-p", SPLIT_MAP)
    assert outcome.status == 1
    assert "First diverging layer: right/" in outcome.out
    assert "It reads split, but split_1 in model.pb." in outcome.out


def test_a_model_that_agrees_with_a_recording_lends_it_its_layers(tmp_path):
    good, bad = split_models(tmp_path)
    alone = compare([RECORDING, bad])
    assert alone.agreements[0].trace is None and "no inner tensors" in str(alone.notes)
    trace = compare([RECORDING, bad, good]).agreements[0].trace
    assert (trace.reference, trace.first.op, trace.first.name.split("/")[0]) == ("good.onnx", "Conv", "right")


def test_a_wrong_resize_mode_is_found_by_reading_few_tensors(tmp_path, monkeypatch):
    asked, read = [], OnnxLayers.read
    monkeypatch.setattr(OnnxLayers, "read", lambda self, names, feed: asked.append(names) or read(self, names, feed))
    models = [upsampler(tmp_path / f"{mode}.onnx", mode, depth=60) for mode in ("nearest", "linear")]
    trace = compare(models).agreements[0].trace
    assert (trace.first.name, trace.first.op) == ("grow", "Resize")
    assert "Its mode is linear, but nearest in nearest.onnx." in trace.clues
    assert trace.shared == 181 and len(trace.layers) < 30 and max(map(len, asked)) <= 12


@pytest.mark.parametrize("at", range(5))
def test_a_fault_is_found_wherever_it_is(at, tmp_path):
    good = upsampler(tmp_path / "good.onnx", "nearest", depth=5)
    bad = edited(good, tmp_path / "bad.onnx", lambda nodes: setattr(nodes[f"tanh{at}"], "op_type", "Softsign"))
    trace = compare([good, bad]).agreements[0].trace
    assert trace.first.name == f"tanh{at}" and "It is Tanh in good.onnx." in trace.clues


def test_a_fault_that_one_path_hides_is_still_found(tmp_path):
    def model(name, op):
        hiding = [("Relu", f"h{at}", f"h{at + 1}") for at in range(9)]
        nodes = [(op, "x", "early"), ("Mul", "early zero", "h0"), *hiding, ("Add", "h9 early", "y")]
        return simple(tmp_path / name, *nodes, zero=np.float32(0))

    assert compare([model("a.onnx", "Sin"), model("b.onnx", "Cos")]).agreements[0].trace.first.name == "early"


def test_a_layer_that_was_folded_away_is_named_with_the_one_that_took_it_in(tmp_path):
    apart = simple(tmp_path / "a.onnx", ("Mul", "x k", "half"), ("Mul", "half k", "y"), k=np.float32(0.5))
    folded = simple(tmp_path / "b.onnx", ("Mul", "x k", "y"), k=np.float32(0.3))
    assert str(compare([apart, folded]).agreements[0].trace).endswith("just before it in a.onnx: half.")


def test_tf2onnx_names_and_other_layouts_are_paired(tmp_path):
    def model(name, op, suffix, turn, back):
        nodes = [
            ("Transpose", "x", "turned", {"perm": turn}),
            ("Sin", "turned", f"a{suffix}"),
            (op, f"a{suffix}", f"b{suffix}"),
        ]
        return simple(tmp_path / name, *nodes, ("Transpose", f"b{suffix}", "y", {"perm": back}))

    ours, theirs = (
        model("a.onnx", "Tanh", "", [0, 1, 2, 3], [0, 1, 2, 3]),
        model("b.onnx", "Exp", ":0", [0, 2, 3, 1], [0, 3, 1, 2]),
    )
    assert compare([ours, theirs]).agreements[0].trace.first.name == "b"
