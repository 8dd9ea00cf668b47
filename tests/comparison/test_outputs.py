"""Pairing, figures, tolerances and hints."""

import cProfile
import json
import pstats

import numpy as np
import pytest

from tests.comparison.models import save, simple
from tests.support.models import noise
from uffmig.api.compare import compare

TANH, FLAT = ("Tanh", "x", "t"), ("Flatten", "t", "y")


@pytest.fixture
def plain(tmp_path):
    return simple(tmp_path / "plain.onnx", ("Tanh", "x", "y"))


def scaled(path, factor):
    return simple(path, TANH, ("Mul", "t k", "y"), k=np.float32(factor))


def only(comparison):
    ((output,),) = (each.outputs for each in comparison.agreements)
    return output


def test_figures_are_those_of_numpy(tmp_path):
    x, shift = noise(5, 3, 6, 4), noise(72) / 20
    a, b = np.tanh(x).reshape(5, -1), np.tanh(x).reshape(5, -1) + shift
    np.savez(tmp_path / "a.npz", x=x, y=a)
    output = only(
        compare(
            [tmp_path / "a.npz", simple(tmp_path / "b.onnx", TANH, ("Flatten", "t", "f"), ("Add", "f k", "y"), k=shift)]
        )
    )
    assert output.absolute == pytest.approx(abs(shift).max(), rel=1e-4)
    assert output.error == pytest.approx(abs(shift).max() / abs(a).max(), rel=1e-4)
    assert output.cosine == pytest.approx((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))
    assert output.top_1 == np.mean(a.argmax(1) == b.argmax(1))
    best = [len({*np.argsort(-p)[:5]} & {*np.argsort(-q)[:5]}) for p, q in zip(a, b, strict=True)]
    assert (output.k, output.top_k) == (5, pytest.approx(np.mean(best) / 5))


@pytest.mark.parametrize(
    ("factor", "flags", "status"), [(1.0001, [], 0), (1.001, [], 1), (1.001, ["--tolerance", "2e-3"], 0)]
)
def test_exit_status_and_json(factor, flags, status, plain, tmp_path, cli):
    outcome = cli("compare", plain, scaled(tmp_path / "b.onnx", factor), "--json", *flags)
    result = json.loads(outcome.out)
    assert (outcome.status, result["verdict"]) == (status, ["agree", "differ"][status])
    assert (result["format"], result["format_version"]) == ("uffmig.comparison", 1)
    assert result["agreements"][0]["tolerance_from"] == ("--tolerance" if flags else "fp32")


@pytest.mark.parametrize(
    ("precision", "nodes"),
    [
        ("fp16", [("Cast", "t", "h", {"to": 10}), ("Cast", "h", "y", {"to": 1})]),
        ("int8", [("QuantizeLinear", "t step zero", "q"), ("DequantizeLinear", "q step zero", "y")]),
    ],
)
def test_the_tolerance_follows_the_coarser_precision(precision, nodes, plain, tmp_path):
    rounded = simple(tmp_path / "b.onnx", TANH, *nodes, step=np.float32(1 / 127), zero=np.int8(0))
    for models in ([plain, rounded], [rounded, plain]):
        (agreement,) = compare(models).agreements
        assert (agreement.verdict, agreement.tolerance_from) == ("agree", precision)
        assert agreement.outputs[0].error > 2e-4


@pytest.mark.parametrize("factor", [np.nan, np.inf])
def test_nan_never_passes(factor, tmp_path, cli):
    model = scaled(tmp_path / "a.onnx", factor)
    outcome = cli("compare", model, model, "--json", "--html", tmp_path / "r.html")
    assert outcome.status == 1
    assert json.loads(outcome.out, parse_constant=pytest.fail)["verdict"] == "differ"


@pytest.mark.parametrize(
    ("nodes", "why"),
    [
        ([("Mul", "x zero", "z"), ("Add", "z bias", "y")], "does not depend on the input"),
        ([("Mul", "x huge", "z"), ("Tanh", "z", "y")], "is saturated"),
        ([("Slice", "x one one one", "y")], "is empty"),
    ],
)
def test_agreeing_on_nothing_is_no_pass(nodes, why, tmp_path, cli):
    constants = {"zero": np.float32(0), "bias": noise(4), "huge": np.float32(1e12), "one": np.int64([1])}
    model = simple(tmp_path / "a.onnx", *nodes, **constants)
    outcome = cli("compare", model, model)
    assert outcome.status == 1
    assert why in outcome.out and "Inconclusive." in outcome.out


def test_bindings_pair_across_names_layouts_and_ones(plain, tmp_path):
    nodes = [("Tanh", "image:0", "t"), ("Unsqueeze", "t one", "out:0")]
    padded = save(tmp_path / "b.onnx", nodes, {"image:0": [1, 3, 6, 4]}, "out:0", one=np.int64([2]))
    turned = simple(tmp_path / "c.onnx", ("Tanh", "x", "y"), shape=("n", 6, 4, 3))
    comparison = compare([plain, padded, turned])
    assert comparison.verdict == "agree"
    assert sum("layout differs" in note.message for note in comparison.notes) == 2


def test_outputs_pair_by_name_before_order_and_a_missing_one_fails(tmp_path):
    nodes = [("Tanh", "x", "y"), ("Sin", "x", "z")]
    a, b, c = (simple(tmp_path / f"{at}.onnx", *nodes, outputs=each) for at, each in enumerate(["y z", "z y", "z"]))
    assert [each.verdict for each in compare([a, b, c]).agreements] == ["agree", "differ"]
    assert compare([a, c], outputs=["z"]).verdict == "agree"


@pytest.mark.parametrize(
    ("nodes", "hint"),
    [
        (
            [TANH, ("Transpose", "t", "u", {"perm": [0, 2, 3, 1]}), ("Reshape", "u sizes", "y")],
            "transpose: it holds the reference's axes in the order [0, 2, 3, 1]",
        ),
        ([TANH, ("Gather", "t order", "y", {"axis": 3})], "take its axis 3 in the order [2, 0, 1, 3]"),
        ([TANH, ("Gather", "t reverse", "y", {"axis": 1})], "take its axis 1 in reverse"),
        ([TANH, FLAT], "needs a reshape"),
    ],
)
def test_hints_for_an_output(nodes, hint, plain, tmp_path):
    constants = {"sizes": np.int64([-1, 3, 6, 4]), "order": np.int64([1, 2, 0, 3]), "reverse": np.int64([2, 1, 0])}
    (agreement,) = compare([plain, simple(tmp_path / "b.onnx", *nodes, **constants)]).agreements
    assert agreement.verdict == "differ"
    assert hint in agreement.hints[0]


def test_hints_for_swapped_outputs_and_for_bgr(tmp_path):
    a = simple(tmp_path / "a.onnx", ("Tanh", "x", "y"), ("Sin", "x", "z"), outputs="y z")
    b = simple(tmp_path / "b.onnx", ("Tanh", "x", "z"), ("Sin", "x", "y"), outputs="y z")
    assert "swapped: z has what is expected of y" in compare([a, b]).agreements[0].hints[0]
    kernel = noise(5, 3, 2, 2)
    rgb, bgr = (simple(tmp_path / f"{step}.onnx", ("Conv", "x w", "y"), w=kernel[:, ::step]) for step in (1, -1))
    assert "as between RGB and BGR" in compare([rgb, bgr]).agreements[0].hints[0]


def test_detections_are_matched_whatever_their_order(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.zeros((2, 1, 6, 7), np.float32)
    rows[..., 1], rows[..., 2], rows[..., 3:5] = (
        np.arange(6),
        rng.uniform(0.4, 1, (2, 1, 6)),
        rng.random((2, 1, 6, 2)) / 2,
    )
    rows[..., 5:] = rows[..., 3:5] + 0.3
    counts, moved = np.int32([4, 4]).reshape(2, 1, 1, 1), rows.copy()
    moved[1, 0, 2, 3:] += 0.02
    sides = {
        "a": (rows, counts),
        "old": (rows[:, :, [1, 0, 3, 2, 5, 5]], counts.view(np.float32)),
        "moved": (moved, counts),
    }
    for name, (found, count) in sides.items():
        np.savez(tmp_path / name, **{"in:x": noise(2, 3), "NMS": found, "NMS_1": count})
    old, shifted = compare([tmp_path / f"{name}.npz" for name in sides]).agreements
    assert (old.verdict, shifted.verdict) == ("agree", "differ")
    assert "7 detections agree, 0 missed, 0 extra, 1 shifted" in shifted.outputs[0].detail


def test_the_work_grows_in_step_with_the_outputs(tmp_path):
    def calls(count):
        names, profile = [f"y{at}" for at in range(count)], cProfile.Profile()
        a, b = (
            simple(
                tmp_path / f"{op}.onnx", *[(op, "x", name) for name in names], shape=("n", 3), outputs=" ".join(names)
            )
            for op in ("Sin", "Cos")
        )
        assert [each.verdict for each in profile.runcall(compare, [a, a, b]).agreements] == ["agree", "differ"]
        return pstats.Stats(profile).total_calls

    calls(1)  # imports
    assert calls(150) < 11 * calls(15)
