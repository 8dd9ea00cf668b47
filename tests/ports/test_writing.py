"""What UFF cannot express is rewritten or refused."""

import gc

import numpy as np
import pytest

import uffmig
from tests.support.frozen import conv, freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx
from tests.support.parser_rules import nodes_of
from tests.support.samples import SPLIT
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.old_parser.network import Layer
from uffmig.lowering.engine_reading import NARROWED
from uffmig.lowering.uff import fitter

VECTORS = [np.abs(weights(6, seed=seed)) + 0.1 for seed in range(4)]
UNEVEN = [[0, 0], [2, 1], [0, 3], [0, 0]]


def old_softmax(x):
    last = tf.slice(tf.shape(x), [tf.subtract(tf.rank(x), 1)], [1])
    return tf.reshape(tf.nn.softmax(tf.reshape(x, tf.concat([[-1], last], 0))), tf.shape(x))


def in_scope(name, build):
    with tf.name_scope(name):
        return build()


def pad(x, rows, columns, channels=(0, 0)):
    # The Identity keeps oneDNN from fusing the Pad, which it gets wrong for channels.
    return tf.identity(tf.pad(x, [[0, 0], rows, columns, channels]))


REWRITTEN = {
    "even pad": lambda x: conv(pad(x, [2, 2], [1, 1]), 4, padding="VALID"),
    "channel pad": lambda x: conv(pad(x, [1, 1], [1, 1], [1, 1]), 4, padding="VALID"),
    "explicit padding": lambda x: conv(x, 4, padding=[[0, 0], [1, 2], [0, 1], [0, 0]]),
    "uneven dilation": lambda x: tf.nn.atrous_conv2d(x, weights(2, 2, 6, 4), 3, "SAME"),
    "pad before a pool": lambda x: tf.nn.max_pool(pad(-x * x, [1, 1], [1, 1]), 3, 2, "VALID"),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x, weights(3, 2, 6, 2), [1, 2, 2, 1], "SAME"),
    "deconv": lambda x: tf.nn.conv2d_transpose(x, weights(3, 3, 4, 6), [2, 18, 14, 4], 2),
    "batch norm v3": lambda x: tf.nn.fused_batch_norm(x, *VECTORS, is_training=False)[0],
    "pow": lambda x: tf.pow(tf.abs(x), 1.5),
    "ellipsis and new axis": lambda x: x[:, None, ..., 1, ::-2],
    "one int64 index": lambda x: tf.gather(x, np.int64([4]), axis=3),
    "flatten": lambda x: in_scope("flatten", lambda: tf.reshape(x, [-1, 378])),
    "flatten by name only": lambda x: in_scope("flatten", lambda: tf.reshape(x, [-1, 63, 6])),
    "old softmax": old_softmax,
    "constant op": lambda x: x * tf.cast(tf.range(6), tf.float32),
    "constant on the left": lambda x: (1 - x) * (weights(7, 1) / (2 + tf.abs(x))),
    "lrn and reduce": lambda x: tf.argmax(tf.reduce_mean(tf.nn.lrn(x, 2), 1), 2),
    "sums": lambda x: tf.add_n([x, tf.tanh(x), tf.squared_difference(x, weights(6))]),
    "reciprocal and clip": lambda x: tf.clip_by_value(tf.math.reciprocal(1 + x * x), 0.3, 0.8),
    "log softmax": tf.nn.log_softmax,
    "slice, tile and reverse": lambda x: tf.reverse(
        tf.tile(tf.slice(x, [0, 1, 2, 0], [-1, 5, 3, 4]), [1, 2, 1, 3]), [2]
    ),
    "mirror pad": lambda x: tf.pad(x, UNEVEN, "REFLECT"),
    "pad by a value": lambda x: tf.pad(x, UNEVEN, constant_values=1.5),
    "blocks": lambda x: tf.space_to_depth(tf.tanh(tf.depth_to_space(conv(x, 9), 3))[:, :8, :6], 2),
    "nearest": lambda x: tf.image.resize_nearest_neighbor(x, [12, 5], align_corners=True),
    "bilinear": lambda x: tf.image.resize_bilinear(x, [12, 5], half_pixel_centers=True),
    "truncation": lambda x: tf.cast(tf.cast(x * 3, tf.int32), tf.float32),
    "top k": lambda x: [(found := tf.nn.top_k(x, 3))[0], tf.cast(found[1], tf.float32)],
}


@pytest.mark.parametrize("case", REWRITTEN)
def test_written_uff_keeps_the_numbers_in_both_readings(case, tmp_path):
    frozen, feed = freeze(tmp_path / "m.pb", REWRITTEN[case], x=[None, 9, 7, 6]), {"x": noise(2, 9, 7, 6)}
    written = uffmig.convert(frozen.path, tmp_path / "m.uff", outputs=frozen.outputs).path
    descriptors = uff_pb2.MetaGraph.FromString(written.read_bytes()).descriptors
    assert [entry.id for entry in descriptors] == ["tensorflow_extension"]  # and so no custom node
    for call in ({"uff_inputs": {"x": (6, 9, 7)}}, {"uff_inputs": {"x": (9, 7, 6)}, "uff_nhwc": True}):
        found = uffmig.check(written, target="8.5", **call)
        assert not found.blockers and {each.message for each in found.warnings} <= {NARROWED}
    assert_same(run_onnx(uffmig.convert(written, tmp_path / "m.onnx").path, feed), frozen.run(feed))


@pytest.mark.parametrize("item", [(6, 6, 6, 6), (6, 3, 4, 5)])
def test_a_channels_first_batch_norm_of_volumes_scales_the_channels(item, tmp_path):
    def build(x):
        return tf.nn.fused_batch_norm(x, *VECTORS, is_training=False, data_format="NCDHW")[0]

    frozen, feed = freeze(tmp_path / "m.pb", build, x=[None, *item]), {"x": noise(2, *item)}
    written = uffmig.convert(frozen.path, tmp_path / "m.uff", outputs=frozen.outputs).path
    for reading in ("graph", "engine"):
        converted = uffmig.convert(written, tmp_path / "m.onnx", reading=reading).path
        assert_same(run_onnx(converted, feed), frozen.run(feed))


def test_a_grouped_transposed_convolution_is_declined(tmp_path):
    def build(x):
        return tf.nn.conv2d_transpose(x, weights(3, 3, 2, 6), [2, 18, 14, 4], 2, name="up")

    with pytest.raises(uffmig.InputError, match=r"up: .* Convert to ONNX instead"):
        uffmig.convert(freeze(tmp_path / "m.pb", build, x=[None, 9, 7, 6]).path, tmp_path / "m.uff")


def test_a_slip_in_a_rewrite_is_a_blocker_at_its_node(tmp_path, monkeypatch):
    monkeypatch.setitem(fitter.REWRITES, "_LogSoftmax", lambda forms, site: site.node.fields["missing"])
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.log_softmax(x, name="y"), x=[None, 5])
    with pytest.raises(uffmig.InputError, match=r"y: uffmig cannot use its attributes or inputs \(KeyError"):
        uffmig.convert(frozen.path, tmp_path / "m.uff")


def test_what_the_parser_reads_right_stays_as_it_is(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.nn.relu(REWRITTEN["even pad"](x), "y"), x=[None, 9, 7, 6])
    written = uffmig.convert(frozen.path, tmp_path / "m.uff")
    operations = sorted(node.operation for node in nodes_of(written.path).values())
    assert operations == ["Activation", "Const", "Conv", "Input", "MarkOutput"]
    calls = "\n".join(written.calls)
    assert 'registerInput("x", Dims3(6, 9, 7), UffInputOrder::kNCHW)' in calls and 'registerOutput("y")' in calls
    assert 'registerInput("x", Dims3(9, 7, 6), UffInputOrder::kNHWC)' in calls


def test_an_op_with_no_rewrite_is_declined_or_kept_for_a_plugin(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.math.erf(x, "erf"), x=[None, 5])
    with pytest.raises(uffmig.InputError, match=r"erf: the UFF parser has no Erf\. Convert to ONNX .* --keep-plugins"):
        uffmig.convert(frozen.path, tmp_path / "m.uff")
    assert nodes_of(uffmig.convert(frozen.path, tmp_path / "m.uff", keep_plugins=True).path)["erf"].operation == "_Erf"


def test_work_across_the_batch_is_declined(tmp_path):
    frozen = freeze(tmp_path / "m.pb", lambda x: x - tf.reduce_mean(x, 0, True, "mean"), x=[None, 9, 7, 6])
    with pytest.raises(uffmig.InputError, match="mean: it works across the items of a batch"):
        uffmig.convert(frozen.path, tmp_path / "m.uff")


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


def test_one_model_of_the_parser_is_in_memory_at_a_time(tmp_path, monkeypatch):
    """The layers of the fitting, and of one registration's check, are gone before the next check."""

    def count_layers():
        return sum(type(item) is Layer for item in gc.get_objects())

    def counting(*arguments):
        counts.append(count_layers())
        return predict(*arguments)

    gc.collect()
    counts, before, predict = [], count_layers(), fitter.predict
    monkeypatch.setattr(fitter, "predict", counting)
    uffmig.convert(SPLIT, tmp_path / "m.uff")
    assert counts == [before, before]
