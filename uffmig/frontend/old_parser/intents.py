"""What an operation does along each axis: as the graph means it, and as the parser's layer does it.

Both are told in the same words, so that they compare. An axis that is left alone has no entry.
"""

from __future__ import annotations

from collections.abc import Sequence

from uffmig.core.tensors import Array
from uffmig.frontend.old_parser.meanings import Meaning
from uffmig.frontend.old_parser.network import Dims, Layer
from uffmig.frontend.old_parser.nodes import Node, slice_bounds
from uffmig.frontend.old_parser.rules.windows import Window
from uffmig.frontend.old_parser.tags import inverse, layout_of

Actions = dict[int, str]

_NEVER_NEGATIVE = ("relu", "relu6", "sigmoid", "abs", "square", "exp")


class DiffersError(Exception):
    def __init__(self, in_graph: str, on_parser: str) -> None:
        super().__init__(f"in the graph it {in_graph}; on the UFF parser it {on_parser}")


def value_of(meaning: Meaning) -> Array:
    if meaning.value is None:
        raise DiffersError("computes with the batch size", "takes -1 for that")
    return meaning.value


def _ints_of(meaning: Meaning) -> list[int]:
    return [int(item) for item in value_of(meaning).ravel()]


def softmax_axis(node: Node, rank: int) -> int:
    """Axis 0 is the converter's filler for the last one."""
    is_channels_first = bool(node.get("inputs_orders", [])) and layout_of(node, 0)[1] == 1
    default = 1 if is_channels_first else -1
    return int(node.get("axis", 0) or default) % rank


def slice_ranges(node: Node, x: Meaning, vectors: Sequence[Meaning]) -> list[range]:
    """The elements that a StridedSlice takes from each axis."""
    shape = x.shape
    ranges = [range(size) for size in shape]
    for axis, (begin, end, stride) in enumerate(zip(*map(_ints_of, vectors), strict=True)):
        start, stop = slice_bounds(node.fields, axis, begin, end)
        if axis == 0 and x.has_batch:
            if stride != 1:  # other cuts of the batch show in the result's shape
                ranges[0] = range(0)
        elif node.fields["shrink_axis_mask"] >> axis & 1:
            ranges[axis] = range(begin % shape[axis], begin % shape[axis] + 1)
        else:
            ranges[axis] = ranges[axis][start:stop:stride]
    return ranges


def deconv_crops(window: Window, sizes: Sequence[int], wanted: Sequence[int]) -> list[int]:
    """How many rows, and columns, a transposed convolution drops at the top and left."""
    if not window.is_same:
        return list(window.padding)
    axes = zip(sizes, wanted, window.size, window.strides, strict=True)
    return [max((size - 1) * stride + reach - new, 0) // 2 for size, new, reach, stride in axes]


def meant(node: Node, layer: Layer, operands: Sequence[Meaning], result: Meaning) -> Actions:
    """By the axes of the first operand. `layer` has what both readings take from the node alike."""
    shape, rank = operands[0].shape, len(operands[0].shape)
    match node.operation:
        case "Softmax":
            return {softmax_axis(node, rank): "normalizes"}
        case "Reduce":
            return {axis % rank: "reduces" for axis in node.fields["axes"] if operands[0].spans(axis % rank)}
        case "ArgMax" | "ArgMin":
            return {node.fields["axis"] % rank: "searches"}
        case "Concat":
            return {node.fields["axis"] % rank: "joins"} if len(layer.inputs) > 1 else {}
        case "Gather" | "GatherV2":
            return {node.get("axis", 0) % rank: "gathers"}
        case "StridedSlice":
            return _slices(slice_ranges(node, operands[0], operands[1:]), shape)
        case "Pad":
            flat = _ints_of(operands[1])
            return _pads(dict(enumerate(zip(flat[::2], flat[1::2], strict=True))))
        case "LRN":
            width = 2 * node.fields["window_size"] + 1
            return {rank - 1: _normalizes_locally(width, node.fields["alpha"])}
    _, channels, height, width = inverse(layout_of(node, 0))
    if rank != 4:
        return {0: f"takes a tensor of {rank} axes"}
    if node.operation == "BatchNorm":
        return {channels: "scales"} if shape[channels] > 1 else {}
    window: Window = layer.settings["window"]
    if node.operation == "Pool":
        return _pools(layer, (height, width), counts_zeros=True)
    if node.operation == "ConvTranspose":
        crops = deconv_crops(window, [shape[height], shape[width]], [result.shape[height], result.shape[width]])
        return _spreads((channels, height, width), crops)
    return _convolves((channels, height, width))


def done(layer: Layer) -> Actions:
    """By the axes of the data."""
    settings, dims = layer.settings, layer.inputs[0].dims
    channels, height, width = range(len(dims) - 3, len(dims))
    match layer.kind:
        case "softmax":
            return {settings["axis"]: "normalizes"}
        case "reduce":
            return {axis: "reduces" for axis in settings["axes"] if dims[axis] > 1}
        case "arg_extreme":
            return {settings["axis"]: "searches"}
        case "concat":
            return {settings["axis"]: "joins"} if len(layer.inputs) > 1 else {}
        case "gather":
            return {settings["axis"]: "gathers"}
        case "slice":
            return _slices(settings["ranges"], dims)
        case "pad":
            return _pads(dict(zip((height, width), settings["rows"], strict=True)))
        case "lrn":
            return {channels: _normalizes_locally(settings["width"], settings["alpha"] / settings["width"])}
        case "scale":
            spread = settings["steps"][0][1].shape
            return {axis: "scales" for axis, size in enumerate(spread, channels) if size > 1}
        case "pool":
            source = layer.inputs[0].layer
            is_never_negative = source.kind == "function" and source.settings["func"] in _NEVER_NEGATIVE
            return _pools(layer, (height, width), counts_zeros=settings["func"] == "avg" or is_never_negative)
        case "deconv":
            crops = deconv_crops(settings["window"], dims[-2:], layer.outputs[0].dims[-2:])
            return _spreads((channels, height, width), crops)
    return _convolves((channels, height, width))


def _slices(ranges: Sequence[range], sizes: Dims) -> Actions:
    actions = {}
    for axis, (taken, size) in enumerate(zip(ranges, sizes, strict=True)):
        if taken != range(size):
            steps = f" in steps of {taken.step}" if taken.step != 1 and len(taken) > 1 else ""
            actions[axis] = f"takes {len(taken)} from {taken.start}{steps} on"
    return actions


def _pads(rows: dict[int, tuple[int, int]]) -> Actions:
    return {axis: f"pads by {before} and {after}" for axis, (before, after) in rows.items() if before or after}


def _normalizes_locally(width: int, alpha: float) -> str:
    return f"normalizes by {alpha:g} times {width} neighbours along"


def _pools(layer: Layer, axes: tuple[int, int], *, counts_zeros: bool) -> Actions:
    window: Window = layer.settings["window"]
    actions = {}
    for axis, size, stride, amount in zip(axes, window.size, window.strides, window.padding, strict=True):
        if (size, stride, amount) != (1, 1, 0):
            actions[axis] = f"pools {size} at a time in steps of {stride}"
        if amount:
            actions[axis] += " with the zeros around" if counts_zeros else " without the zeros around"
    return actions


def _spreads(axes: tuple[int, int, int], crops: Sequence[int]) -> Actions:
    rows, columns = (f" from {crop} on" if crop else "" for crop in crops)
    return dict(zip(axes, ("mixes", f"spreads rows{rows} along", f"spreads columns{columns} along"), strict=True))


def _convolves(axes: tuple[int, int, int]) -> Actions:
    return dict(zip(axes, ("mixes", "takes rows along", "takes columns along"), strict=True))
