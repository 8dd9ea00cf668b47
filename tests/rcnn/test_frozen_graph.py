"""A frozen graph with a map like the Mask R-CNN sample's, against TensorFlow's own crop_and_resize."""

import pytest

import uffmig
from tests.rcnn.harness import uniform
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx

MAP = """
import graphsurgeon as gs

def preprocess(graph):
    crop = gs.create_plugin_node("crop", op="CropAndResize", crop_height=3, crop_width=4)
    graph.collapse_namespaces({"crop": crop})
    graph.node_map["crop"].input[:] = ["trunk", "boxes"]
    for name in ("merge", "squeeze", "split"):
        graph.remove(graph.node_map[name])
    for source, reader in (("crop", "head"), ("bias", "dense"), ("dense", "classes")):
        graph.node_map[reader].input.insert(0, source)
"""


def detector(image, boxes):
    features = conv(image, 6, name="trunk")
    with tf.name_scope("crop"):
        crops = tf.image.crop_and_resize(features, tf.reshape(boxes, [-1, 4]), [0] * 5 + [1] * 5, [3, 4])
        crops = tf.reshape(crops, [2, 5, 3, 4, 6])
    x = conv(tf.reshape(crops, [-1, 3, 4, 6], name="merge"), 7, name="head", padding="VALID")
    x = tf.reshape(tf.nn.bias_add(x, weights(7), name="bias"), [-1, 21], name="squeeze")
    x = tf.reshape(tf.matmul(x, weights(21, 4, scale=0.03), name="dense"), [2, 5, 4], name="split")
    return tf.nn.softmax(x, name="classes")


def test_a_head_without_its_reshapes_gives_tensorflows_result(tmp_path):
    frozen = freeze(tmp_path / "model.pb", detector, image=(2, 7, 10, 3), boxes=(2, 5, 4))
    (tmp_path / "config.py").write_text(MAP)
    options = {"plugin_map": tmp_path / "config.py", "outputs": ["classes"]}
    feed = {"image": noise(2, 7, 10, 3), "boxes": uniform(2, 5, 4, low=-0.1, high=1.1)}
    assert_same(run_onnx(uffmig.convert(frozen.path, tmp_path / "m.onnx", **options).path, feed), frozen.run(feed))
    with pytest.raises(uffmig.InputError, match=r"(?s)as UFF.*crop: .* differ .* ONNX"):  # the head is channels-last
        uffmig.convert(frozen.path, tmp_path / "model.uff", **options)
