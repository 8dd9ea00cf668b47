import onnx

from tests.lowering.harness import case, check, each
from tests.support.frozen import conv, tf, weights

PADDINGS = ("SAME", "VALID")


def spelled(x, compute, block=(2, 3), pads=((2, 3), (3, 2)), crops=((0, 1), (0, 2))):
    return tf.batch_to_space_nd(compute(tf.space_to_batch_nd(x, block, pads)), block, crops)


def valid(x, **options):
    return conv(x, 5, (3, 2), **{"padding": "VALID"} | options)


def dilated(x, kernel, rates, layout=None):
    return [
        tf.nn.with_space_to_batch(
            x,
            rates,
            padding,
            lambda t, _, p: tf.nn.convolution(t, kernel, p, data_format=layout),
            kernel.shape,
            data_format=layout,
        )
        for padding in PADDINGS
    ]


def shared_blocks(x):
    blocks = tf.space_to_batch_nd(x, (2, 3), ((1, 0), (1, 1)))
    return [tf.batch_to_space_nd(valid(blocks, seed=seed), (2, 3), ((0, 1), (0, 0))) for seed in (0, 1)]


def depthwise(x):
    return [tf.nn.depthwise_conv2d(x, weights(3, 2, 4, 2), [1] * 4, padding, rate=(2, 3)) for padding in PADDINGS]


FUSED = {
    "2d": case(lambda x: dilated(x, weights(3, 2, 4, 5), (2, 3))),
    "atrous": case(lambda x: [tf.nn.atrous_conv2d(x, weights(3, 2, 4, 5), 3, padding) for padding in PADDINGS]),
    "1d": case(lambda x: dilated(x, weights(2, 4, 5), (3,)), x=(None, 11, 4)),
    "1d_channels_first": case(lambda x: dilated(x, weights(2, 4, 5), (3,), "NCW"), x=(None, 4, 11)),
    "3d": case(lambda x: dilated(x, weights(2, 3, 2, 2, 3), (2, 1, 3)), x=(None, 5, 6, 7, 2)),
    "channels_first": case(lambda x: dilated(x, weights(3, 2, 4, 5), (2, 3), "NCHW"), x=(None, 4, 7, 10)),
    "depthwise": case(depthwise),
    "free_sizes": case(
        lambda x: dilated(x, weights(3, 2, 4, 5), (2, 3)), x=(None, None, None, 4), fed={"x": (2, 7, 10, 4)}
    ),
    "crops_more_than_it_pads": case(lambda x: spelled(x, valid, pads=((1, 0), (0, 2)), crops=((2, 1), (1, 0)))),
}
UNFUSED = {
    "activation_inside": case(lambda x: spelled(x, lambda t: tf.nn.relu(valid(t)))),
    "same_inside": case(lambda x: spelled(x, lambda t: valid(t, padding="SAME"))),
    "pool_inside": case(lambda x: tf.nn.pool(x, (2, 3), "MAX", "VALID", dilation_rate=(2, 3))),
    "shared_blocks": case(shared_blocks),
    "blocks_alone": case(lambda x: tf.space_to_batch_nd(x, [3], [[1, 1]])),
    "square_blocks": case(
        lambda x: tf.raw_ops.BatchToSpace(
            input=valid(tf.raw_ops.SpaceToBatch(input=x, paddings=[[1, 2], [0, 2]], block_size=2)),
            crops=[[0, 1], [1, 0]],
            block_size=2,
        )
    ),
}
CASES = FUSED | UNFUSED


@each(FUSED)
def test_becomes_a_dilated_convolution(case, tmp_path):
    path = check(case, tmp_path).path
    convolutions = [node for node in onnx.load(path).graph.node if node.op_type == "Conv"]
    assert {max(onnx.helper.get_node_attr_value(node, "dilations")) for node in convolutions} == {3}


@each(UNFUSED)
def test_other_chains_are_lowered_op_by_op(case, tmp_path):
    check(case, tmp_path)
