"""Ops of old graphs. Each is written in place of today's equivalent, which TensorFlow then runs as the reference."""

import pytest

import uffmig
from tests.lowering.harness import BATCH, IMAGE
from tests.support.frozen import freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx


def check_rewritten(folder, build, rewrite):
    frozen = freeze(folder / "model.pb", build, x=IMAGE)
    graph = frozen.graph.as_graph_def()
    rewrite(graph.node[-1])
    frozen.path.write_bytes(graph.SerializeToString())
    path = uffmig.convert(frozen.path, folder / "model.onnx", outputs=frozen.outputs).path
    feed = {"x": noise(BATCH, *IMAGE[1:])}
    assert_same(run_onnx(path, feed), frozen.run(feed))
    uffmig.build(path, folder / "model.engine", max_batch=BATCH)


@pytest.mark.parametrize("scales", [False, True])
def test_batch_norm_with_global_normalization(scales, tmp_path):
    names = ("mean", "variance", "offset", "scale")

    def build(x):
        stored = [tf.constant(abs(weights(4, seed=seed)), name=name) for seed, name in enumerate(names)]
        return tf.nn.batch_norm_with_global_normalization(x, *stored, 0.01, scales)

    def rewrite(node):
        node.op, node.input[:] = "BatchNormWithGlobalNormalization", ["x", *names]
        node.attr["variance_epsilon"].f, node.attr["scale_after_normalization"].b = 0.01, scales

    check_rewritten(tmp_path, build, rewrite)


def test_resource_gather_whose_variable_was_frozen(tmp_path):
    def rewrite(node):
        node.op = "ResourceGather"

    check_rewritten(tmp_path, lambda x: tf.raw_ops.Gather(params=weights(4, 5), indices=tf.argmax(x, 3)), rewrite)
