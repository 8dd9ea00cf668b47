"""Each UFF operation, written field by field, against TensorFlow's result for what it stands for."""

import numpy as np
import pytest

import uffmig
from tests.support.frozen import freeze, tf, weights
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile

KERNEL, DEPTHWISE, GROUPED = weights(3, 2, 6, 4), weights(3, 2, 6, 2), weights(3, 2, 3, 4)
STATS = [np.abs(weights(6, seed=seed)) + 0.1 for seed in range(4)]
ZERO_BORDER = [[0, 0], [2, 2], [1, 1], [0, 0]]


def ints(u, name, values):
    return u.const(name, values, np.int32)


def conv(u, kernel=KERNEL, orders="N+C_+CK", **fields):
    return u.node("y", "Conv", "x", u.const("w", kernel), orders=orders, **{"strides": [1, 1]} | fields)


def batch_norm(u, statistics):
    vectors = [u.const(f"v{index}", vector) for index, vector in enumerate(statistics)]
    return u.node("y", "BatchNorm", "x", *vectors, orders="N+C", epsilon=0.05)


CASES = {
    "conv same": (
        lambda u: conv(u, strides=[2, 1], implicit_padding="same"),
        lambda x: tf.nn.conv2d(x, KERNEL, [2, 1], "SAME"),
    ),
    "conv padding and dilation": (
        lambda u: conv(u, padding=[2, 1], dilation=[2, 2]),
        lambda x: tf.nn.conv2d(tf.pad(x, ZERO_BORDER), KERNEL, 1, "VALID", dilations=2),
    ),
    "conv with OIHW weights": (
        lambda u: conv(u, KERNEL.transpose(3, 2, 0, 1), "N+C_KC+"),
        lambda x: tf.nn.conv2d(x, KERNEL, 1, "VALID"),
    ),
    "depthwise": (
        lambda u: conv(u, DEPTHWISE, number_groups=6),
        lambda x: tf.nn.depthwise_conv2d(x, DEPTHWISE, [1, 1, 1, 1], "VALID"),
    ),
    "grouped": (
        lambda u: conv(u, GROUPED, number_groups=2),
        lambda x: tf.concat(
            [tf.nn.conv2d(x[..., 3 * g : 3 * g + 3], GROUPED[..., 2 * g : 2 * g + 2], 1, "VALID") for g in (0, 1)], 3
        ),
    ),
    "transposed conv": (
        lambda u: u.node(
            *("y", "ConvTranspose", "x", u.const("w", weights(3, 3, 4, 6)), ints(u, "size", [2, 18, 14, 4])),
            **{"orders": "N+C_+KC", "strides": [2, 2], "implicit_padding": "same"},
        ),
        lambda x: tf.nn.conv2d_transpose(x, weights(3, 3, 4, 6), [2, 18, 14, 4], 2),
    ),
    "pool whose padding was a Pad": (
        lambda u: u.node("y", "Pool", "x", orders="N+C", func="avg", kernel=[3, 2], strides=[2, 1], padding=[2, 1]),
        lambda x: tf.nn.avg_pool(tf.pad(x, ZERO_BORDER), [3, 2], [2, 1], "VALID"),
    ),
    "batch norm": (
        lambda u: batch_norm(u, STATS),
        lambda x: tf.nn.fused_batch_norm(x, *STATS, epsilon=0.05, is_training=False)[0],
    ),
    "batch norm that lost its training flag": (
        lambda u: batch_norm(u, [*STATS[:2], np.float32([]), np.float32([])]),
        lambda x: tf.nn.fused_batch_norm(x, *STATS[:2], epsilon=0.05)[0],
    ),
    "lrn": (
        lambda u: u.node("y", "LRN", "x", orders="NC+", window_size=2, alpha=0.3, beta=0.75, k=1.5),
        lambda x: tf.nn.lrn(x, 2, 1.5, 0.3, 0.75),
    ),
    "softmax's filler axis": (lambda u: u.node("y", "Softmax", "x", orders="N+C", axis=0), tf.nn.softmax),
    "reduce": (
        lambda u: u.node("y", "Reduce", "x", func="mean", axes=[1, -1], keepdims=False),
        lambda x: tf.reduce_mean(x, [1, 3]),
    ),
    "reduce without keepdims": (
        lambda u: u.node("y", "Reduce", "x", func="max", axes=[2]),
        lambda x: tf.reduce_max(x, 2, keepdims=True),
    ),
    "argmin": (lambda u: u.node("y", "ArgMin", "x", axis=2), lambda x: tf.argmin(x, 2)),
    "dense with transposed weights": (
        lambda u: u.node(
            "y", "FullyConnected", u.node("f", "Flatten", "x"), u.const("w", weights(5, 378)), orders="NC_KC"
        ),
        lambda x: tf.matmul(tf.reshape(x, [-1, 378]), weights(5, 378), transpose_b=True),
    ),
    "custom node with a printed bytes string": (
        lambda u: u.node("y", "_MirrorPad", "x", ints(u, "p", ZERO_BORDER), mode="b'REFLECT'"),
        lambda x: tf.pad(x, ZERO_BORDER, "REFLECT"),
    ),
    "control edges turned into inputs": (
        lambda u: u.node("y", "Identity", u.node("n", "Unary", "x", func="neg"), u.node("a", "_Assert", "x")),
        tf.negative,
    ),
    "LReLU_TRT": (
        lambda u: u.node("y", "_LReLU_TRT", "x", negSlope_u_float=0.25),
        lambda x: tf.nn.leaky_relu(x, 0.25),
    ),
    "Clip_TRT": (
        lambda u: u.node("y", "_Clip_TRT", "x", clipMin_u_float=-0.5, clipMax_u_float=1.0),
        lambda x: tf.clip_by_value(x, -0.5, 1.0),
    ),
    "ResizeNearest_TRT": (
        lambda u: u.node("y", "_ResizeNearest_TRT", "x", scale_u_float=2.0),
        lambda x: tf.repeat(tf.repeat(x, 2, 1), 2, 2),
    ),
    "ResizeNearest_TRT by a fraction": (
        lambda u: u.node("y", "_ResizeNearest_TRT", "x", scale_u_float=1.5),
        lambda x: tf.gather(tf.gather(x, np.arange(13) * 2 // 3, axis=1), np.arange(10) * 2 // 3, axis=2),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_operation_means_what_tensorflow_meant(case, tmp_path):
    write, reference = CASES[case]
    u = UffFile()
    u.input("x", [-1, 9, 7, 6])
    uffmig.convert(u.save(tmp_path / "m.uff", write(u)), tmp_path / "m.onnx", reading="graph")
    feed = {"x": noise(2, 9, 7, 6)}
    expected = freeze(tmp_path / "m.pb", reference, x=[None, 9, 7, 6]).run(feed)
    assert_same(run_onnx(tmp_path / "m.onnx", feed), expected)


def test_resize_plugin_follows_a_channels_first_neighbour(tmp_path):
    u = UffFile()
    u.node("p", "Pool", u.input("x", [-1, 3, 4, 6]), orders="NC+", func="max", kernel=[2, 2], strides=[2, 2])
    uffmig.convert(
        u.save(tmp_path / "m.uff", u.node("y", "_ResizeNearest_TRT", "p", scale_u_float=2.0)), tmp_path / "m.onnx"
    )
    x = noise(2, 3, 4, 6)
    pooled = x.reshape(2, 3, 2, 2, 3, 2).max((3, 5))
    assert_same(run_onnx(tmp_path / "m.onnx", {"x": x}), [pooled.repeat(2, 2).repeat(2, 3)])
