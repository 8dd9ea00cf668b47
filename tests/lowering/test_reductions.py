"""Reductions, normalizations and matrix products."""

from itertools import product

import numpy as np

from tests.lowering.harness import case, check, each
from tests.support.frozen import tf, weights

raw = tf.raw_ops
AXES = [([1, 2], True), (-1, False), ([3, 1], False), (None, False), ([], False)]


def reductions(x):
    ops = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    return [op(1 + x / 50, axes, keep) for op, (axes, keep) in product(ops, AXES)]


def other_types(x):
    ops = [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod]
    return [
        *(op(tf.cast(x * 5, dtype), -1) for op, dtype in product(ops, [tf.int32, tf.int64])),
        *(op(x > 0, -1, keep) for op, keep in product([tf.reduce_all, tf.reduce_any], [False, True])),
    ]


def ranking(x):
    return [
        *(op(x, axis) for op, axis in product([tf.argmax, tf.argmin], [0, 1, -1])),
        tf.argmax(tf.round(x), 2, output_type=tf.int32),
        *(op(x > 0, 2) for op in (tf.argmax, tf.argmin)),
        tf.one_hot(tf.argmax(x, 1), 7, True, False),
        tf.argmax(tf.cast(x * 3, tf.int32), 2),
        tf.argmax(x[0, 0, 0]),
        *tf.nn.top_k(x[0, 0, 0], 2),
        *tf.nn.top_k(x, 3),
        *tf.nn.top_k(x[..., 0], 10),
        *tf.nn.top_k(x[:, 0, :, 0]),
    ]


def running(x):
    classes = tf.cast(x[..., 0] * 3, tf.int32)
    return [
        *(tf.cumsum(x, axis, *flags) for axis, *flags in product([1, -1], [False, True], [False, True])),
        tf.cumsum(classes, 1),
        *(tf.one_hot(classes, 4, 2.0, -1.0, axis) for axis in (-1, 0, 1)),
        tf.one_hot(tf.argmax(x, 3), 4, dtype=tf.int32),
    ]


def batch_norms(x):
    def norm(op, t, channels, **options):
        scale, offset, mean = (weights(channels, seed=seed) for seed in range(3))
        stored = {"mean": mean, "variance": abs(mean) + 0.1, "is_training": False} | options
        return op(x=t, scale=scale, offset=offset, **stored)[0]

    return [
        *(norm(op, x, 4) for op in (raw.FusedBatchNorm, raw.FusedBatchNormV2, raw.FusedBatchNormV3)),
        norm(raw.FusedBatchNormV3, x, 7, data_format="NCHW", epsilon=0.1),
        norm(raw.FusedBatchNormV3, x, 4, mean=tf.reduce_mean(x, [0, 1, 2])),
        norm(raw.FusedBatchNormV3, x, 4, mean=[], variance=[], is_training=True),
        norm(raw.FusedBatchNormV3, tf.stack([x, -x], 1), 4, data_format="NDHWC"),
    ]


def response_norms(x):
    options = [(), (2, 2.0, 0.3, 0.75), (0, 1.0, 0.5, 0.5), (8, 1.0, 0.2, 0.6), (1, 1.0, 0.1, -0.5), (7, 1.0, 0.1, 1.0)]
    return [tf.nn.lrn(t, *option) for t, option in product([x, x[..., :3]], options)]


def softmaxes(x):
    ops = [tf.nn.softmax, tf.nn.log_softmax]
    return [op(t, axis) for op, t, axis in product(ops, [x, x[:, 0, 0]], [-1, 1])]


def products(x):
    rows, stack = x[:, :, 0, 0], x[..., 0]
    return [
        tf.matmul(rows, weights(7, 5)),
        tf.matmul(rows, weights(5, 7), transpose_b=True),
        tf.matmul(weights(7, 5), rows, transpose_a=True, transpose_b=True),
        raw.BatchMatMul(x=x, y=tf.tanh(x), adj_x=True),
        raw.BatchMatMulV2(x=x, y=x[:, :1], adj_y=True),
        raw.BatchMatMulV2(x=weights(2, 7), y=stack),
        raw.BatchMatMulV3(x=stack, y=weights(10, 3), Tout=tf.float32),
        tf.tensordot(x, weights(4, 5), 1),
        tf.tensordot(x, weights(4, 5, 7), [[1, 3], [2, 0]]),
        x * tf.cast(tf.add_n(list(raw.ListDiff(x=[5, 1, 7, 3, 9, 4], y=[1, 9]))), tf.float32),
    ]


def einsums(x):
    return [
        tf.einsum("bhwc,cd->bhwd", x, weights(4, 5)),
        tf.einsum("bhqc,bhkc->bhqk", x, tf.tanh(x)),
        tf.einsum("...c,dc->...d", x, weights(5, 4)),
        tf.einsum("BHWC,WCd->BdH", x, weights(10, 4, 2)),
        tf.einsum("bhwc->bc", x),
    ]


def folded(x):
    table = tf.constant(weights(3, 7, 10, 4, scale=2))
    families = (reductions, other_types, ranking, running, batch_norms, response_norms, softmaxes, products, einsums)
    return [tf.reshape(tf.cast(t, np.float32), [-1]) + x for build in families for t in build(table)]


CASES = {
    **{build.__name__: case(build) for build in (reductions, other_types, ranking, running, batch_norms)},
    **{build.__name__: case(build) for build in (softmaxes, products, einsums)},
    "response_norms": case(response_norms, x=(None, 3, 2, 20)),
    "folded": case(folded, x=(None, 1)),
}


@each(CASES)
def test_matches_tensorflow(case, tmp_path):
    check(case, tmp_path)
