"""No attribute is passed over in silence, on any route."""

import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx


def edited(folder, build, **attrs):
    """A graph whose node `odd` has further attributes."""
    frozen = freeze(folder / "m.pb", build, x=(None, 6, 5, 3))
    proto = frozen.graph.as_graph_def()
    for name, value in attrs.items():
        next(node for node in proto.node if node.name == "odd").attr[name].CopyFrom(tf.AttrValue(**value))
    frozen.path.write_bytes(proto.SerializeToString())
    return frozen.path


ODD = {
    "unknown": (lambda x: tf.nn.relu(x, name="odd"), "ceiling", {"f": 2.0}),
    "of another op": (
        lambda x: tf.nn.max_pool(x, 2, 1, "VALID", name="odd"),
        "dilations",
        {"list": {"i": [1, 2, 2, 1]}},
    ),
    "unknown value": (lambda x: conv(x, 2, name="odd"), "padding", {"s": b"CAUSAL"}),
}


@pytest.mark.parametrize("suffix", ["onnx", "uff"])
@pytest.mark.parametrize(("build", "name", "value"), ODD.values(), ids=ODD.keys())
def test_it_is_refused(build, name, value, suffix, tmp_path):
    with pytest.raises(uffmig.InputError, match=f"odd: uffmig does not understand .* {name} = "):
        uffmig.convert(edited(tmp_path, build, **{name: value}), tmp_path / f"m.{suffix}")


def test_a_cast_that_truncates_is_refused(tmp_path):
    path = edited(tmp_path, lambda x: tf.cast(x, tf.float16, name="odd"), Truncate={"b": True})
    with pytest.raises(uffmig.InputError, match="Truncate = True"):
        uffmig.convert(path, tmp_path / "m.onnx")


def test_it_is_refused_on_the_way_through_tf2onnx(tmp_path):
    pytest.importorskip("tf2onnx")
    path = edited(tmp_path, lambda x: tf.nn.relu(tf.atan2(x, x + 1), name="odd"), ceiling={"f": 2.0})
    with pytest.raises(uffmig.InputError, match="odd has the attribute ceiling"):
        uffmig.convert(path, tmp_path / "m.onnx")


def test_a_custom_node_keeps_the_dilation_that_was_fused_into_it(tmp_path):
    def build(x):
        y = tf.space_to_batch_nd(x, [2, 1, 2], [[0, 0]] * 3)
        return tf.batch_to_space_nd(tf.nn.conv3d(y, weights(2, 2, 3, 2, 3), [1] * 5, "VALID"), [2, 1, 2], [[0, 0]] * 3)

    frozen, feed = freeze(tmp_path / "m.pb", build, x=(1, 6, 5, 8, 2)), {"x": noise(1, 6, 5, 8, 2)}
    uffmig.convert(frozen.path, tmp_path / "m.uff", keep_plugins=True)
    assert_same(run_onnx(uffmig.convert(tmp_path / "m.uff", tmp_path / "m.onnx").path, feed), frozen.run(feed))
