"""`--source` without the map that the UFF file was made with."""

import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile

SHAPE = (None, 6, 5, 4)
FEED = {"x": noise(2, 6, 5, 4)}


def written(folder, build, plugins):
    frozen = freeze(folder / "m.pb", build, x=SHAPE)
    (folder / "config.py").write_text(
        f"import graphsurgeon as gs\ndef preprocess(graph):\n    graph.collapse_namespaces({{{plugins}}})\n"
    )
    return frozen, uffmig.convert(frozen.path, folder / "m.uff", plugin_map=folder / "config.py").path


def mish(x, name):
    with tf.name_scope(name):
        return x * tf.tanh(tf.nn.softplus(x) * 0.9)


def padded(x):
    return conv(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 4, (3, 3), padding="VALID")


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda x: padded(mish(conv(x, 4), "act")) + x, "renamed"),
        (lambda x: tf.subtract(y := conv(x, 4), mish(y, "act")), "renamed"),
        (lambda x: mish(conv(x, 4), "act"), "act"),
    ],
    ids=["before a folded Pad", "residual", "as the output"],
)
def test_a_plugin_is_found_by_its_place(build, name, tmp_path):
    frozen, uff = written(tmp_path, build, f"'act': gs.create_plugin_node('{name}', op='Mish_TRT')")
    report = uffmig.migrate(uff, tmp_path / "out", source=frozen.path)
    assert {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"
    assert "stands for act/mul_1" in str(report.conversion.notes)
    assert_same(run_onnx(report.conversion.path, FEED), frozen.run(FEED))


def test_a_plugin_that_the_graph_does_not_settle_is_refused(tmp_path):
    frozen, uff = written(
        tmp_path, lambda x: mish(conv(x, 4), "act"), "'act': gs.create_plugin_node('end', op='Mish_TRT')"
    )
    with pytest.raises(uffmig.InputError, match="nothing says what the plugin Mish_TRT computes"):
        uffmig.convert(uff, tmp_path / "m.onnx", source=frozen.path)


def test_lost_ports_and_a_renamed_input(tmp_path):
    def build(x):
        left, right = tf.split(tf.tanh(x * 2, "squashed"), 2, 3, name="cut/split")
        return tf.subtract(right, tf.multiply(left, tf.constant(weights(2), name="w"), name="scaled"), name="y")

    frozen, u = freeze(tmp_path / "m.pb", build, x=SHAPE), UffFile()
    squashed = u.node("squashed", "Activation", u.input("Input", [-1, 6, 5, 4]), func="tanh")
    cut = u.node("Halves", "_Halves_TRT", squashed, axis_u_int=3)
    scaled = u.node("scaled", "Binary", cut, u.const("w", weights(2)), func="mul")
    uff = u.save(tmp_path / "m.uff", u.node("y", "Binary", cut, scaled, func="sub"))
    report = uffmig.migrate(uff, tmp_path / "out", source=frozen.path)
    assert {check.name: check.status for check in report.checks}["ONNX Runtime matches TensorFlow"] == "passed"
    assert_same(run_onnx(report.conversion.path, {"Input": FEED["x"] * 2}), frozen.run(FEED))
