"""Users whose UFF file is written, and then refused or misread by the parser."""

import numpy as np
import onnx
import pytest

from tests.support.frozen import conv, freeze, tf
from tests.support.models import assert_same, noise, op_counts, run_onnx
from tests.support.uff_files import UffFile
from tests.user_reports.models import conv_node, convolved, one_conv, small_cnn, small_cnn_results

STATISTICS = np.abs(noise(4, 32)) + 0.5


def test_fused_batch_norm_v3_is_a_batch_norm(says, tmp_path):
    """https://github.com/tensorflow/tensorrt/issues/129

    The converter stores the op as a custom node, for which the parser has no plugin.
    """
    file = UffFile()
    x = conv_node(file, "conv", file.input("x", [-1, 9, 7, 3]))
    vectors = [file.const(f"bn/{at}", vector) for at, vector in enumerate(STATISTICS)]
    fields = {"epsilon": 0.125, "data_format": "NHWC", "is_training": False}
    file.save(tmp_path / "model.uff", file.node("y", "_FusedBatchNormV3", x, *vectors, **fields))
    says("convert model.uff -o model.onnx")
    assert op_counts("model.onnx").keys() <= {"Conv", "BatchNormalization", "Transpose"}  # it may fold into the Conv
    images, (scale, offset, mean, variance) = noise(2, 9, 7, 3), STATISTICS
    expected = scale * (convolved(images) - mean) / np.sqrt(variance + 0.125) + offset
    assert_same(run_onnx("model.onnx", {"x": images}), [expected])


@pytest.mark.parametrize("flag", [None, "align_corners", "half_pixel_centers"])
def test_resize_nearest_neighbor_honours_its_flags(flag, says, tmp_path):
    """https://github.com/NVIDIA/TensorRT/issues/1631

    trtexec refuses the node that Keras's UpSampling2D leaves in a UFF file.
    """
    file, flags = UffFile(), {name: name == flag for name in ("align_corners", "half_pixel_centers")}
    given = file.input("x", [-1, 5, 7, 3]), file.const("size", [8, 17], np.int32)
    file.save(tmp_path / "model.uff", file.node("y", "_ResizeNearestNeighbor", *given, **flags))
    says("convert model.uff -o model.onnx")
    frozen = freeze(tmp_path / "m.pb", lambda x: tf.image.resize_nearest_neighbor(x, (8, 17), **flags), x=[2, 5, 7, 3])
    feed = {"x": noise(2, 5, 7, 3)}
    assert_same(run_onnx("model.onnx", feed), frozen.run(feed))


def test_facenets_training_flag_is_pinned_and_named(says, tmp_path):
    """https://github.com/nwesem/mtcnn_facenet_cpp_tensorRT/issues/8

    A FaceNet that the user trained still switches between two batch norms.
    """

    def build(x):
        def branch(is_training):
            given = STATISTICS[:2] if is_training else STATISTICS
            return lambda: tf.nn.fused_batch_norm(x, *given, is_training=is_training)[0]

        return tf.identity(tf.cond(tf.placeholder(bool, (), "phase_train"), branch(True), branch(False)), "y")

    frozen = freeze(tmp_path / "model.pb", build, x=[None, 6, 5, 32])
    assert "phase_train: This flag is fixed to False" in says("convert model.pb -o model.onnx")
    feed = {"x": noise(3, 6, 5, 32)}
    assert_same(run_onnx("model.onnx", feed), frozen.run(feed | {"phase_train": False}))


def test_sizes_registered_in_the_wrong_order_are_given_the_right_one(says, tmp_path):
    """https://github.com/nwesem/mtcnn_facenet_cpp_tensorRT/issues/5

    160x160x3 is registered as C, H, W, and the parser complains of the first kernel's size.
    """
    one_conv(tmp_path / "model.uff", [-1, 160, 160, 3])
    printed = says("convert model.uff --uff-input x,160,160,3 -o model.onnx", status=2)
    assert "gives 160 channels, but y takes 3. Write --uff-input x,3,160,160, or add --uff-nhwc" in printed
    images = noise(1, 160, 160, 3)
    for advice, x in (("x,3,160,160", images.transpose(0, 3, 1, 2)), ("x,160,160,3 --uff-nhwc", images)):
        says(f"convert model.uff --uff-input {advice} -o model.onnx")
        assert_same(run_onnx("model.onnx", {"x": x}), [convolved(images)])


def test_both_ends_have_the_old_engines_layout_and_are_shown(says, tmp_path):
    """https://github.com/onnx/tensorflow-onnx/issues/1986

    An engine takes NCHW and, to the user's surprise, returns NHWC. So did the UFF parser's.
    """
    frozen = freeze(tmp_path / "model.pb", lambda x: conv(x, 4, name="y"), x=[None, 9, 7, 3])
    printed = says("convert model.pb --uff-input x,3,9,7 -o model.onnx")
    assert "before after input x float32 [?, 9, 7, 3] x float32 [batch, 3, 9, 7]" in printed
    assert "output y float32 [batch, 9, 7, 4] y float32 [batch, 9, 7, 4]" in printed
    images = noise(2, 9, 7, 3)
    assert_same(run_onnx("model.onnx", {"x": images.transpose(0, 3, 1, 2)}), frozen.run({"x": images}))


def test_no_transpose_lies_between_convolutions(says, tmp_path):
    """https://github.com/onnx/tensorflow-onnx/issues/805

    A CNN got slower on the way through ONNX, which wrapped its layers in transposes.
    """
    small_cnn(tmp_path / "model.uff")
    says("convert model.uff --uff-input x,3,8,6 -o model.onnx")
    ops = [node.op_type for node in onnx.load("model.onnx").graph.node if node.op_type != "Constant"]
    assert ops[:4] == ["Conv", "Relu", "MaxPool", "Conv"] and ops.count("Transpose") <= 1
    images = noise(2, 8, 6, 3)
    assert_same(run_onnx("model.onnx", {"x": images.transpose(0, 3, 1, 2)}), small_cnn_results(images))
