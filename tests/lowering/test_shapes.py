import numpy as np
import pytest

from tests.lowering.harness import case, check, each
from tests.support.frozen import conv, tf, weights
from tests.support.models import op_counts

raw = tf.raw_ops
FREE = {"x": (None, None, None, 4), "fed": {"x": (2, 6, 10, 4)}}


def reshapes(x):
    n, h, w, c = tf.unstack(tf.shape(x))
    targets = [[n, -1], [-1, 4], [-1], [n, h * w, c], [n, w, h, 2, 2], [n * h, w, c], [-1, h, w * c], [n, h // 2, -1]]
    return [
        *(tf.reshape(x, target) for target in targets),
        tf.reshape(tf.tanh(tf.reshape(x, [-1, 4])), tf.shape(x)),
        tf.reshape(x, [n, tf.reduce_prod(tf.shape(x)[1:])]),
        tf.reshape(x, tf.concat([tf.shape(x, out_type=tf.int64)[:-1], [2, 2]], 0)),
        tf.reshape(x, [n, tf.cast(tf.cast(h, tf.float32) * 0.5, tf.int32), -1, 4]),
        tf.reshape(x, [n, tf.maximum(h, w), -1]),
        tf.reshape(tf.reduce_max(x, keepdims=True), []),
    ]


def axes(x):
    return [
        *(tf.expand_dims(x, axis) for axis in (0, 2, -1, -5)),
        *(tf.squeeze(x[:, :1, :, :1], chosen) for chosen in ([1], [-1, 1], None)),
        *(tf.transpose(x, perm) for perm in ([0, 2, 3, 1], None, [0, 1, 2, 3], tf.invert_permutation([0, 2, 3, 1]))),
    ]


def joins(x):
    y = tf.tanh(x)
    return [
        *(tf.concat([x, y, x], axis) for axis in (0, 1, -1)),
        *(tf.stack([x, y], axis) for axis in (0, 2, -1)),
        raw.Concat(concat_dim=2, values=[x, y]),
        tf.concat([x[..., :0], y], 3),
        tf.stack([y], 1),
        tf.concat([x > 0, y < 0.5], 1),
    ]


def fills(x):
    n, h = tf.shape(x)[0], tf.shape(x)[1]
    return [
        *(tf.tile(x, counts) for counts in ([1, 2, 1, 3], [2, 1, 1, 1])),
        tf.concat([x[:, 0], tf.tile(weights(1, 2, 4), [n, 1, 1])], 1),
        tf.broadcast_to(x[:, :1], tf.shape(x)),
        tf.broadcast_to(weights(4), [n, 2, 4]),
        tf.fill([n, h], 1.5) * x[..., 0, 0],
        tf.fill([n, 2], x[0, 0, 0, 0]),
        x * raw.LinSpace(start=-1.0, stop=2.0, num=4) + tf.linspace(0.5, 1.0, 4),
        *(op(x=x) + x for op in (raw.ZerosLike, raw.OnesLike)),
        x[..., 0, 0] * tf.cast(tf.range(h), tf.float32),
        x[:, 1::2, 0, 0] * tf.range(1.0, tf.cast(h, tf.float32), 2.0),
    ]


def sizes(x):
    numbers = [raw.Size(input=x), raw.Rank(input=x), *(shape[1] for shape in tf.shape_n([x, x[:, 1:]]))]
    return [*(x * tf.cast(number, tf.float32) for number in numbers), raw.Shape(input=x), tf.shape(x) // 2 % 3]


def blocks(x):
    return [
        tf.depth_to_space(tf.concat([x, tf.tanh(x)], 3), 2),
        tf.space_to_depth(x[:, :6], 2),
        tf.depth_to_space(tf.tanh(tf.space_to_depth(x[:, :6, :9], 3)), 3),
    ]


FAMILIES = (reshapes, axes, joins, fills, sizes, blocks)
CASES = {
    **{build.__name__: case(build, x=(None, 6, 10, 4)) for build in FAMILIES},
    **{f"free_{build.__name__}": case(build, **FREE) for build in FAMILIES},
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.parametrize("batch", [None, 2])
def test_arithmetic_on_fixed_sizes_is_folded(batch, tmp_path):
    def build(x):
        y = conv(x, 6) * tf.rsqrt(tf.constant(abs(weights(6))) + 1)
        n, h, w, c = tf.unstack(raw.Shape(input=y))
        half = tf.cast(tf.ceil(tf.cast(w, tf.float32) / 2), tf.int32)
        y = tf.image.resize_bilinear(y, tf.stack([tf.maximum(h, 3) * 2, w * 2]))
        return tf.reshape(y[:, :, : half + w % 3], [n, -1, tf.reduce_prod([c // 2, 2])])

    counts = op_counts(check(case(build, x=(batch, 7, 10, 4)), tmp_path).path)
    assert counts == {"Transpose": 2, "Conv": 1, "Resize": 1, "Slice": 1, "Reshape": 1}


def test_a_scalar_can_be_tiled(tmp_path):
    check(case(lambda x: tf.tile(x, np.zeros(0, np.int32)) + 1, x=()), tmp_path)
