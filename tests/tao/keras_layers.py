"""Channels-first Keras layers as TAO exports them. Each adds its nodes to a file, and computes its result in NumPy.

The NumPy is what the Keras model means, and knows nothing of the parser. An axis of regions is more batch to it.
"""

from dataclasses import dataclass

import numpy as np

from tests.rcnn import definitions
from tests.rcnn.harness import plugin_node
from tests.rcnn.layers import statistics, weights
from tests.tao.converter import ConvertedFile

_EPSILON = 0.001
_ACTIVATIONS = {"relu": lambda x: x.clip(0), "relu6": lambda x: x.clip(0, 6), "sigmoid": definitions.sigmoid}
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


@dataclass
class Tensor:
    name: str
    value: np.ndarray

    @property
    def channels(self):
        return self.value.shape[-3]


def _padded(x, rows):
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + list(rows))


def _windows(x, size, stride):
    return np.lib.stride_tricks.sliding_window_view(x, size, (-2, -1))[..., ::stride, ::stride, :, :]


def _sliding(x, size, stride, padding):
    """The fields of a window, and its views of the data. `padding` is "same" or an amount for each axis.

    TAO patches Keras to pad by hand for "same", and the converter folds that Pad into the layer.
    Only depthwise layers and those of `tf.keras` keep TensorFlow's rule.
    """
    fields = {"strides": [stride, stride]}
    rows = [(0, 0), (0, 0)]
    if padding == "same":
        fields["implicit_padding"] = "same"
        totals = [max(reach - 1 - (length - 1) % stride, 0) for length, reach in zip(x.shape[-2:], size, strict=True)]
        rows = [(total // 2, total - total // 2) for total in totals]
    elif padding:
        fields["padding"] = list(padding)
        rows = [(amount, amount) for amount in padding]
    return fields, _windows(_padded(x, rows), size, stride)


class Keras:
    def __init__(self, image, bias_shape=(-1, 1, 1)):
        self.file, self.image, self.bias_shape = ConvertedFile(), image, bias_shape
        self.plugin_results = {}

    def node(self, name, operation, value, *inputs, **fields):
        return Tensor(self.file.node(name, operation, *(x.name for x in inputs), **fields), value)

    def floats(self, name, values):
        return Tensor(self.file.const(name, values, np.float32), np.float32(values).astype(np.float64))

    def ints(self, name, values):
        return Tensor(self.file.const(name, values, np.int32), np.array(values))

    def input(self, name):
        self.input_name = name
        fields = {"shape": [-1, *self.image.shape[1:]], "dtype": np.dtype("float32")}
        return self.node(name, "Input", self.image.astype(np.float64), **fields)

    def binary(self, name, func, left, right):
        return self.node(name, "Binary", _BINARY[func](left.value, right.value), left, right, func=func)

    def activation(self, x, func):
        scope = x.name.rpartition("/")[0]
        return self.node(f"{scope}/{func.capitalize()}", "Activation", _ACTIVATIONS[func](x.value), x, func=func)

    def relu(self, x):
        return self.activation(x, "relu")

    def leaky_relu(self, name, x):
        return self.node(f"{name}/LeakyRelu", "LeakyRelu", np.maximum(x.value, 0.125 * x.value), x, alpha=0.125)

    def swish(self, name, x):
        return self.binary(f"{name}/mul", "mul", x, self.activation(x, "sigmoid"))

    def softmax(self, name, x, axis=-1, orders="N+C"):
        """The file does not hold `axis`."""
        return self.node(name, "Softmax", definitions.softmax(x.value, axis), x, axis=0, orders=orders)

    def biased(self, name, layer, x):
        values = weights(f"{layer}/bias", x.channels)
        bias = self.floats(f"{layer}/bias", values.reshape(self.bias_shape))
        return self.node(f"{name}/BiasAdd", "Binary", x.value + values[:, None, None], x, bias, func="add")

    def conv(self, name, x, filters, size=(1, 1), stride=1, padding=None, *, bias=True, gain=1.0, layer=None):
        """By default as TAO's "same". Calls with one `layer` share their weights."""
        layer = layer or name
        kernel = self.floats(f"{layer}/kernel", weights(layer, *size, x.channels, filters, gain=gain))
        fields, views = _sliding(x.value, size, stride, [n // 2 for n in size] if padding is None else padding)
        value = np.einsum("...chwij,ijck->...khw", views, kernel.value)
        y = self.node(f"{name}/convolution", "Conv", value, x, kernel, orders="NC+_+CK", dilation=[1, 1], **fields)
        return self.biased(name, layer, y) if bias else y

    def depthwise(self, name, x, size, stride, padding):
        kernel = self.floats(f"{name}/depthwise_kernel", weights(name, *size, x.channels)[..., None])
        fields, views = _sliding(x.value, size, stride, padding)
        value = np.einsum("...chwij,ijc->...chw", views, kernel.value[..., 0])
        fields |= {"dilation": [1, 1], "number_groups": x.channels}
        return self.node(f"{name}/depthwise", "Conv", value, x, kernel, orders="NC+_+CK", **fields)

    def deconv(self, name, x, filters, *, is_same, bias, shape=None):
        """Doubles the size. `shape` is the input's, where TensorFlow has made a constant of it."""
        sizes = self.shape(name, x) if shape is None else self.ints(f"{name}/Shape", shape)
        target = [self._size(f"{name}/strided_slice", sizes, 0), filters]
        for axis in (2, 3):
            size, scope = self._size(f"{name}/strided_slice_{axis}", sizes, axis), f"{name}/mul_{axis}"
            size = self.binary(scope, "mul", size, self.ints(f"{scope}/y", 2))
            target.append(
                size if is_same else self.binary(f"{name}/add_{axis}", "add", size, self.ints(f"{name}/0", 0))
            )
        kernel = self.floats(f"{name}/kernel", weights(name, 2, 2, filters, x.channels, gain=2.0))
        *outer, _, height, width = x.value.shape
        value = np.einsum("...chw,ijkc->...khiwj", x.value, kernel.value).reshape(*outer, -1, 2 * height, 2 * width)
        fields = {"orders": "NC+_+KC", "strides": [2, 2]} | ({"implicit_padding": "same"} if is_same else {})
        inputs = x, kernel, self._stack(f"{name}/stack", target)
        y = self.node(f"{name}/conv2d_transpose", "ConvTranspose", value, *inputs, **fields)
        return self.biased(name, name, y) if bias else y

    def dense(self, name, x, units, gain=1.0):
        kernel = self.floats(f"{name}/kernel", weights(name, x.value.shape[-1], units, gain=gain))
        product = self.node(f"{name}/MatMul", "FullyConnected", x.value @ kernel.value, x, kernel, orders="NC_CK")
        return self.binary(f"{name}/BiasAdd", "add", product, self.floats(f"{name}/bias", weights(name, units)))

    def batch_norm(self, name, x):
        """TAO patches Keras never to fuse it, so the file computes it from the four vectors."""
        shape, vectors = [1, x.channels, 1, 1], []
        for part, values in zip(("gamma", "beta", "mean", "variance"), statistics(name, x.channels), strict=True):
            inputs = self.floats(f"{name}/{part}", values), self.ints(f"{name}/Reshape_{part}/shape", shape)
            vectors.append(self.node(f"{name}/Reshape_{part}", "Reshape", inputs[0].value.reshape(shape), *inputs))
        gamma, beta, mean, variance = vectors
        scope = f"{name}/batchnorm"
        padded = self.binary(f"{scope}/add", "add", variance, self.floats(f"{scope}/add/y", _EPSILON))
        inverse = self.node(f"{scope}/Rsqrt", "Unary", padded.value**-0.5, padded, func="rsqrt")
        factor = self.binary(f"{scope}/mul", "mul", inverse, gamma)
        shift = self.binary(f"{scope}/sub", "sub", beta, self.binary(f"{scope}/mul_2", "mul", mean, factor))
        return self.binary(f"{scope}/add_1", "add", self.binary(f"{scope}/mul_1", "mul", x, factor), shift)

    def fused_batch_norm(self, name, x):
        """That of `tf.keras`."""
        vectors = [self.floats(f"{name}/{at}", values) for at, values in enumerate(statistics(name, x.channels))]
        gamma, beta, mean, variance = (vector.value[:, None, None] for vector in vectors)
        value = gamma * (x.value - mean) / np.sqrt(variance + _EPSILON) + beta
        return self.node(f"{name}/FusedBatchNormV3", "BatchNorm", value, x, *vectors, orders="NC+", epsilon=_EPSILON)

    def pool(self, name, x, func, size, stride=1, padding=()):
        """Zeros pad it, so a maximum must follow a ReLU."""
        fields, views = _sliding(x.value, size, stride, padding)
        value = {"max": np.max, "avg": np.mean}[func](views, axis=(-2, -1))
        return self.node(f"{name}/Pool", "Pool", value, x, orders="NC+", func=func, kernel=list(size), **fields)

    def global_average(self, name, x):
        return self.node(f"{name}/Mean", "Reduce", x.value.mean((2, 3)), x, func="mean", axes=[2, 3], keepdims=False)

    def zero_padding(self, name, x, rows):
        """Uneven, or the converter would fold it."""
        amounts = self.ints(f"{name}/Pad/paddings", [(0, 0), (0, 0), *rows])
        return self.node(f"{name}/Pad", "Pad", _padded(x.value, rows), x, amounts)

    def upsample(self, name, x):
        value = x.value.repeat(2, -2).repeat(2, -1)
        return Tensor(plugin_node(self.file, name, "ResizeNearest_TRT", x.name, scale=2.0), value)

    def flatten(self, name, x):
        return self.node(name, "Flatten", x.value.reshape(*x.value.shape[:-3], -1), x)

    def permute(self, name, x, *axes):
        return self.node(f"{name}/transpose", "Transpose", x.value.transpose(0, *axes), x, permutation=[0, *axes])

    def concat(self, name, parts, axis):
        return self.node(name, "Concat", np.concatenate([x.value for x in parts], axis), *parts, axis=axis)

    def reshape(self, name, x, *sizes, batch=None):
        """`batch` is a tensor or a constant. A Keras layer reads it from its input's shape."""
        if isinstance(batch, int):
            target = self.ints(f"{name}/shape", [batch, *sizes])
        else:
            target = self._stack(f"{name}/shape", [batch or self.batch_size(name, x), *sizes])
        return self.node(name, "Reshape", x.value.reshape(len(x.value), *sizes), x, target)

    def column(self, name, x, axis, at):
        """Python's `at : at + 1` on one of four axes."""
        begin, end = (np.eye(4, dtype=int)[axis] * bound for bound in (at, at + 1))
        mask = 0b1111 - (1 << axis)
        fields = {"begin_mask": mask, "end_mask": mask, "shrink_axis_mask": 0}
        return self._slice(name, x, np.take(x.value, [at], axis), (begin, end, [1] * 4), fields)

    def shape(self, scope, x):
        return self.node(f"{scope}/Shape", "Shape", np.array(x.value.shape), x)

    def batch_size(self, scope, x):
        return self._size(f"{scope}/strided_slice", self.shape(scope, x), 0)

    def _size(self, name, shape, axis):
        fields = {"begin_mask": 0, "end_mask": 0, "shrink_axis_mask": 1}
        return self._slice(name, shape, shape.value[axis], ([axis], [axis + 1], [1]), fields)

    def _slice(self, name, x, value, bounds, fields):
        vectors = [self.ints(f"{name}/stack_{at}", vector) for at, vector in enumerate(bounds)]
        return self.node(name, "StridedSlice", value, x, *vectors, **fields)

    def _stack(self, name, sizes):
        parts = [size if isinstance(size, Tensor) else self.ints(f"{name}/{at}", size) for at, size in enumerate(sizes)]
        return self.node(name, "Stack", np.array([part.value for part in parts]), *parts, axis=0)

    def plugin(self, name, op, definition, *inputs, **attrs):
        """`definition` takes one item of each input."""
        value = np.array([definition(*item, **attrs) for item in zip(*(x.value for x in inputs), strict=True)])
        self.plugin_results[op] = value
        return Tensor(plugin_node(self.file, name, op, *(x.name for x in inputs), **attrs), value)
