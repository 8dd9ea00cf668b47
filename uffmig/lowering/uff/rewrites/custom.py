"""TensorFlow's ops that UFF lacks, made of those that it has. A file holds them as custom nodes, `_Op`."""

from __future__ import annotations

import functools

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.tensors import Port
from uffmig.core.walks import reach
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.lowering.uff.forms import Forms, Value
from uffmig.lowering.uff.rewrites.built_in import IN_TRAINING_MODE, batch_norm, pad_amounts, sliced
from uffmig.lowering.uff.rewrites.site import Site, rewrites

_MOVES = ("Identity", "Reshape", "Transpose", "StridedSlice")
_LARGEST_K = 64  # each place costs four layers


@rewrites("_AddV2", "_AddN")
def _add(f: Forms, site: Site) -> Value:
    terms = [site.broadcast_input(index) for index in range(len(site.operands))]
    first, *rest = sorted(terms, key=lambda term: not isinstance(term, Value))
    assert isinstance(first, Value)  # or the sum would be a constant
    return functools.reduce(lambda total, term: f.binary("add", total, term), rest, first)


@rewrites("_SquaredDifference")
def _squared_difference(f: Forms, site: Site) -> Value:
    return f.function("square", f.binary("sub", site.broadcast_input(0), site.broadcast_input(1)))


@rewrites("_Reciprocal", "_Inv")
def _reciprocal(f: Forms, site: Site) -> Value:
    return f.binary("div", 1.0, site.input(0))


@rewrites("_ClipByValue")
def _clip(f: Forms, site: Site) -> Value:
    return f.binary("max", f.binary("min", site.input(0), site.broadcast_input(2)), site.broadcast_input(1))


@rewrites("_LeakyRelu")
def _leaky_relu(f: Forms, site: Site) -> Value:
    return f.op("LeakyRelu", [f.settled(site.input(0))], site.shape, alpha=site.node.get("alpha", 0.2))


@rewrites("_FusedBatchNormV2", "_FusedBatchNormV3")
def _batch_norm(f: Forms, site: Site) -> Value:
    if site.node.get("is_training", True):
        raise NodeError(IN_TRAINING_MODE)
    channel_axis = 1 if site.node.get("data_format", "NHWC").startswith("NC") else len(site.result.shape) - 1
    return batch_norm(f, site, channel_axis, site.node.get("epsilon", 1e-4))


@rewrites("_LogSoftmax")
def _log_softmax(f: Forms, site: Site) -> Value:
    x = site.input(0)
    shifted = f.binary("sub", x, f.reduce("max", x, [site.axis(-1)]))
    return f.binary("sub", shifted, f.function("log", f.reduce("sum", f.function("exp", shifted), [site.axis(-1)])))


@rewrites("_Cast")
def _cast(f: Forms, site: Site) -> Value:
    """Indices become floats by a table."""
    x, wanted = site.input(0), site.node.get("DstT", None)
    same_kind = (np.int32, np.int64) if x.is_int else (np.float32,)
    if wanted in same_kind:
        return x
    count = wanted == np.float32 and _index_range(f, x.id)
    if count:
        return f.look_up(np.arange(count, dtype=np.float32), x)
    raise NodeError("the UFF parser converts no types")


def _index_range(f: Forms, name: str) -> int | None:
    """If a tensor holds nothing but the results of searches: the length of the longest axis searched."""

    def moved(name: str) -> list[str]:
        node = f.nodes[name]
        if node.operation == "Concat":
            return node.inputs
        return node.inputs[:1] if node.operation in _MOVES else []

    sources = [f.nodes[each] for each in reach([name], moved) if not moved(each)]
    if any(node.operation not in ("ArgMax", "ArgMin") for node in sources):
        return None
    return int(max(f.meanings[Port(node.inputs[0])].shape[node.fields["axis"]] for node in sources))


@rewrites("_Slice")
def _slice(f: Forms, site: Site) -> Value:
    bounds = zip(site.ints(1, "bounds"), site.result.shape, strict=True)
    return sliced(f, site, [range(begin, begin + size) for begin, size in bounds])


@rewrites("_Tile")
def _tile(f: Forms, site: Site) -> Value:
    x, counts = site.input(0), site.ints(1, "multiples")
    places = site.per_axis(counts, [1] * len(counts))
    return f.take(x, {axis: list(range(x.shape[axis])) * counts[at] for axis, at in places.items()})


@rewrites("_ReverseV2")
def _reverse(f: Forms, site: Site) -> Value:
    x = site.input(0)
    return f.take(x, {axis: range(x.shape[axis])[::-1] for axis in map(site.axis, site.ints(1, "axes"))})


@rewrites("_MirrorPad")
def _mirror_pad(f: Forms, site: Site) -> Value:
    x, mode = site.input(0), site.node.fields["mode"].lower()
    return f.take(x, {at: np.pad(np.arange(x.shape[at]), row, mode).tolist() for at, row in pad_amounts(site).items()})


@rewrites("_PadV2")
def _pad_with_value(f: Forms, site: Site) -> Value:
    x, rows, value = site.input(0), pad_amounts(site), site.constant(2, "padding")
    inside = np.zeros([size if axis in rows else 1 for axis, size in enumerate(x.shape)], np.float32)
    border = np.pad(inside, [rows.get(axis, (0, 0)) for axis in range(x.rank)], constant_values=value)
    return f.binary("add", f.pad(x, rows), border)


@rewrites("_DepthToSpace", "_SpaceToDepth")
def _move_blocks(f: Forms, site: Site) -> Value:
    x, block = site.feature_map(), site.node.fields["block_size"]
    is_first = site.node.get("data_format", "NHWC") == "NCHW"
    if is_first:
        x = f.transpose(x, (1, 2, 0))
    height, width, channels = x.shape
    if site.node.operation == "_DepthToSpace":
        blocks, shape = (height, width, block, block, channels // block**2), (height * block, width * block)
    else:
        blocks, shape = (height // block, block, width // block, block, channels), (height // block, width // block)
    moved = f.reshape(f.transpose(f.reshape(x, blocks), (0, 2, 1, 3, 4)), (*shape, site.shape[0 if is_first else 2]))
    return f.transpose(moved, (2, 0, 1)) if is_first else moved


def _positions(site: Site, old: int, new: int) -> np.ndarray:
    """Where each new pixel lies among the old ones, in TensorFlow's own float32 arithmetic."""
    places = np.arange(new, dtype=np.float32)
    if site.node.get("align_corners", False) and new > 1:
        return places * (np.float32(old - 1) / np.float32(new - 1))
    if site.node.get("half_pixel_centers", False):
        places += np.float32(0.5)
    return places * (np.float32(old) / np.float32(new))


@rewrites("_ResizeNearestNeighbor")
def _resize_nearest(f: Forms, site: Site) -> Value:
    x, picks = site.feature_map(), {}
    rounding = np.float32(0.5 if site.node.get("align_corners", False) else 0)
    for axis in (0, 1):
        nearest = np.floor(_positions(site, x.shape[axis], site.shape[axis]) + rounding)
        picks[axis] = np.minimum(nearest, x.shape[axis] - 1).astype(int).tolist()
    return f.take(x, picks)


@rewrites("_ResizeBilinear")
def _resize_bilinear(f: Forms, site: Site) -> Value:
    x = site.feature_map()
    shift = np.float32(0.5 if site.node.get("half_pixel_centers", False) else 0)
    for axis in (1, 0):
        positions = _positions(site, x.shape[axis], site.shape[axis]) - shift
        below, above = (bound(positions).clip(0, x.shape[axis] - 1).astype(int) for bound in (np.floor, np.ceil))
        low, high = f.take(x, {axis: below.tolist()}), f.take(x, {axis: above.tolist()})
        shares = (positions - np.floor(positions)).reshape(-1, *[1] * (2 - axis))
        x = f.binary("add", low, f.binary("mul", f.binary("sub", high, low), shares))
    return x


@rewrites("_TopKV2")
def _top_k(f: Forms, site: Site) -> Value:
    """Take the largest, strike it out by a table of infinities, and repeat. There is one node for each output."""
    x, (count,) = site.input(0), site.ints(1, "k")
    axis, size = site.axis(-1), x.shape[-1]
    if count > _LARGEST_K:
        raise NodeError(f"the UFF parser has no TopK, and uffmig spells it out only up to k = {_LARGEST_K}")
    check_table(size, size)
    strikes = np.where(np.eye(size, dtype=bool), -np.inf, np.inf).astype(np.float32)
    found = []
    for place in range(count):
        index = f.arg_extreme("ArgMax", x, axis)
        wants_indices = site.node.plugin_fields.get(INDEX_ATTR)
        if wants_indices:
            found.append(f.reshape(index, (*x.shape[:-1], 1)))
        else:
            found.append(f.reduce("max", x, [axis]))
        if place + 1 < count:
            x = f.binary("min", x, f.look_up(strikes, index))
    return f.concat(found, axis)
