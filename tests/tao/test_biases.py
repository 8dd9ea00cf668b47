"""A constant of shape [C, 1, 1, 1] is a bias behind a channels-first convolution, in either reading."""

import numpy as np
import pytest

import uffmig
from tests.support.models import assert_same, noise, run_onnx
from tests.support.uff_files import UffFile
from tests.tao.keras_layers import Keras

LAYERS = {
    "conv": lambda net, x: net.conv("layer", x, 5, (3, 2)),
    "deconv": lambda net, x: net.deconv("layer", x, 5, is_same=True, bias=True),
    "depthwise": lambda net, x: net.biased("layer", "layer", net.depthwise("layer", x, (3, 3), 1, "same")),
}


@pytest.mark.parametrize("reading", ["graph", "engine"])
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_it_is_added_to_each_channel(layer, reading, tmp_path):
    net = Keras(noise(2, 3, 6, 7), bias_shape=(-1, 1, 1, 1))
    y = layer(net, net.input("x"))
    conversion = uffmig.convert(net.file.save(tmp_path / "m.uff", [y.name]), tmp_path / "m.onnx", reading=reading)
    assert conversion.readings is None
    assert_same(run_onnx(conversion.path, {"x": net.image}), [y.value.astype(np.float32)])


def test_behind_a_convolution_over_three_axes_it_is_read_as_it_is(tmp_path):
    file, x, kernel, bias = UffFile(), noise(2, 3, 4, 6, 7), noise(1, 1, 1, 3, 5), noise(5, 1, 1, 1)
    inputs = file.input("x", [-1, *x.shape[1:]]), file.const("kernel", kernel)
    y = file.node("conv", "Conv", *inputs, orders="NC+_+CK", strides=[1, 1, 1])
    path = file.save(tmp_path / "m.uff", file.node("y", "Binary", y, file.const("bias", bias), func="add"))
    conversion = uffmig.convert(path, tmp_path / "m.onnx")
    assert_same(run_onnx(conversion.path, {"x": x}), [np.einsum("ncdhw,ck->nkdhw", x, kernel[0, 0, 0]) + bias])
