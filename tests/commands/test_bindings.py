"""Names, order and layout of inputs and outputs."""

import json

import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.samples import CLASSIFIER, SPLIT, recording
from tests.support.uff_files import UffFile


def conv_file(path, shape, orders="N+C_+CK"):
    u = UffFile()
    return u.save(path, u.node("y", "Conv", u.input("x", shape), u.const("w", weights(3, 2, 3, 4)), orders=orders))


def conv_result(tmp_path, nhwc):
    return freeze(tmp_path / "m.pb", lambda x: conv(x, 4, padding="VALID"), x=nhwc.shape).run({"x": nhwc})


def test_uff_input_gives_the_planar_binding(cli, tmp_path):
    outcome = cli("convert", CLASSIFIER, "--uff-input", "image,3,24,16", "-o", tmp_path / "m.onnx", "--json")
    assert json.loads(outcome.out)["inputs"][0]["shape"] == ["batch", 3, 24, 16]
    feed, expected = recording(CLASSIFIER)
    assert_same(run_onnx(tmp_path / "m.onnx", {"image": feed["image"].transpose(0, 3, 1, 2)}), expected)
    assert op_counts(tmp_path / "m.onnx")["Transpose"] == 1  # before the dense layer, and none at the input


@pytest.mark.parametrize(
    ("declared", "options", "is_planar"),
    [
        ([], {"shapes": {"x:0": [-1, 9, 7, 3]}}, False),
        ([], {"uff_inputs": {"x": [3, 9, 7]}}, True),
        ([], {"uff_inputs": {"x": [9, 7, 3]}, "uff_nhwc": True}, False),
        ([9, 7, 3], {}, False),
        ([1, 9, 7, 3], {}, False),
        ([3, 9, 7], {}, True),
        ([1, 3, 9, 7], {}, True),
        ([1, 3, 9, 7], {"uff_inputs": {"x": [3, 9, 7]}}, True),
    ],
)
def test_declared_and_given_shapes(declared, options, is_planar, tmp_path):
    uffmig.convert(conv_file(tmp_path / "m.uff", declared), tmp_path / "m.onnx", **options)
    x = noise(2, 9, 7, 3)
    got = run_onnx(tmp_path / "m.onnx", {"x": x.transpose(0, 3, 1, 2) if is_planar else x})
    assert_same(got, conv_result(tmp_path, x))


def test_interleaved_binding_for_a_channels_first_graph(tmp_path):
    model = conv_file(tmp_path / "m.uff", [], "NC+_+CK")
    uffmig.convert(model, tmp_path / "m.onnx", uff_inputs={"x": [9, 7, 3]}, uff_nhwc=True)
    x = noise(2, 9, 7, 3)
    assert_same(run_onnx(tmp_path / "m.onnx", {"x": x}), [conv_result(tmp_path, x)[0].transpose(0, 3, 1, 2)])


def test_vector_registered_with_three_sizes(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.matmul(x, weights(7, 3)), x=[None, 7])
    uffmig.convert(frozen.path, tmp_path / "m.onnx", uff_inputs={"x": [7, 1, 1]})
    x = noise(2, 7)
    assert_same(run_onnx(tmp_path / "m.onnx", {"x": x[:, :, None, None]}), frozen.run({"x": x}))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "--shape x:-1xHxWx3"),
        (["--uff-input", "x,160,160,3"], "Write --uff-input x,3,160,160"),
        (["--uff-input", "x,9,7,3"], "Write --uff-input x,3,9,7"),
        (["--shape", "x:1x3x9x7"], "the other layout"),
        (["--shape", "X:1x9x7x3"], "no input X"),
        (["--shape", "x:1x0x7x3"], "must be positive"),
        (["--shape", "x=1x9"], "Write it like"),
        (["--shape", "x:1x9x7x3", "-O", "yy"], "Nearest names: y"),
        (["--shape", "x:1x9x7x3", "-O", "y:1"], "past the last output"),
    ],
)
def test_a_wrong_or_missing_option_names_its_remedy(options, words, cli, tmp_path):
    outcome = cli("convert", conv_file(tmp_path / "m.uff", []), "-o", tmp_path / "m.onnx", *options)
    assert (outcome.status, words in outcome.err) == (2, True), outcome.err


def test_outputs_keep_their_order_and_tensorrt_names(tmp_path):
    conversion = uffmig.convert(SPLIT, tmp_path / "m.onnx", outputs=["split:1", "output:0", "split", "stem/Relu"])
    assert [output.name for output in conversion.outputs] == ["split_1", "output", "split", "stem/Relu"]
    feed, expected = recording(SPLIT)
    right, output, left, stem = run_onnx(conversion.path, feed)
    assert_same([output, left, right], [*expected, stem[..., :4], stem[..., 4:]])


def test_a_port_name_yields_to_a_real_node(tmp_path):
    def build(x):
        return tf.split(x, 2, 1, name="split")[1], tf.negative(x, name="split_1")

    frozen = freeze(tmp_path / "m.pb", build, x=[None, 6])
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs)
    assert [output.name for output in conversion.outputs] == ["split:1", "split_1"]
    assert_same(run_onnx(conversion.path, {"x": noise(2, 6)}), frozen.run({"x": noise(2, 6)}))


def test_the_marker_can_be_named_as_the_output():
    assert uffmig.inspect(CLASSIFIER, outputs=["MarkOutput_0"]).outputs[0].name == "output"


def test_a_training_graph_needs_its_outputs_named(tmp_path):
    def build(x):
        variable = tf.raw_ops.VariableV2(shape=[], dtype=tf.float32)
        return tf.raw_ops.ApplyGradientDescent(var=variable, alpha=0.1, delta=tf.reduce_sum(tf.negative(x, name="y")))

    frozen = freeze(tmp_path / "m.pb", build, x=[None, 6])
    with pytest.raises(uffmig.InputError, match="Name them with -O"):
        uffmig.inspect(frozen.path)
    assert uffmig.inspect(frozen.path, outputs=["y"]).blockers == ()
