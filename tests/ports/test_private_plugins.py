"""The ways from a private plugin to ONNX."""

import numpy as np
import onnx
import pytest

import uffmig
from tests.support.models import assert_same, noise, run_onnx
from tests.support.samples import SPLIT, SPLIT_MAP, recording
from tests.support.uff_files import UffFile
from uffmig.frontend.user_plugins import USER_LOWERINGS


@pytest.fixture(autouse=True)
def forget_lowerings():
    yield
    USER_LOWERINGS.of_program.clear()


@pytest.fixture
def fixed(tmp_path):
    return uffmig.convert(SPLIT, tmp_path / "fixed.uff", plugin_map=SPLIT_MAP).path


@pytest.fixture
def swish(tmp_path):
    u = UffFile()
    return u.save(
        tmp_path / "m.uff", u.node("y", "_Swish_TRT", u.input("x", [-1, 7]), beta_u_float=1.5, unused_u_int=1)
    )


def test_with_no_meaning_it_is_refused(fixed, cli, tmp_path):
    outcome = cli("convert", fixed, "-o", tmp_path / "m.onnx")
    assert outcome.status == 2
    assert all(words in outcome.err for words in ("Halves", "--source", "--lowerings", "--keep-plugins"))


@pytest.mark.parametrize("bind", ["concat", "index"])
@pytest.mark.parametrize(
    "options",
    [("--source", SPLIT, "-p", SPLIT_MAP), ("--lowerings", SPLIT.with_name("lowerings.py"))],
    ids=["source", "function"],
)
def test_subgraph_or_function(options, bind, cli, tmp_path):
    written = uffmig.convert(SPLIT, tmp_path / "fixed.uff", plugin_map=SPLIT_MAP, bind=bind).path
    assert cli("convert", written, *options, "-o", tmp_path / "m.onnx").status == 0
    feed, expected = recording(SPLIT)
    assert_same(run_onnx(tmp_path / "m.onnx", feed), expected)


def test_function_gets_attributes_and_makes_constants(swish, tmp_path):
    @uffmig.plugin("Swish_TRT")
    def lower(op, x, *, beta):
        return op("Sub", op("Mul", x, op("Sigmoid", op("Mul", x, beta))), op("ReduceMax", x, axes=[-1]))

    x = noise(2, 7)
    got = run_onnx(uffmig.convert(swish, tmp_path / "m.onnx").path, {"x": x})
    assert_same(got, [x / (1 + np.exp(-1.5 * x)) - x.max(1, keepdims=True)])


def test_function_gets_the_default_axes_of_onnx(tmp_path):
    @uffmig.plugin("Best_TRT", outputs=2)
    def lower(op, x):
        return op("OneHot", op("ArgMax", x, axis=2, keepdims=0), 4, [0.0, 1.0]), op("Compress", x, [False, True])

    u, x = UffFile(), noise(2, 3, 4)
    path = u.save(tmp_path / "m.uff", u.node("y", "_Best_TRT", u.input("x", [-1, 3, 4])))
    got = run_onnx(uffmig.convert(path, tmp_path / "m.onnx").path, {"x": x})
    assert_same(got, [np.eye(4, dtype=np.float32)[x.argmax(2)], x.ravel()[1:2]])


def test_a_failing_function_shows_its_line(swish, tmp_path):
    (code := tmp_path / "mine.py").write_text(
        "import uffmig\n@uffmig.plugin('Swish_TRT')\ndef f(op, x):\n    op('Swosh', x)"
    )
    with pytest.raises(uffmig.InputError, match=r"y: f failed at .*mine.py:4: Swosh is no ONNX op"):
        uffmig.convert(swish, tmp_path / "m.onnx", lowerings=code)


def plugin_node(path):
    model = onnx.load(path)
    (node,) = (node for node in model.graph.node if node.domain == "trt.plugins")
    shapes = {
        v.name: [d.dim_value for d in v.type.tensor_type.shape.dim[1:]]
        for v in [*model.graph.value_info, *model.graph.output]
    }
    return (
        node.op_type,
        {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute},
        [shapes[o] for o in node.output],
    )


@pytest.mark.parametrize("stated", [False, True])
def test_kept_plugin_has_all_its_outputs_channels_first(stated, fixed, tmp_path):
    shapes = {"shapes": {"Halves": [-1, 24, 16, 4], "Halves_1": [-1, 24, 16, 4]}}
    options = shapes if stated else {"source": SPLIT, "plugin_map": SPLIT_MAP}
    conversion = uffmig.convert(fixed, tmp_path / "m.onnx", keep_plugins=True, **options)
    assert plugin_node(conversion.path) == ("Split_TRT", {"axis": 3, "num": 2}, [[4, 24, 16]] * 2)


def test_kept_plugin_has_its_fields_in_one_order(tmp_path):
    u, fields = UffFile(), {f"{name}_u_int": 1 for name in "hgfedcba"}
    path = u.save(tmp_path / "m.uff", u.node("y", "_Many_TRT", u.input("x", [-1, 7]), **fields))
    assert list(plugin_node(uffmig.convert(path, tmp_path / "m.onnx", keep_plugins=True).path)[1]) == list("abcdefgh")


def test_kept_plugin_of_unknown_shape_says_what_it_assumes(swish, cli, tmp_path):
    assert "--shape y:SIZES" in cli("convert", swish, "--keep-plugins", "-o", tmp_path / "m.onnx").out
    assert plugin_node(tmp_path / "m.onnx") == ("Swish_TRT", {"beta": 1.5, "unused": 1}, [[7]])
    outcome = cli("build", tmp_path / "m.onnx", "-o", tmp_path / "m.engine")
    assert (outcome.status, "plugin" in outcome.err.lower()) == (2, True)
