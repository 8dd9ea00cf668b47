"""Calls into a graph's function library."""

import pytest
from google.protobuf import text_format

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx
from uffmig.frontend.functions import FIRST_OUTPUT_NAMES, OUTPUT_NAMES

tf2 = pytest.importorskip("tensorflow")
function = pytest.importorskip("tensorflow.python.framework.function")
registry = pytest.importorskip("tensorflow.python.framework.op_def_registry")
IMAGE, FEED = (None, 6, 5, 3), {"x": noise(2, 6, 5, 3)}


def swish(x):
    """As TensorFlow 1 wrote tf.nn.swish: an op with the function's name."""
    declare = function.Defun(
        tf.float32, func_name="swish_f32", noinline=True, shape_func=lambda op: [op.inputs[0].shape]
    )
    return declare(lambda features: features * tf.sigmoid(features))(x)


def nested(x):
    @tf2.function
    def best(values, _unused):
        top, indices = tf.nn.top_k(values, 2)
        return tf.cast(indices, tf.float32), top

    @tf2.function
    def block(values):
        left, right = tf.split(conv(values, 6), 2, 3)
        return tf.subtract(*best(right, left)), left

    return tf.concat([*block(x), *block(-x)], 3, name="y")


def passed(report):
    return {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"


@pytest.mark.parametrize("is_text", [False, True])
@pytest.mark.parametrize("build", [lambda x: conv(swish(conv(x, 4)), 2), nested, lambda x: tf.map_fn(swish, x)])
def test_calls_are_inlined(build, is_text, tmp_path):
    frozen = freeze(tmp_path / "m.pb", build, x=IMAGE)
    if is_text:
        frozen.path.write_text(text_format.MessageToString(frozen.graph.as_graph_def()))
    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx", via="uffmig").path, FEED), frozen.run(FEED))


def test_a_call_reaches_uff_and_is_verified(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: conv(swish(conv(x, 4)), 2), x=IMAGE)
    uff = uffmig.convert(frozen.path, tmp_path / "m.uff").path
    assert "_swish_f32" not in uffmig.inspect(uff).ops
    assert passed(uffmig.migrate(uff, tmp_path / "out", source=frozen.path))


def test_a_training_flag_inside_a_call_is_fixed(tmp_path):
    def build(x):
        block = tf2.function(lambda y, flag: tf.cond(flag, lambda: tf.nn.dropout(y, rate=0.5), lambda: y) + 1)
        return block(conv(x, 4), tf.placeholder(tf.bool, (), "keras_learning_phase"))

    frozen = freeze(tmp_path / "m.pb", build, x=IMAGE)
    report = uffmig.migrate(frozen.path, tmp_path / "out")
    assert passed(report) and "If" not in op_counts(report.conversion.path)
    assert_same(run_onnx(report.conversion.path, FEED), frozen.run(FEED | {"keras_learning_phase": False}))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: tf.map_fn(lambda item: tf.cond(item[0, 0, 0] > 0, lambda: 1.0, lambda: 2.0), x),
        lambda x: tf.case([(x[0, 0, 0, 0] > 9, lambda: x), (x[0, 0, 0, 0] < 9, lambda: -x)], exclusive=True),
    ],
    ids=["a state that only decides between constants", "an assert before a branch"],
)
def test_what_only_control_edges_lead_to(build, tmp_path, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("tensorflow.python.ops.control_flow_util"), "ENABLE_CONTROL_FLOW_V2", True)
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.identity(build(x), "y"), x=IMAGE)
    frozen.path.write_bytes(tf.graph_util.extract_sub_graph(frozen.graph.as_graph_def(), ["y"]).SerializeToString())
    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx", via="uffmig").path, FEED), frozen.run(FEED))


def test_a_tf_trt_segment_gives_way_to_its_function(tmp_path):
    frozen = freeze(tmp_path / "m.pb", tf2.function(lambda x: x @ weights(3, 2)), x=IMAGE)
    proto = frozen.graph.as_graph_def()
    proto.node[-1].op = "TRTEngineOp"
    proto.node[-1].attr["segment_func"].CopyFrom(proto.node[-1].attr["f"])
    del proto.node[-1].attr["f"]
    frozen.path.write_bytes(proto.SerializeToString())
    report = uffmig.migrate(frozen.path, tmp_path / "out")
    assert passed(report)
    assert_same(run_onnx(report.conversion.path, FEED), frozen.run(FEED))


def test_a_function_that_calls_itself_is_refused(tmp_path):
    frozen = freeze(tmp_path / "m.pb", swish, x=IMAGE)
    proto = frozen.graph.as_graph_def()
    (stored,) = proto.library.function
    stored.node_def.add(name="again", op="swish_f32", input=[stored.signature.input_arg[0].name])
    frozen.path.write_bytes(proto.SerializeToString())
    with pytest.raises(uffmig.InputError, match="calls swish_f32 from within itself"):
        uffmig.convert(frozen.path, tmp_path / "m.onnx")


def test_the_names_of_outputs_are_tensorflows():
    definitions = filter(None, map(registry.get, dir(tf.raw_ops)))
    names = {definition.name: [result.name for result in definition.output_arg] for definition in definitions}
    assert {op: " ".join(names[op]) for op in OUTPUT_NAMES} == OUTPUT_NAMES
    later = {name for op in names.keys() - OUTPUT_NAMES.keys() for name in names[op][1:]}
    assert later.isdisjoint(FIRST_OUTPUT_NAMES.split())
