"""What UFF cannot express is rewritten or refused."""

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx
from tests.support.parser_rules import nodes_of
from tests.support.samples import SPLIT
from uffmig.schema import uff_pb2

VECTORS = [np.abs(weights(6, seed=seed)) + 0.1 for seed in range(4)]


def old_softmax(x):
    last = tf.slice(tf.shape(x), [tf.subtract(tf.rank(x), 1)], [1])
    return tf.reshape(tf.nn.softmax(tf.reshape(x, tf.concat([[-1], last], 0))), tf.shape(x))


def in_scope(name, build):
    with tf.name_scope(name):
        return build()


def pad(x, rows, columns, channels=(0, 0)):
    # The Identity keeps oneDNN from fusing the Pad, which it gets wrong for channels.
    return tf.identity(tf.pad(x, [[0, 0], rows, columns, channels]))


# Each graph, with the operations that it must become besides Input, Const and MarkOutput.
REWRITTEN = {
    "even pad": (lambda x: conv(pad(x, [2, 2], [1, 1]), 4, padding="VALID"), {"Conv"}),
    "channel pad": (lambda x: conv(pad(x, [1, 1], [1, 1], [1, 1]), 4, padding="VALID"), {"Pad", "Conv"}),
    "explicit padding": (lambda x: conv(x, 4, padding=[[0, 0], [1, 2], [0, 1], [0, 0]]), {"Pad", "Conv"}),
    "uneven dilation": (lambda x: tf.nn.atrous_conv2d(x, weights(2, 2, 6, 4), 3, "SAME"), {"Pad", "Conv", "Identity"}),
    "pad before a pool": (
        lambda x: tf.nn.max_pool(pad(-x * x, [1, 1], [1, 1]), 3, 2, "VALID"),
        {"Unary", "Binary", "Pad", "Pool"},
    ),
    "depthwise": (lambda x: tf.nn.depthwise_conv2d(x, weights(3, 2, 6, 2), [1, 2, 2, 1], "SAME"), {"Conv"}),
    "deconv": (lambda x: tf.nn.conv2d_transpose(x, weights(3, 3, 4, 6), [2, 18, 14, 4], 2), {"ConvTranspose"}),
    "batch norm v3": (lambda x: tf.nn.fused_batch_norm(x, *VECTORS, is_training=False)[0], {"BatchNorm"}),
    "computed NCHW bias": (
        lambda x: tf.nn.bias_add(x, tf.tanh(x[0, :, 0, 0]), "NCHW"),
        {"StridedSlice", "Activation", "Reshape", "Binary"},
    ),
    "pow": (lambda x: tf.pow(tf.abs(x), 1.5), {"Unary", "Binary"}),
    "ellipsis and new axis": (lambda x: x[:, None, ..., 1, ::-2], {"ExpandDims", "StridedSlice"}),
    "one int64 index": (lambda x: tf.gather(x, np.int64([4]), axis=3), {"GatherV2"}),
    "flatten": (lambda x: in_scope("flatten", lambda: tf.reshape(x, [-1, 378])), {"Flatten"}),
    "flatten by name only": (lambda x: in_scope("flatten", lambda: tf.reshape(x, [-1, 63, 6])), {"Reshape"}),
    "old softmax": (old_softmax, {"Softmax", "Identity"}),
    "constant op": (lambda x: x * tf.cast(tf.range(6), tf.float32), {"Binary"}),
    "lrn and reduce": (lambda x: tf.argmax(tf.reduce_mean(tf.nn.lrn(x, 2), 1), 2), {"LRN", "Reduce", "ArgMax"}),
    "custom op": (lambda x: tf.image.resize_bilinear(x, [12, 5]), {"_ResizeBilinear"}),
}


@pytest.mark.parametrize("case", REWRITTEN)
def test_written_uff_keeps_the_numbers(case, tmp_path):
    build, operations = REWRITTEN[case]
    frozen, feed = freeze(tmp_path / "m.pb", build, x=[None, 9, 7, 6]), {"x": noise(2, 9, 7, 6)}
    written = uffmig.convert(frozen.path, tmp_path / "m.uff", outputs=frozen.outputs).path
    assert {node.operation for node in nodes_of(written).values()} - {"Input", "Const", "MarkOutput"} == operations
    descriptors = [entry.id for entry in uff_pb2.MetaGraph.FromString(written.read_bytes()).descriptors]
    assert descriptors == ["tensorflow_extension", *(["custom"] if case == "custom op" else [])]
    assert_same(run_onnx(uffmig.convert(written, tmp_path / "m.onnx").path, feed), frozen.run(feed))


def test_what_cannot_be_written_is_listed_at_once(tmp_path):
    def build(x):
        y = tf.nn.fused_batch_norm(x, *VECTORS[:2], name="norm")[0]
        return tf.cast(tf.nn.max_pool(y, [1, 1, 1, 2], [1, 1, 1, 2], "VALID", name="pool"), bool, name="cast")

    with pytest.raises(uffmig.InputError) as refusal:
        uffmig.convert(freeze(tmp_path / "m.pb", build, x=[None, 9, 7, 6]).path, tmp_path / "m.uff")
    assert {blocker.nodes for blocker in refusal.value.blockers} == {("norm",), ("pool",), ("cast",)}
    assert not (tmp_path / "m.uff").exists()


@pytest.mark.parametrize("options", [{"nms": "none"}, {"plugin_options": {"NMS_TRT.topK": 5}}])
def test_an_option_for_onnx_is_not_ignored(options, tmp_path):
    with pytest.raises(uffmig.InputError, match="will be UFF"):
        uffmig.convert(SPLIT, tmp_path / "m.uff", **options)
