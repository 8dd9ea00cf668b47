"""Convolutions, pools and normalizations."""

from __future__ import annotations

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.frontend.old_parser.intents import deconv_crops
from uffmig.frontend.old_parser.network import with_size
from uffmig.frontend.old_parser.rules.windows import Window
from uffmig.frontend.old_parser.tags import inverse, layout_of
from uffmig.lowering.uff.forms import Forms, Value
from uffmig.lowering.uff.rewrites.site import Site, rewrites

IN_TRAINING_MODE = "it was frozen in training mode, and the UFF parser takes no batch statistics"


def _axes(site: Site) -> list[int]:
    """Of an item: channels, height, width."""
    return [axis - 1 for axis in inverse(layout_of(site.node, 0))[1:]]


@rewrites("Conv")
def _conv(f: Forms, site: Site) -> Value:
    return f.op("Conv", [site.feature_map(), f.const(site.constant(1, "weights"))], site.shape, **site.node.fields)


@rewrites("ConvTranspose")
def _conv_transpose(f: Forms, site: Site) -> Value:
    """With no padding, and cropped as TensorFlow would."""
    x, kernel = site.feature_map(), site.constant(1, "weights")
    window = Window.of(site.node, kernel.transpose(inverse(layout_of(site.node, 1))).shape[2:])
    _, *axes = _axes(site)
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
    amounts = zip(_axes(site)[1:], fields.pop("padding", ()), strict=False)
    x = f.pad(site.feature_map(), {axis: (amount, amount) for axis, amount in amounts})
    return f.op("Pool", [x], site.shape, **fields)


@rewrites("BatchNorm")
def _batch_norm(f: Forms, site: Site) -> Value:
    return batch_norm(f, site, _axes(site)[0], site.node.fields["epsilon"])


def batch_norm(f: Forms, site: Site, channel_axis: int, epsilon: float) -> Value:
    shape = (-1, *[1] * (2 - channel_axis))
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
