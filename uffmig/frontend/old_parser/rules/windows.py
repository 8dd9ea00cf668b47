"""Layers that want their channels first. They bring the data there, and tag the result."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from uffmig.core.tensors import Array
from uffmig.frontend.old_parser.network import Dims, Tensor, add_layer, require, require_float, require_map
from uffmig.frontend.old_parser.nodes import Node
from uffmig.frontend.old_parser.rules.arithmetic import scale
from uffmig.frontend.old_parser.rules.axes import padding
from uffmig.frontend.old_parser.tags import CHANNELS_LAST, Parsed, channels_first, inverse, layout_of, parses, restore

_WIDEST_LRN = 15


@dataclass(frozen=True)
class Window:
    size: Dims
    strides: Dims
    dilation: Dims
    padding: Dims  # on both sides
    is_same: bool

    @classmethod
    def of(cls, node: Node, size: Dims) -> Window:
        """TensorRT keeps its default where a field does not hold two usable numbers."""

        def pair(name: str) -> Dims:
            values = tuple(node.get(name, ()))
            return values if len(values) == 2 and min(values) > 0 else (1, 1)

        amounts = tuple(node.get("padding", ())) or (0,)
        return cls(size, pair("strides"), pair("dilation"), (amounts * 2)[:2], "implicit_padding" in node.fields)

    @property
    def reach(self) -> Dims:
        return tuple((size - 1) * rate + 1 for size, rate in zip(self.size, self.dilation, strict=True))

    def slid_over(self, x: Tensor) -> Dims:
        axes = list(zip(x.dims[-2:], self.reach, self.strides, self.padding, strict=True))
        if self.is_same:
            return tuple(-(-size // stride) for size, _, stride, _ in axes)
        sizes = tuple((size + 2 * amount - reach) // stride + 1 for size, reach, stride, amount in axes)
        require(min(sizes) > 0, f"finds the window larger than the last two axes of {list(x.dims)}")
        return sizes

    def spread_over(self, x: Tensor) -> Dims:
        axes = list(zip(x.dims[-2:], self.reach, self.strides, self.padding, strict=True))
        if self.is_same:
            return tuple(size * stride for size, _, stride, _ in axes)
        return tuple((size - 1) * stride + reach - 2 * amount for size, reach, stride, amount in axes)


def _feature_map(node: Node, x: Parsed) -> Tensor:
    data = channels_first(x, layout_of(node, 0))
    require_float(data)
    if data.known_dims is not None:
        require_map(data)
    return data


def _tagged(node: Node, result: Tensor) -> Parsed:
    return Parsed((result,), layout_of(node, 0))


def _kernel(node: Node, weights: Parsed, groups: int = 1) -> Array:
    """As K,C,H,W. With groups, the file states all input channels, and the filters of one group."""
    array, order = weights.constant("the weights are"), inverse(layout_of(node, 1))
    require(array.ndim == 4, f"takes weights of four axes only, and these are {list(array.shape)}")
    shape, (filters, channels) = list(array.shape), order[:2]
    require(groups > 0 and shape[channels] % groups == 0, f"wants weights for all input channels in {groups} groups")
    shape[filters], shape[channels] = shape[filters] * groups, shape[channels] // groups
    return array.reshape(shape).transpose(order)


def _require_channels(x: Tensor, wanted: int) -> None:
    require(x.dims[-3] == wanted, f"finds {x.dims[-3]} channels in {list(x.dims)}, and weights for {wanted}")


@parses("Conv")
def _conv(node: Node, x: Parsed, weights: Parsed) -> Parsed:
    groups = node.get("number_groups", 1)
    kernel, data = _kernel(node, weights, groups), _feature_map(node, x)
    _require_channels(data, groups * kernel.shape[1])
    window = Window.of(node, kernel.shape[2:])
    dims = (*data.dims[:-3], len(kernel), *window.slid_over(data))
    return _tagged(node, add_layer("conv", [data], dims, kernel=kernel, groups=groups, window=window))


@parses("ConvTranspose")
def _conv_transpose(node: Node, x: Parsed, weights: Parsed, target: Parsed) -> Parsed:
    """The result is cropped or padded, at the bottom and right, to the stated size."""
    kernel, shape = _kernel(node, weights), target.ints("the output's shape is")
    require(len(shape) == 4, "aborts unless the output's shape has four sizes")
    require(set(node.get("dilation", [1])) == {1}, "has no dilation here")
    require(node.get("number_groups", 1) == 1, "has no groups here")
    data, window = _feature_map(node, x), Window.of(node, kernel.shape[2:])
    _require_channels(data, kernel.shape[1])
    sizes, wanted = window.spread_over(data), [shape[axis] for axis in inverse(layout_of(node, 0))[2:]]
    require(min(sizes) > 0, "finds that the padding leaves nothing")
    spread = add_layer("deconv", [data], (*data.dims[:-3], len(kernel), *sizes), kernel=kernel, window=window)
    return _tagged(node, padding(spread, [(0, new - old) for new, old in zip(wanted, sizes, strict=True)]))


@parses("Pool")
def _pool(node: Node, x: Parsed) -> Parsed:
    """Explicit padding counts in an average, and not in a maximum."""
    size = tuple(node.fields["kernel"])
    require(len(size) == 2 and min(size) > 0, "pools over two axes only")
    data, window = _feature_map(node, x), Window.of(node, size)
    window = replace(window, dilation=(1, 1))
    dims = None if data.known_dims is None else (*data.dims[:-2], *window.slid_over(data))
    return _tagged(node, add_layer("pool", [data], dims, func=node.fields["func"], window=window))


@parses("BatchNorm")
def _batch_norm(node: Node, x: Parsed, *parameters: Parsed) -> Parsed:
    """It brings its input channels-first like the others, and then scales the data as it lay before."""
    gamma, beta, mean, variance = (each.constant("each parameter is").ravel() for each in parameters)
    require(gamma.size == beta.size == mean.size == variance.size, "wants four parameters of one size, as in inference")
    with np.errstate(all="ignore"):
        factor = gamma / np.sqrt(variance + np.float32(node.fields["epsilon"]))
    data = x.tensor
    _feature_map(node, x)
    return _tagged(node, scale(data, [("mul", factor), ("add", beta - mean * factor)]))


@parses("LRN")
def _lrn(node: Node, x: Parsed) -> Parsed:
    """`window_size` is taken as the width, and alpha is divided by it. The converter wrote TensorFlow's radius."""
    width = node.fields["window_size"]
    require(
        width % 2 and 0 < width <= _WIDEST_LRN, f"takes the radius {width} for a width, which must be odd, up to 15"
    )
    data = _feature_map(node, x)
    settings = {name: node.fields[name] for name in ("alpha", "beta", "k")}
    return _tagged(node, add_layer("lrn", [data], data.dims, width=width, **settings))


@parses("FullyConnected")
def _fully_connected(node: Node, x: Parsed, weights: Parsed) -> Parsed:
    """It takes the last three axes as one. A channels-last tag is ignored, since Flatten leaves that behind."""
    layout, matrix = layout_of(node, 0, 2), weights.constant("the weights are")
    require(layout == (0, 1), "cannot move the batch axis")
    require(matrix.ndim == 2, f"takes weights of two axes only, and these are {list(matrix.shape)}")
    matrix = matrix.transpose(inverse(layout_of(node, 1, 2)))
    data = x.tensor if x.is_planar or x.tag == CHANNELS_LAST else restore(x)
    require_float(data)
    require_map(data)
    count = math.prod(data.dims[-3:])
    require(count == matrix.shape[1], f"finds {count} values in {list(data.dims)}, for {matrix.shape[1]}")
    return Parsed((add_layer("dense", [data], (*data.dims[:-3], len(matrix), 1, 1), matrix=matrix),), layout)
