"""Batch norms, padding and nested Concats vanish into their neighbours, but only where that changes nothing."""

import onnx
import pytest

from tests.lowering.harness import case, check
from tests.support.frozen import conv, tf, weights
from tests.support.models import op_counts

GAIN, SHIFT = weights(7) + 1, weights(7, seed=1)  # as many channels as rows, so a wrong axis would broadcast
BORDER = [[0, 0], [1, 2], [2, 0], [0, 0]]


def fused(x):
    return tf.nn.fused_batch_norm(x, GAIN, SHIFT, GAIN, abs(SHIFT), epsilon=0.1, is_training=False)[0]


def pooled(x, size=3):
    return tf.nn.max_pool2d(tf.pad(x, BORDER), size, 2, "VALID")


def joined(x):
    return tf.concat([x, tf.concat([tf.sin(x), tf.concat([tf.cos(x), tf.abs(x)], 3)], 3), -x], 3)


# The graph, and how many are left of some ops.
CASES = {
    "spelled out": (lambda x: GAIN * (conv(x, 7) + SHIFT) - SHIFT, {"Add": 0, "Mul": 0, "Sub": 0}),
    "fused": (lambda x: fused(conv(x, 7)), {"BatchNormalization": 0}),
    "depthwise": (lambda x: tf.nn.depthwise_conv2d(x, weights(3, 2, 4, 2), [1] * 4, "SAME") * weights(8), {"Mul": 0}),
    "plain bias": (lambda x: conv(x, 7) + SHIFT, {"Add": 1}),
    "subtracted from": (lambda x: SHIFT - conv(x, 7) * GAIN, {"Mul": 0, "Sub": 1}),
    "along rows": (lambda x: conv(x, 7) * GAIN[:, None, None], {"Mul": 1}),
    "broadcast channel": (lambda x: conv(x, 1) * GAIN, {"Mul": 1}),
    "read twice": (lambda x: (y := conv(x, 7)) * GAIN + y, {"Mul": 1}),
    "also an output": (lambda x: [y := conv(x, 7), fused(y)], {"BatchNormalization": 1}),
    "past float16": (lambda x: conv(x, 7) * (1e6 * GAIN), {"Mul": 1}),
    "padded input": (lambda x: conv(tf.pad(x, BORDER), 7, strides=2), {"Pad": 0}),
    "padded channels": (lambda x: conv(tf.pad(x, [[0, 0], [1, 1], [0, 0], [1, 0]]), 7), {"Pad": 1}),
    "pool behind Relu": (lambda x: pooled(tf.nn.relu(x)), {"Pad": 0}),
    "pool of any sign": (pooled, {"Pad": 1}),
    "pool of padding alone": (lambda x: pooled(tf.nn.relu(x), 2), {"Pad": 1}),
    "nested joins": (joined, {"Concat": 1}),
    "join that is read": (lambda x: [y := tf.concat([x, -x], 3), tf.concat([y, x], 3)], {"Concat": 2}),
    "join on another axis": (lambda x: tf.concat([tf.concat([x, -x], 3), tf.concat([-x, x], 3)], 1), {"Concat": 3}),
}


@pytest.mark.parametrize(("build", "left"), CASES.values(), ids=CASES)
def test_matches_tensorflow(build, left, tmp_path):
    counts = op_counts(check(case(build), tmp_path).path)
    assert {op: counts[op] for op in left} == left


def test_a_folded_layer_has_the_name_of_its_last_tensor(tmp_path):
    conversion = check(case(lambda x: tf.tanh(tf.multiply(conv(x, 7, name="conv"), GAIN, name="scaled"))), tmp_path)
    names = {name for node in onnx.load(conversion.path).graph.node for name in node.output}
    assert "scaled" in names
    assert "conv" not in names
