import pytest

import uffmig
from tests.lowering.harness import IMAGE, case, convert
from tests.support.frozen import conv, freeze, tf, weights

FREE = (None, None, None, 4)


def run_time_number(x):
    return tf.argmax(x[0, 0, 0], output_type=tf.int32)


REFUSED = {
    "unknown_op": (tf.lgamma, IMAGE, "Lgamma is not supported.*-O"),
    "run_time_axis": (lambda x: tf.reduce_sum(x, run_time_number(x)), IMAGE, "axes must be constant.*-O"),
    "run_time_k": (lambda x: tf.nn.top_k(x, run_time_number(x))[0], IMAGE, "k must be constant.*-O"),
    "free_k": (lambda x: tf.nn.top_k(x, tf.shape(x)[1])[0], FREE, "k must be constant.*--shape"),
    "free_bicubic": (lambda x: tf.image.resize_bicubic(x, (4, 5)), FREE, "fixed input size.*--shape"),
    "free_blocks": (lambda x: tf.space_to_batch_nd(x, [2], [[0, 0]]), FREE, "needs fixed sizes.*--shape"),
    "free_sparse_window": (lambda x: tf.nn.max_pool2d(x, 3, 4, "SAME"), FREE, "fixed input size.*--shape"),
    "free_dilated_window": (lambda x: conv(x, 2, (3, 1), strides=[2, 1], dilations=[1, 2]), FREE, "fixed input size"),
    "free_channels": (lambda x: tf.nn.lrn(x, 9), (None, 7, 10, None), "fixed number of channels.*--shape"),
    "free_roll": (lambda x: tf.roll(x, 1, 1), FREE, "rolls a free axis.*--shape"),
    "free_band": (lambda x: tf.linalg.band_part(x, 0, 1), FREE, "fixed size.*--shape"),
    "zero_divisor": (lambda x: x[:, tf.div(4, tf.size(x[0, 0]) - 40)], IMAGE, "divides an integer by zero"),
}
MISFITS = {
    "channels": (lambda x: tf.nn.conv2d(x, weights(1, 1, 5, 2), 1, "SAME"), "takes 5 channels"),
    "layout": (lambda x: tf.nn.conv2d(x, weights(1, 1, 7, 2), 1, "SAME"), "other layout"),
    "window": (lambda x: tf.nn.max_pool2d(x, 8, 1, "VALID"), "larger than its input"),
    "reshape": (lambda x: tf.reshape(x, [tf.shape(x)[0], 9, -1]), "cannot reshape"),
    "squeeze": (lambda x: tf.squeeze(x, [1]), "cannot drop axis 1"),
    "concat": (lambda x: tf.concat([x, tf.transpose(x, [0, 2, 1, 3])], 3), "cannot join"),
    "split": (lambda x: tf.split(x, 3, 1)[0], "cannot split"),
    "slice": (lambda x: tf.slice(x, [0, 5, 0, 0], [-1, 3, -1, -1]), "past the end"),
    "index": (lambda x: x[:, 7], "cannot drop axis 1"),
    "matmul": (lambda x: tf.matmul(x, weights(5, 2)), "cannot multiply"),
    "einsum": (lambda x: tf.einsum("nhwc,ck->nhwk", x, weights(5, 2)), "nhwc,ck->nhwk does not fit"),
    "broadcast": (lambda x: x + weights(5), "Add cannot take"),
    "blocks": (lambda x: tf.space_to_depth(x, 2), "does not divide"),
    "deconv": (lambda x: tf.nn.conv2d_transpose(x, weights(2, 2, 3, 4), [tf.shape(x)[0], 9, 9, 3], 2), "cannot give"),
}


@pytest.mark.parametrize(("build", "shape", "reason"), REFUSED.values(), ids=REFUSED.keys())
def test_what_onnx_cannot_express_is_refused(build, shape, reason, tmp_path):
    with pytest.raises(uffmig.InputError, match=reason):
        convert(case(build, x=shape), tmp_path)
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(("build", "reason"), MISFITS.values(), ids=MISFITS.keys())
def test_a_shape_that_does_not_fit_is_refused(build, reason, tmp_path):
    frozen = freeze(tmp_path / "model.pb", build, x=[None] * 4)
    with pytest.raises(uffmig.InputError, match=f"{reason}.*shape"):
        uffmig.convert(frozen.path, tmp_path / "model.onnx", outputs=frozen.outputs, shapes={"x": (-1, 7, 10, 4)})


def test_every_blocker_is_listed(tmp_path):
    with pytest.raises(uffmig.InputError) as refusal:
        convert(case(lambda x: tf.digamma(conv(tf.lgamma(x, name="early"), 2), name="late")), tmp_path)
    assert [blocker.nodes for blocker in refusal.value.blockers] == [("early",), ("late",)]
