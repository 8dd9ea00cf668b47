"""Small graphs that several reports share, with their NumPy twins."""

import numpy as np

from tests.support.models import noise
from tests.support.uff_files import UffFile

KERNEL, DENSE = noise(3, 3, 3, 32) / 5, noise(3 * 2 * 32, 10) / 14


def convolved(images, kernel=KERNEL):
    """Channels-last, without padding."""
    windows = np.lib.stride_tricks.sliding_window_view(images, kernel.shape[:2], (1, 2))
    return np.einsum("nhwcij,ijck->nhwk", windows, kernel)


def conv_node(file, name, x, kernel=KERNEL):
    return file.node(name, "Conv", x, file.const(f"{name}/kernel", kernel), orders="N+C_+CK")


def one_conv(path, shape):
    file = UffFile()
    return file.save(path, conv_node(file, "y", file.input("x", shape)))


def small_cnn(path):
    """Two convolutions, a pool, a reshape and a dense layer."""
    file = UffFile()
    x = file.node("relu", "Activation", conv_node(file, "first", file.input("x", [-1, 8, 6, 3])), func="relu")
    x = file.node("pool", "Pool", x, orders="N+C", func="max", kernel=[2, 2], strides=[2, 2])
    x = conv_node(file, "second", x, noise(1, 1, 32, 32) / 6)
    x = file.node("flat", "Reshape", x, file.const("shape", [-1, len(DENSE)], np.int32))
    return file.save(path, file.node("y", "FullyConnected", x, file.const("dense", DENSE), orders="NC_CK"))


def small_cnn_results(images):
    pooled = np.maximum(convolved(images), 0).reshape(-1, 3, 2, 2, 2, 32).max((2, 4))
    return [convolved(pooled, noise(1, 1, 32, 32) / 6).reshape(len(images), -1) @ DENSE]
