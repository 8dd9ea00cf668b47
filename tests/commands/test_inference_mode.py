"""Training switches, dropout and asserts are pruned, also from a UFF file that lost the switch's ports."""

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.uff_files import UffFile

STATS = [np.abs(weights(4, seed=seed)) + 0.2 for seed in range(4)]
FEED = {"x": noise(3, 6, 5, 2)}


def inferring(y):
    return tf.nn.fused_batch_norm(y, *STATS, is_training=False)[0]


def training(y):
    return tf.nn.dropout(tf.nn.fused_batch_norm(y, *STATS[:2])[0], rate=0.5)


def flag(name, default=None):
    return tf.placeholder(bool, (), name) if default is None else tf.placeholder_with_default(default, (), name)


def switched(condition, y):
    return tf.cond(condition, lambda: training(y), lambda: inferring(y))


def old_dropout(y):
    keep = tf.placeholder(tf.float32, name="keep_prob")
    return y / keep * tf.floor(keep + tf.random_uniform(tf.shape(y)))


def asserted(y):
    with tf.control_dependencies([tf.assert_less(tf.reduce_max(y), 1e6)]):
        return tf.identity(y)


def uniform(y):
    return tf.random_uniform(tf.shape(y))


def repeated(step, y):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, step(y)), [0, y])[1]


def standardized(y, axes):
    """With the ops of TensorFlow 1's tf.nn.moments."""
    mean = tf.reduce_mean(y, axes, keepdims=True)
    return (y - mean) * tf.rsqrt(tf.reduce_mean(tf.squared_difference(y, mean), axes, keepdims=True) + 1e-3)


def updating(y):
    average = tf.Variable(STATS[0], name="average", use_resource=False)

    def updated():
        with tf.control_dependencies([tf.assign_sub(average, STATS[1])]):
            return standardized(y, [0, 1, 2])

    return tf.cond(flag("phase"), updated, lambda: inferring(y))


FORMS = {
    "keras flag": lambda y: switched(flag("keras_learning_phase", False), y),
    "flag without a default": lambda y: switched(flag("phase"), y),
    "flag that defaults to training": lambda y: switched(flag("is_training", True), y),
    "flag that means inference": lambda y: tf.cond(flag("deploy"), lambda: inferring(y), lambda: training(y)),
    "negated flag": lambda y: switched(tf.logical_not(flag("deploy")), y),
    "constant": lambda y: switched(tf.constant(False), y),
    "nested": lambda y: tf.cond(f := flag("phase"), lambda: training(y), lambda: switched(f, y)),
    "select": lambda y: tf.where_v2(flag("phase"), training(y), inferring(y)),
    "dropout": lambda y: inferring(tf.nn.dropout(y, rate=0.3)),
    "dropout with a fed keep_prob": lambda y: inferring(old_dropout(y)),
    "dropout that scales last": lambda y: inferring(y * tf.floor(0.8 + uniform(y)) / 0.8),
    "dropout that scales its mask": lambda y: inferring(tf.cast(uniform(y) < 0.8, tf.float32) * 1.25 * y),
    "dropout that selects": lambda y: inferring(tf.where(uniform(y) > 0.2, y / 0.8, tf.zeros_like(y))),
    "batch statistics": lambda y: tf.cond(flag("phase"), lambda: standardized(y, [0, 1, 2]), lambda: inferring(y)),
    "loop for training": lambda y: tf.cond(flag("phase"), lambda: repeated(training, y), lambda: inferring(y)),
    "assert": lambda y: inferring(asserted(y)),
}


def graphs(form, tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.tanh(FORMS[form](conv(x, 4)), "y"), x=[None, 6, 5, 2])
    plain = freeze(tmp_path / "plain.pb", lambda x: tf.tanh(inferring(conv(x, 4))), x=[None, 6, 5, 2])
    return frozen.path, plain.run(FEED)


@pytest.mark.parametrize("form", FORMS)
def test_only_inference_is_left(form, tmp_path):
    model, expected = graphs(form, tmp_path)
    conversion = uffmig.convert(model, tmp_path / "m.onnx")
    assert [entry.name for entry in conversion.inputs + conversion.outputs] == ["x", "y"]
    assert op_counts(conversion.path) == {"Conv": 1, "Tanh": 1, "Transpose": 2}
    assert_same(run_onnx(conversion.path, FEED), expected)
    uffmig.convert(model, tmp_path / "m.uff")
    assert_same(run_onnx(uffmig.convert(tmp_path / "m.uff", tmp_path / "uff.onnx").path, FEED), expected)


@pytest.mark.parametrize("form", ["flag that defaults to training", "dropout with a fed keep_prob"])
def test_tensorflow_is_run_in_the_same_mode(form, tmp_path):
    checks = {check.name: check.status for check in uffmig.migrate(graphs(form, tmp_path)[0], tmp_path).checks}
    assert checks["ONNX Runtime matches TensorFlow"] == "passed"


def test_tensorflow_runs_a_graph_that_was_frozen_with_its_updates(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.tanh(updating(conv(x, 4)), "y"), x=[None, 6, 5, 2])
    with tf.Session(graph=frozen.graph) as session:
        session.run(tf.global_variables_initializer())
        proto = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
    frozen.path.write_bytes(proto.SerializeToString())
    checks = {check.name: check.status for check in uffmig.migrate(frozen.path, tmp_path / "out").checks}
    assert checks["ONNX Runtime matches TensorFlow"] == "passed"


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x * 3 * tf.floor(0.8 + uniform(x)),
        lambda x: x / 0.8 * tf.floor(0.8 + 2 * uniform(x)),
        lambda x: tf.where(uniform(x) >= 0.2, x / 0.8, -x),
        lambda x: x * 2 * tf.floor(x + uniform(x)),
    ],
    ids=["another factor", "other noise", "another fill", "random rounding"],
)
def test_what_only_resembles_dropout_stays(build, tmp_path):
    with pytest.raises(uffmig.InputError, match="RandomUniform"):
        uffmig.convert(freeze(tmp_path / "m.pb", build, x=[None, 3]).path, tmp_path / "m.onnx", via="uffmig")


def test_a_number_that_a_flag_chooses_has_the_shape_of_the_other_side(tmp_path):
    frozen = freeze(
        tmp_path / "m.pb", lambda x: [tf.where_v2(flag("training", False), x, 0.5), tf.tanh(x)], x=[None, 6, 5, 2]
    )
    conversion = uffmig.convert(frozen.path, tmp_path / "m.onnx", outputs=frozen.outputs, via="uffmig")
    assert_same(run_onnx(conversion.path, FEED), frozen.run(FEED))


def with_a_layer_norm(x):
    return tf.cond(flag("normalize", True), lambda: standardized(x, [1, 2, 3]), lambda: x)


def with_a_gain(x):
    gain = flag("gain", 3.0)
    return tf.cond(tf.cast(gain, bool), lambda: x * gain, lambda: x)


@pytest.mark.parametrize("build", [with_a_layer_norm, with_a_gain])
def test_a_default_that_is_no_training_flag_holds(build, tmp_path):
    frozen = freeze(tmp_path / "m.pb", build, x=[None, 6, 5, 2])
    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx").path, FEED), frozen.run(FEED))


def test_a_branch_on_data_stays_and_is_refused_for_uff(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.cond(x[0, 0] > 0, lambda: -x, lambda: x * x), x=[None, 3])
    assert op_counts(uffmig.convert(frozen.path, tmp_path / "m.onnx", via="uffmig").path)["If"] == 1
    with pytest.raises(uffmig.InputError, match="run-time branch"):
        uffmig.convert(frozen.path, tmp_path / "m.uff")


@pytest.mark.parametrize("mend_first", [False, True])
def test_uff_that_lost_its_switch_ports(mend_first, tmp_path):
    u = UffFile()
    phase = u.node("phase", "_PlaceholderWithDefault", u.const("phase/input", False), shape=[])
    x, empty = u.input("x", [-1, 6, 5, 4]), u.const("empty", [], np.float32)
    vectors = [u.const(f"v{index}", vector) for index, vector in enumerate(STATS)]

    def branch(name, *given):
        gated = [u.node(f"{name}/Switch_{at}", "_Switch", value, phase) for at, value in enumerate(given)]
        return u.node(name, "BatchNorm", *gated, *[empty] * (5 - len(gated)), orders="N+C", epsilon=1e-3)

    model = u.save(
        tmp_path / "m.uff", u.node("y", "_Merge", branch("infer", x, *vectors), branch("train", x, *vectors[:2]))
    )
    if mend_first:
        model = uffmig.fix(model, tmp_path / "fixed.uff").path
        assert not [op for op in uffmig.inspect(model).ops if op.startswith("_")]
    feed = {"x": noise(3, 6, 5, 4)}
    conversion = uffmig.convert(model, tmp_path / "m.onnx")
    assert conversion.outputs[0].name == "y"
    assert_same(run_onnx(conversion.path, feed), freeze(tmp_path / "m.pb", inferring, x=[None, 6, 5, 4]).run(feed))
