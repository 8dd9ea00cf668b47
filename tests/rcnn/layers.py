"""Two readings of one network description: as the nodes of a UFF file, and as NumPy on one batch item.

Layers are channels-first. Their weights follow from their names, so both readings get the same ones.
"""

import zlib

import numpy as np

from tests.rcnn import definitions as d
from tests.rcnn.harness import Case, plugin_node


def weights(name, *shape, gain=1.0):
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
    return (gain * values / np.sqrt(np.prod(shape[:-1]) if len(shape) > 1 else 16)).astype(np.float32)


def statistics(name, channels):
    """Scale, offset, mean and variance."""
    return [weights(f"{name}/{part}", channels) + (part in "sv") for part in "somv"]


def network_case(network, feed, **options):
    return Case(
        lambda file, *names: network(AsUff(file), *names), lambda *item: network(AsNumpy(), *item), feed, options
    )


class AsUff:
    def __init__(self, file):
        self.file = file

    def _binary(self, name, func, x, array):
        return self.file.node(name, "Binary", x, self.file.const(f"{name}/y", array), func=func)

    def conv(self, name, x, size, channels, filters, stride=1, same=False, gain=1.0, shared=None):
        kernel = self.file.const(f"{name}/kernel", weights(shared or name, size, size, channels, filters, gain=gain))
        fields = {"strides": [stride, stride]} | ({"implicit_padding": "same"} if same else {})
        x = self.file.node(f"{name}/convolution", "Conv", x, kernel, orders="NC+_+CK", **fields)
        return self._binary(f"{name}/BiasAdd", "add", x, weights(shared or name, filters).reshape(-1, 1, 1))

    def deconv(self, name, x, channels, filters, stated):
        given = self.file.const(f"{name}/kernel", weights(name, 2, 2, filters, channels))
        shape = self.file.const(f"{name}/stack", stated, np.int32)
        return self.file.node(name, "ConvTranspose", x, given, shape, orders="NC+_+KC", strides=[2, 2])

    def dense(self, name, x, features, units, gain=1.0):
        kernel = self.file.const(f"{name}/kernel", weights(name, features, units, gain=gain))
        x = self.file.node(f"{name}/MatMul", "FullyConnected", x, kernel, orders="NC_CK")
        return self._binary(f"{name}/BiasAdd", "add", x, weights(name, units))

    def batch_norm(self, name, x, channels):
        vectors = [self.file.const(f"{name}/{at}", vector) for at, vector in enumerate(statistics(name, channels))]
        return self.file.node(name, "BatchNorm", x, *vectors, orders="NC+", epsilon=0.125)

    def unfused_batch_norm(self, name, x, channels):
        scale, offset = (vector.reshape(1, -1, 1, 1) for vector in statistics(name, channels)[:2])
        return self._binary(f"{name}/add_1", "add", self._binary(f"{name}/mul_1", "mul", x, scale), offset)

    def pool(self, name, x, func, size, stride):
        return self.file.node(name, "Pool", x, orders="NC+", func=func, kernel=[size] * 2, strides=[stride] * 2)

    def relu(self, x):
        return self.file.node(f"{x}/Relu", "Activation", x, func="relu")

    def sigmoid(self, x):
        return self.file.node(f"{x}/Sigmoid", "Activation", x, func="sigmoid")

    def softmax(self, x, orders="N+C", axis=None):
        return self.file.node(f"{x}/Softmax", "Softmax", x, orders=orders, axis=0)

    def flatten(self, x):
        return self.file.node(f"{x}/flatten/Reshape", "Flatten", x)

    def add(self, x, y):
        return self.file.node(f"{x}/add", "Binary", x, y, func="add")

    def by_anchor(self, x, count, *row):
        turned = self.file.node(f"{x}/transpose", "Transpose", x, permutation=[0, 2, 3, 1])
        shape = self.file.const(f"{x}/shape", [-1, count, *row], np.int32)
        return self.file.node(f"{x}/Reshape", "Reshape", turned, shape)

    def concat(self, name, parts):
        return self.file.node(name, "Concat", *parts, axis=1)

    def plugin(self, name, op, definition, *inputs, **attrs):
        return plugin_node(self.file, name, op, *inputs, **attrs)


class AsNumpy:
    sigmoid, add = staticmethod(d.sigmoid), staticmethod(np.add)

    def _windows(self, x, size, stride):
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (-2, -1))[..., ::stride, ::stride, :, :]

    def conv(self, name, x, size, channels, filters, stride=1, same=False, gain=1.0, shared=None):
        padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(size // 2 * same,) * 2] * 2)
        kernel = weights(shared or name, size, size, channels, filters, gain=gain)
        result = np.einsum("...chwij,ijck->...khw", self._windows(padded, size, stride), kernel)
        return result + weights(shared or name, filters)[:, None, None]

    def deconv(self, name, x, channels, filters, stated):
        spread = np.einsum("rchw,ijkc->rkhiwj", x, weights(name, 2, 2, filters, channels))
        return spread.reshape(len(x), filters, 2 * x.shape[2], 2 * x.shape[3])

    def dense(self, name, x, features, units, gain=1.0):
        return self.flatten(x) @ weights(name, features, units, gain=gain) + weights(name, units)

    def batch_norm(self, name, x, channels):
        scale, offset, mean, variance = (vector[:, None, None] for vector in statistics(name, channels))
        return scale * (x - mean) / np.sqrt(variance + 0.125) + offset

    def unfused_batch_norm(self, name, x, channels):
        scale, offset, *_ = (vector[:, None, None] for vector in statistics(name, channels))
        return x * scale + offset

    def pool(self, name, x, func, size, stride):
        return {"max": np.max, "avg": np.mean}[func](self._windows(x, size, stride), axis=(-2, -1))

    def relu(self, x):
        return np.maximum(x, 0)

    def softmax(self, x, orders="N+C", axis=-1):
        return d.softmax(x, axis)

    def flatten(self, x):
        return x.reshape(len(x), -1)

    def by_anchor(self, x, count, *row):
        return x.transpose(1, 2, 0).reshape(count, *row)

    def concat(self, name, parts):
        return np.concatenate(parts)

    def plugin(self, name, op, definition, *inputs, **attrs):
        return definition(*inputs, **attrs)
