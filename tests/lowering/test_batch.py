"""A graph that declares its batch gets a free one, unless its items mix."""

import numpy as np
import pytest

from tests.lowering.harness import BATCH, case, check, convert
from tests.support.frozen import conv, tf, weights
from tests.support.models import assert_same, noise, run_onnx

ITEM = (4, 6, 3)
raw = tf.raw_ops


def back(x, n):
    return tf.reshape(x, [n, -1])


APART = {
    "classifier": lambda x, n: tf.nn.softmax(tf.matmul(back(conv(x, 2), n), weights(48, 5))),
    "deconv": lambda x, n: tf.nn.conv2d_transpose(x, weights(3, 3, 2, 3), [n, 8, 12, 2], 2),
    "rows": lambda x, n: tf.reshape(tf.nn.softmax(tf.reshape(x, [-1, 3])), [n, *ITEM]),
    "dense_on_pixels": lambda x, n: tf.tensordot(x, weights(3, 5), 1),
    "read_shape": lambda x, n: tf.reshape(x, [raw.Shape(input=x)[0], -1]) + weights(1, 72),
    "halved_shape": lambda x, n: tf.image.resize_bilinear(x, (raw.Shape(input=x) // 2)[1:3]),
    "float_shape": lambda x, n: x / tf.cast(raw.Shape(input=x), tf.float32)[1],
    "time_major": lambda x, n: tf.transpose(tf.cumsum(tf.transpose(x, [1, 0, 2, 3])), [1, 0, 2, 3]),
    "slice": lambda x, n: tf.slice(x, [0, 1, 0, 0], [n, 2, 6, 3]),
    "strided_slice": lambda x, n: x[0:n, 1:],
    "dilated": lambda x, n: tf.nn.atrous_conv2d(x, weights(3, 3, 3, 2), 2, "SAME"),
    "resize": lambda x, n: tf.image.resize_bilinear(x, (5, 7)),
}
MIXING = {
    "mean": lambda x, n: x - tf.reduce_mean(x, [0, 1]),
    "softmax": lambda x, n: x * tf.nn.softmax(x, 0),
    "cumsum": lambda x, n: tf.cumsum(x),
    "reverse": lambda x, n: x[::-1],
    "first_item": lambda x, n: x + x[0],
    "gram": lambda x, n: tf.matmul(back(x, n), back(x, n), transpose_b=True),
    "interleaved": lambda x, n: back(tf.reshape(tf.transpose(x, [1, 0, 2, 3]), [-1, 3]), n),
    "columns": lambda x, n: tf.transpose(tf.reshape(x, [72, -1])),
    "count": lambda x, n: x / tf.cast(raw.Size(input=x), tf.float32),
    "position": lambda x, n: x[:, 0, 0, 0] + tf.cast(tf.range(raw.Shape(input=x)[0]), tf.float32),
    "lookup": lambda x, n: tf.gather(x, tf.cast(x[:, 0, 0, 0] > 9, tf.int32)),
    "lookup_nd": lambda x, n: tf.gather_nd(x, tf.cast(x[:, 0, 0, :2] > 9, tf.int32)),
    "window": lambda x, n: tf.transpose(conv(tf.transpose(x, [1, 0, 2, 3]), 2), [1, 0, 2, 3]),
    "over_all_rows": lambda x, n: back(tf.nn.softmax(tf.reshape(x, [n * 24, 3]), 0), n),
    "rolled_rows": lambda x, n: back(tf.roll(tf.reshape(x, [n * 24, 3]), 1, 0), n),
    "padded_rows": lambda x, n: back(tf.pad(tf.reshape(x, [n * 24, 3]), [[2, 0], [0, 0]]), n),
    "tile": lambda x, n: back(tf.tile(x, [2, 1, 1, 1]), n),
    "stacked": lambda x, n: back(tf.concat([x, -x], 0), n),
}


@pytest.mark.parametrize("declared", [1, 2])
@pytest.mark.parametrize("build", APART.values(), ids=APART.keys())
def test_items_that_stay_apart_free_the_batch(build, declared, tmp_path):
    frozen, conversion = convert(case(lambda x: build(x, declared), x=(declared, *ITEM)), tmp_path)
    assert conversion.inputs[0].shape[0] == conversion.outputs[0].shape[0] == "batch"
    items = noise(declared * BATCH, *ITEM)
    expected = np.concatenate([frozen.run({"x": part})[0] for part in np.split(items, BATCH)])
    assert_same(run_onnx(conversion.path, {"x": items}), [expected])


def test_a_freed_batch_builds(tmp_path):
    conversion = check(case(lambda x: [build(x, 1) for build in APART.values()], x=(1, *ITEM)), tmp_path)
    assert conversion.inputs[0].shape == ("batch", *ITEM)


@pytest.mark.parametrize("declared", [1, 2])
@pytest.mark.parametrize("build", MIXING.values(), ids=MIXING.keys())
def test_items_that_mix_keep_the_batch(build, declared, tmp_path):
    conversion = check(case(lambda x: build(x, declared), x=(declared, *ITEM)), tmp_path)
    assert conversion.inputs[0].shape == (declared, *ITEM)


PER_ITEM = {
    "einsum": lambda x: tf.einsum("nhwc,nck->nhwk", x, weights(2, 3, 5)),
    "einsum_with_ellipsis": lambda x: tf.einsum("...c,...c->...", x, weights(2, 1, 6, 3)),
    "gather": lambda x: tf.gather(x, [[0, 3, 1], [2, 2, 0]], batch_dims=1),
    "lengths": lambda x: tf.reverse_sequence(x, [2, 4], seq_axis=1),
    "broadcast": lambda x: x + raw.BroadcastTo(input=weights(2, 1, 6, 3), shape=raw.Shape(input=x)),
}


@pytest.mark.parametrize("build", PER_ITEM.values(), ids=PER_ITEM.keys())
def test_a_constant_with_a_row_for_each_item_keeps_the_batch(build, tmp_path):
    assert check(case(build, x=(2, *ITEM)), tmp_path).inputs[0].shape == (2, *ITEM)


def test_a_free_batch_that_a_reshape_pins_becomes_fixed(tmp_path):
    conversion = check(case(lambda x: tf.reshape(x, [BATCH * 4, 18]), x=(None, *ITEM)), tmp_path)
    assert conversion.inputs[0].shape == (BATCH, *ITEM)
