import numpy as np
import onnx
import pytest

from tests.lowering.harness import case, check, each
from tests.support.frozen import conv as any_conv
from tests.support.frozen import tf, weights
from tests.support.models import op_counts


def conv(x, filters=4, **options):
    return tf.tanh(any_conv(x, filters, **options) / 3)


def channels(x):
    return int(x.shape[-1])


def excite_with_dense(x):
    gate = tf.sigmoid(tf.matmul(tf.reduce_mean(x, [1, 2]), weights(channels(x), channels(x))))
    return x * tf.reshape(gate, [-1, 1, 1, channels(x)])


def normalize(x, axes):
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    return tf.nn.batch_normalization(x, mean, variance, weights(channels(x)), weights(channels(x), seed=1), 0.1)


def regroup(x, *sizes):
    return tf.reshape(x, [-1, *x.shape.as_list()[1:3], *sizes])


def group_norm(x):
    groups = regroup(x, 2, channels(x) // 2)
    return regroup(groups - tf.reduce_mean(groups, [1, 2, 4], keepdims=True), channels(x))


def repeat(x):
    _, height, width, depth = x.shape.as_list()
    tiled = tf.tile(tf.reshape(x, [-1, height, 1, width, 1, depth]), [1, 1, 2, 1, 3, 1])
    return tf.reshape(tiled, [-1, height * 2, width * 3, depth])


def shuffle(x):
    return regroup(tf.transpose(regroup(x, 2, channels(x) // 2), [0, 1, 2, 4, 3]), channels(x))


def batch_norm(x):
    stored = [abs(weights(channels(x), seed=seed)) + 0.5 for seed in range(4)]
    return tf.nn.fused_batch_norm(x, *stored, is_training=False)[0]


ANY_SIZE = {
    "residual": lambda x: tf.nn.relu6(x + tf.nn.bias_add(conv(x), weights(4))),
    "batch_norm": batch_norm,
    "prelu": lambda x: tf.nn.relu(x) - weights(1, 1, 4) * tf.nn.relu(-x),
    "excite": lambda x: x * conv(tf.reduce_mean(x, [1, 2], keepdims=True), size=(1, 1)),
    "excite_with_dense": excite_with_dense,
    "spatial_attention": lambda x: x * conv(tf.stack([tf.reduce_max(x, 3), tf.reduce_mean(x, 3)], 3), 1),
    "instance_norm": lambda x: normalize(x, [1, 2]),
    "layer_norm": lambda x: normalize(x, [3]),
    "concat": lambda x: tf.concat([x, conv(x, 2), tf.nn.avg_pool2d(x, 3, 1, "SAME")], -1),
    "pad": lambda x: tf.pad(tf.pad(x, [[0, 0], [1, 0], [0, 2], [1, 1]]), [[0, 0], [1, 2], [2, 0], [0, 0]], "SYMMETRIC"),
    "pad_to_a_multiple": lambda x: tf.pad(x, [[0, 0], [0, -tf.shape(x)[1] % 4], [0, -tf.shape(x)[2] % 4], [0, 0]]),
    "split": lambda x: tf.multiply(*tf.split(x, 2, 3)),
    "unstack": lambda x: tf.stack(tf.unstack(x, axis=3)[::-1], 3),
    "crop": lambda x: x[:, 1:, :-2, ::2],
    "gather": lambda x: tf.gather(x, [3, 0, 1], axis=3),
    "upsample": lambda x: tf.image.resize_nearest_neighbor(x, tf.shape(x)[1:3] * 2),
    "pyramid": lambda x: x + tf.image.resize_bilinear(conv(x, strides=2), tf.shape(x)[1:3]),
    "deconv": lambda x: x + tf.nn.conv2d_transpose(conv(x, strides=2), weights(3, 3, 4, 4), tf.shape(x), 2),
    "pixel_shuffle": lambda x: tf.depth_to_space(x, 2),
    "dilated": lambda x: tf.nn.atrous_conv2d(x, weights(3, 3, 4, 4), 2, "SAME"),
    "softmax": lambda x: tf.nn.softmax(x) + tf.nn.softmax(x, 1),
    "select": lambda x: tf.where(x >= 0, x, tf.zeros_like(x)),
    "broadcast": lambda x: tf.concat([x, tf.broadcast_to(tf.reduce_max(x, [1, 2], True), tf.shape(x))], 3),
    "lrn": tf.nn.lrn,
}
FIXED_SIZE = {
    "group_norm": group_norm,
    "repeat": repeat,
    "keras_repeat": lambda x: tf.repeat(tf.repeat(x, 2, axis=1), 3, axis=2),
    "maxout": lambda x: tf.reduce_max(regroup(x, 2, 2), 4),
    "position_bias": lambda x: x + weights(7, 10, 1) + weights(10, 4),
}


def trunk(block, **shapes):
    return case(lambda x: conv(block(conv(x))), **shapes)


def sequence(x):
    def layer(t, **options):
        return tf.tanh(tf.nn.conv1d(t, weights(3, 4, 4), **{"stride": 1, "padding": "SAME"} | options) + weights(4))

    x = layer(x)
    x += layer(tf.pad(x, [[0, 0], [4, 0], [0, 0]]), padding="VALID", dilations=2)
    x = tf.squeeze(tf.nn.max_pool2d(tf.expand_dims(x, 2), (2, 1), (2, 1), "VALID"), [2])
    return layer(tf.nn.avg_pool1d(layer(x), 2, 1, "SAME"))


FREE = {"x": (None, None, None, 3), "fed": {"x": (2, 7, 10, 3)}}
CASES = {
    **{name: trunk(block) for name, block in (ANY_SIZE | FIXED_SIZE).items()},
    **{f"free_{name}": trunk(block, **FREE) for name, block in ANY_SIZE.items()},
    "sequence": case(sequence, x=(None, 11, 4)),
    "free_sequence": case(sequence, x=(None, None, 4), fed={"x": (2, 11, 4)}),
}


@each(CASES)
def test_a_trunk_is_transposed_only_at_its_ends(case, tmp_path):
    assert op_counts(check(case, tmp_path).path)["Transpose"] == 2


def test_a_channel_shuffle_keeps_just_its_own_transpose(tmp_path):
    assert op_counts(check(trunk(shuffle, x=(None, 7, 10, 3)), tmp_path).path)["Transpose"] == 3


def test_a_channels_first_binding_needs_no_transpose(tmp_path):
    def build(x):
        return tf.transpose(conv(batch_norm(conv(tf.transpose(x, [0, 2, 3, 1])))), [0, 3, 1, 2])

    assert "Transpose" not in op_counts(check(case(build), tmp_path).path)


def test_inner_tensors_keep_their_names(tmp_path):
    def build(x):
        y = tf.nn.bias_add(any_conv(x, 4, name="block/conv"), weights(4), name="block/bias")
        y = tf.nn.max_pool2d(tf.nn.relu(y, name="block/relu"), 2, 2, "SAME", name="pool")
        left, right = tf.split(tf.add(y, y, name="sum"), 2, 3, name="halves")
        return tf.nn.softmax(tf.reshape(left * right, [-1, 40], name="flat"), name="scores")

    graph = onnx.load(check(case(build), tmp_path).path).graph
    makers = {name: node.op_type for node in graph.node for name in node.output}
    expected = {"block/conv": "Conv", "block/bias": "Add", "block/relu": "Relu", "pool": "MaxPool", "sum": "Add"}
    expected |= {"halves": "Slice", "halves_1": "Slice", "flat": "Reshape", "scores": "Softmax"}
    assert expected.items() <= makers.items()


def random_step(rng, x, earlier):
    """One op that the layout pass may move a transpose past, on axes other than the batch."""
    sizes = x.shape.as_list()[1:]
    rank, axis = len(sizes) + 1, int(rng.integers(1, len(sizes) + 1))
    size, upto = sizes[axis - 1], (slice(None),) * axis
    fitting = [t for t in earlier if t.shape.as_list() == x.shape.as_list()]
    part = [n if rng.random() < 0.6 else 1 for n in sizes[rng.integers(rank - 1) :]]
    factor = next((n for n in (2, 3) if size % n == 0), 1)
    steps = [
        lambda: tf.transpose(x, [0, *rng.permutation(rank - 1) + 1]),
        lambda: tf.transpose(x, [0, *rng.permutation(rank - 1) + 1]),
        lambda: tf.tanh(x - weights(*part)),
        lambda: x + fitting[rng.integers(len(fitting))],
        lambda: x * tf.reduce_max(x, axis, keepdims=True),
        lambda: tf.concat([x, tf.sin(fitting[0])], axis),
        lambda: tf.pad(x, [[1, 2] if i == axis else [0, 0] for i in range(rank)], constant_values=0.5),
        lambda: tf.tile(x, [1 + (i == axis) for i in range(rank)]),
        lambda: x[(*upto, slice(None, None, -2))],
        lambda: tf.gather(x, [size - 1, 0], axis=axis),
        lambda: x + tf.nn.log_softmax(x, axis) / 4,
        lambda: tf.reshape(x, [-1, *rng.permutation(sizes)]),
    ]
    if rank < 6:
        steps += [
            lambda: tf.expand_dims(x, axis),
            lambda: tf.reshape(x, [-1, *sizes[: axis - 1], factor, size // factor, *sizes[axis:]]),
        ]
    if rank > 3:
        steps += [lambda: tf.reduce_mean(x, axis), lambda: tf.gather(x, 0, axis=axis), lambda: x[(*upto, -1)]]
        steps += [
            lambda: tf.reshape(x, [-1, *sizes[: axis - 1], np.prod(sizes[axis - 1 : axis + 1]), *sizes[axis + 1 :]])
        ]
    if rank == 4:
        steps += [lambda: conv(x, 3), lambda: tf.nn.max_pool2d(x, 2, 1, "SAME")]
    return steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(6))
def test_random_graphs_keep_their_values(seed, tmp_path):
    def build(x):
        rng, ends = np.random.default_rng(seed), []
        for _ in range(6):
            tensors = [x, conv(x)]
            for _ in range(9):
                tensors.append(random_step(rng, tensors[-1], tensors))
            ends += [tf.identity(tensors[5]), tf.identity(tensors[-1])]
        return ends

    check(case(build, x=(None, 5, 6, 4)), tmp_path)
