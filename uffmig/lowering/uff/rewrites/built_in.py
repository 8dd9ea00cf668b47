"""UFF's own operations."""

from __future__ import annotations

import math

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.frontend.old_parser.intents import deconv_crops, slice_ranges, softmax_axis
from uffmig.frontend.old_parser.network import with_size
from uffmig.frontend.old_parser.rules.windows import Window
from uffmig.frontend.old_parser.tags import inverse, layout_of
from uffmig.lowering.uff.forms import Forms, Value, layouts
from uffmig.lowering.uff.rewrites.site import MIXES_ITEMS, Site, rewrites

IN_TRAINING_MODE = "it was frozen in training mode, and the UFF parser takes no batch statistics"


@rewrites("Identity", "Activation", "Unary", "LeakyRelu")
def _each_element(f: Forms, site: Site) -> Value:
    x = f.settled(site.input(0))
    return f.op(site.node.operation, [x], x.shape, **site.node.fields)


@rewrites("Reshape", "Flatten", "Squeeze", "ExpandDims")
def _reshape(f: Forms, site: Site) -> Value:
    return Value(site.node.inputs[0], (), site.result.is_int)


@rewrites("Transpose")
def _transpose(f: Forms, site: Site) -> Value:
    x, permutation = site.input(0), site.node.fields["permutation"]
    if permutation[0] and site.operands[0].has_batch:
        raise NodeError(MIXES_ITEMS)
    if x.rank == len(permutation):
        return f.transpose(x, permutation)
    return f.transpose(x, [axis - 1 for axis in permutation if axis])


@rewrites("Binary")
def _binary(f: Forms, site: Site) -> Value:
    return f.binary(site.node.fields["func"], site.broadcast_input(0), site.broadcast_input(1))


@rewrites("Softmax")
def _softmax(f: Forms, site: Site) -> Value:
    """The parser takes the first of three axes."""
    x, axis = site.input(0), site.axis(softmax_axis(site.node, len(site.result.shape)))
    data, at = (f.around(x, axis), 1) if x.rank > 3 else (x, axis)
    order = (at, *(other for other in range(3) if other != at))
    turned = f.turned(data, order)
    result = f.op("Softmax", [turned], turned.shape, axis=1, inputs_orders=layouts("NC+"))
    return f.reshape(f.turned_back(result, order, data.rank), x.shape)


@rewrites("Reduce")
def _reduce(f: Forms, site: Site) -> Value:
    x = site.operands[0]
    stated = {axis % len(x.shape) for axis in site.node.fields["axes"]}
    axes = sorted(site.axis(axis) for axis in stated if x.spans(axis))
    item = site.input(0)
    return f.reduce(site.node.fields["func"], item, axes) if axes else item


@rewrites("ArgMax", "ArgMin")
def _arg_extreme(f: Forms, site: Site) -> Value:
    return f.arg_extreme(site.node.operation, site.input(0), site.axis(site.node.fields["axis"]))


@rewrites("Concat")
def _concat(f: Forms, site: Site) -> Value:
    parts = [site.input(index) for index, part in enumerate(site.operands) if math.prod(part.shape)]
    return f.concat(parts, site.axis(site.node.fields["axis"], site.result))


@rewrites("Stack")
def _stack(f: Forms, site: Site) -> Value:
    axis = site.axis(site.node.get("axis", 0), site.result)
    shape = (*site.shape[:axis], 1, *site.shape[axis + 1 :])
    return f.concat([f.reshape(site.input(index), shape) for index in range(len(site.operands))], axis)


@rewrites("StridedSlice")
def _strided_slice(f: Forms, site: Site) -> Value:
    for index in (1, 2, 3):
        site.constant(index, "bounds")
    return sliced(f, site, slice_ranges(site.node, site.operands[0], site.operands[1:]))


def sliced(f: Forms, site: Site, ranges: list[range]) -> Value:
    places = site.per_axis(ranges, [range(size) for size in site.operands[0].shape])
    return f.take(site.input(0), {axis: ranges[at] for axis, at in places.items()})


@rewrites("Pad")
def _pad(f: Forms, site: Site) -> Value:
    return f.pad(site.input(0), pad_amounts(site))


def pad_amounts(site: Site) -> dict[int, tuple[int, int]]:
    flat = site.ints(1, "amounts of padding")
    rows = list(zip(flat[::2], flat[1::2], strict=True))
    return {axis: rows[at] for axis, at in site.per_axis(rows, [(0, 0)] * len(rows)).items()}


@rewrites("Gather", "GatherV2")
def _gather(f: Forms, site: Site) -> Value:
    table, axis = site.operands[0], site.node.get("axis", 0)
    if table.value is None:
        at = site.axis(axis)
        x = site.input(0)
        return f.take(x, {at: [index % x.shape[at] for index in site.ints(1, "indices into a computed tensor")]})
    if axis % len(table.shape):
        raise NodeError(MIXES_ITEMS)
    return f.look_up(table.value, site.input(1))


@rewrites("FullyConnected")
def _fully_connected(f: Forms, site: Site) -> Value:
    if layout_of(site.node, 0, 2) != (0, 1):
        raise NodeError(MIXES_ITEMS)
    matrix = site.constant(1, "weights").transpose(inverse(layout_of(site.node, 1, 2))).T
    x = site.input(0)
    rows = math.prod(x.shape) // len(matrix)
    if rows > 1:
        return f.conv(f.reshape(x, (rows, len(matrix))), matrix)
    vector, weights = f.settled(f.reshape(x, [len(matrix)])), f.const(np.ascontiguousarray(matrix))
    return f.op("FullyConnected", [vector, weights], [matrix.shape[1]], inputs_orders=layouts("NC", "CK"))


def _spatial_axes(site: Site) -> list[int]:
    """Of an item: height and width."""
    return [axis - 1 for axis in inverse(layout_of(site.node, 0))[2:]]


@rewrites("Conv")
def _conv(f: Forms, site: Site) -> Value:
    return f.op("Conv", [site.feature_map(), f.const(site.constant(1, "weights"))], site.shape, **site.node.fields)


@rewrites("ConvTranspose")
def _conv_transpose(f: Forms, site: Site) -> Value:
    """With no padding, and cropped as TensorFlow would."""
    x, kernel = site.feature_map(), site.constant(1, "weights")
    window = Window.of(site.node, kernel.transpose(inverse(layout_of(site.node, 1))).shape[2:])
    axes = _spatial_axes(site)
    sizes, wanted = [x.shape[axis] for axis in axes], [site.shape[axis] for axis in axes]
    shape, picks = site.shape, {}
    for at, (axis, crop) in enumerate(zip(axes, deconv_crops(window, sizes, wanted), strict=True)):
        whole = (sizes[at] - 1) * window.strides[at] + window.size[at]
        shape = with_size(shape, axis, max(whole, crop + wanted[at]))
        picks[axis] = range(crop, crop + wanted[at])
    fields = {name: value for name, value in site.node.fields.items() if not name.endswith("padding")}
    return f.take(f.op("ConvTranspose", [x, f.const(kernel), f.const([-1, *shape])], shape, **fields), picks)


@rewrites("Pool")
def _pool(f: Forms, site: Site) -> Value:
    """A Pad that the converter folded is a node again, so that its zeros take part."""
    fields = dict(site.node.fields)
    amounts = zip(_spatial_axes(site), fields.pop("padding", ()), strict=False)
    x = f.pad(site.feature_map(), {axis: (amount, amount) for axis, amount in amounts})
    return f.op("Pool", [x], site.shape, **fields)


@rewrites("BatchNorm")
def _batch_norm(f: Forms, site: Site) -> Value:
    channel_axis = layout_of(site.node, 0, len(site.result.shape)).index(1)
    return batch_norm(f, site, channel_axis, site.node.fields["epsilon"])


def batch_norm(f: Forms, site: Site, channel_axis: int, epsilon: float) -> Value:
    shape = (-1, *[1] * (len(site.result.shape) - 1 - channel_axis))
    gamma, beta, mean, variance = (site.constant(index, "parameters").reshape(shape) for index in (1, 2, 3, 4))
    if not mean.size:
        raise NodeError(IN_TRAINING_MODE)
    factor = gamma / np.sqrt(variance + np.float32(epsilon))
    return f.binary("add", f.binary("mul", site.input(0), factor), beta - mean * factor)


@rewrites("LRN")
def _lrn(f: Forms, site: Site) -> Value:
    """Spelled out, since the parser's LRN reads each field otherwise. A convolution sums the neighbours."""
    x, fields = site.feature_map(), site.node.fields
    check_table(x.shape[2], x.shape[2])
    channels = np.arange(x.shape[2])
    band = fields["alpha"] * (abs(channels[:, None] - channels) <= fields["window_size"])
    total = f.binary("add", f.conv(f.function("square", x), band.astype(np.float32)), float(fields["k"]))
    return f.binary("mul", x, f.binary("pow", total, -float(fields["beta"])))
