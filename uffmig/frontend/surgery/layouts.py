"""Tell from its neighbours which layout a feature map has."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass

import onnx_ir as ir

from uffmig.core.stock import FLATTEN_CONCATS, GRID_ANCHORS, NAMESAKES
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.graph import attr, constant_of, name_of, spec_of

TO_CHANNELS_LAST, TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_HAVE_A_LAYOUT = (
    *_CONVOLUTIONS,
    *("MaxPool", "AvgPool", "FusedBatchNorm", "FusedBatchNormV3", "ResizeBilinear", "ResizeNearestNeighbor", "LRN"),
)
# For each op that tells a layout, which input is the data.
_TELL_A_LAYOUT = dict.fromkeys(_HAVE_A_LAYOUT, 0) | {"Conv2DBackpropInput": 2}
_CUT_WITHOUT_MOVING_AXES = ("Split", "SplitV", "Slice", "StridedSlice")
_KEEP_THE_AXES = (
    *("Identity", "IdentityN", "Cast", "Pad", "PadV2", "PadSpace", "MirrorPad", "ConcatV2", "Switch", "Merge"),
    *("Add", "AddV2", "BiasAdd", "Sub", "Mul", "Div", "RealDiv", "Maximum", "Minimum"),
    *("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Tanh", "Sigmoid", "KeptPlugin"),
    *("InstanceNormalization_TRT", "Region_TRT", "Reorg_TRT"),
)
# For each plugin that crops regions, which input is a feature map.
CROPPERS = {"CropAndResize": 0, "CropAndResizeDynamic": 0, "PyramidROIAlign_TRT": 1, "MultilevelCropAndResize_TRT": 1}
_RETURN_BOXES = (
    *("Proposal", "ProposalDynamic", "ProposalLayer_TRT", "MultilevelProposeROI_TRT"),
    *("DetectionLayer_TRT", "GenerateDetection_TRT", "SpecialSlice_TRT"),
)
_ELEMENTWISE_PLUGINS = ("LReLU_TRT", "Clip_TRT", "CustomClipPlugin", "L2Norm_Helper_TRT")
_READ_MAPS = ("Proposal", "Region_TRT", "Reorg_TRT")
_FORGET_THE_LAYOUT = ("Reshape", "Flatten", "Transpose", "ExpandDims", "Pack", "BatchTilePlugin_TRT", *GRID_ANCHORS)


@dataclass(frozen=True)
class Layer:
    name: str
    channels_last: bool
    channels: int | None  # that it takes, where its weights tell

    @property
    def example_shape(self) -> str:
        """For --shape."""
        channels = self.channels or "C"
        return f"-1xHxWx{channels}" if self.channels_last else f"-1x{channels}xHxW"


def first_layer(start: ir.Value) -> Layer | None:
    """The first node with a layout that a tensor reaches with its axes unmoved."""
    pending, seen = deque([(start, True)]), set()
    while pending:
        value, same_channels = pending.popleft()
        for node, index in value.uses():
            if node.op_type in _HAVE_A_LAYOUT and index == 0:
                return Layer(name_of(node), _says_channels_last(node), _channels_taken(node) if same_channels else None)
            is_boxes = node.op_type in CROPPERS and not _reads_a_map(node, index)
            if _keeps_the_axes(node) and not is_boxes and node not in seen:
                seen.add(node)
                may_widen = node.op_type in ("ConcatV2", "KeptPlugin", "Reorg_TRT") or spec_of(node).plugin
                pending.append((node.outputs[0], same_channels and not may_widen))
    return None


def _channels_taken(node: ir.Node) -> int | None:
    weights = constant_of(inputs(node)[-1])
    if node.op_type not in _CONVOLUTIONS or weights is None or weights.ndim != 4:
        return None
    return int(weights.shape[2])


def is_channels_first_input(start: ir.Value) -> bool:
    """Whether the first layer with a layout finds its channels on axis 1 of `start`, through any transposes."""
    pending, seen = deque([(start, [0, 1, 2, 3])]), set()
    meets_plugin = False  # which reads C,H,W, and so tells the layout if no layer does
    while pending:
        value, axes = pending.popleft()
        for node, index in value.uses():
            meets_plugin |= _reads_a_map(node, index)
            if node in seen:
                continue
            if index == _TELL_A_LAYOUT.get(node.op_type):
                return axes[3 if _says_channels_last(node) else 1] == 1
            order = constant_of(inputs(node)[-1]) if node.op_type == "Transpose" else None
            if order is not None and sorted(order.ravel().tolist()) == [0, 1, 2, 3]:
                seen.add(node)
                pending.append((node.outputs[0], [axes[axis] for axis in order.ravel()]))
            elif _keeps_the_axes(node) or node.op_type in _CUT_WITHOUT_MOVING_AXES:
                seen.add(node)
                pending += [(output, axes) for output in node.outputs]
    return meets_plugin


def is_channels_last_map(start: ir.Value) -> bool:
    """Plugins state no layout. The layer that made the tensor tells it, or else the next one to read it."""
    return _neighbours_say_channels_last(start) is not False


def reaches_plugin_channels_last(start: ir.Value) -> bool:
    """For a plugin that indexes CHW. Where no layer tells a layout, the parser passed the data on as it lay."""
    return _neighbours_say_channels_last(start) is True


def takes_planar(plugin: ir.Node) -> tuple[bool | None, ...]:
    """For each input: whether it is a channels-last map that the plugin reads as C,H,W. None if that is all one."""
    return tuple(_takes_planar(plugin, index, x) for index, x in enumerate(inputs(plugin)))


def _takes_planar(plugin: ir.Node, index: int, x: ir.Value) -> bool | None:
    op = plugin.op_type
    if not spec_of(plugin).is_stock:
        # One with a single output may have been written for whatever the parser gave it.
        has_ports = len(plugin.outputs) > 1 or INDEX_ATTR in spec_of(plugin).attrs
        return is_channels_last_map(x) if has_ports else None
    if op in (*_ELEMENTWISE_PLUGINS, *GRID_ANCHORS) or (op, index) == ("BatchTilePlugin_TRT", 0):
        return None
    if op in FLATTEN_CONCATS:
        return _is_a_map(x) and is_channels_last_map(x)
    if op in ("ResizeNearest_TRT", "Normalize_TRT", "PriorBox_TRT"):
        return is_channels_last_map(x)
    return _reads_a_map(plugin, index) and reaches_plugin_channels_last(x)


def _reads_a_map(node: ir.Node, index: int) -> bool:
    if node.op_type in NAMESAKES:
        return spec_of(node).is_stock
    if node.op_type in CROPPERS:  # the boxes follow the one map, or precede a pyramid of them
        return index > 0 if CROPPERS[node.op_type] else index == 0
    return node.op_type in _READ_MAPS


def _is_a_map(value: ir.Value) -> bool:
    """Whether a tensor still has the axes that a convolution or a pool gave it."""
    node, seen = producer(value), set()
    while node.inputs and node.op_type not in (*_FORGET_THE_LAYOUT, *FLATTEN_CONCATS) and node not in seen:
        if "strides" in spec_of(node).attrs:
            return True
        seen.add(node)
        node = producer(inputs(node)[0])
    return False


def _neighbours_say_channels_last(start: ir.Value) -> bool | None:
    pending, seen = deque([start]), set()
    while pending:
        node = producer(pending.popleft())
        if spec_of(node).is_as_it_lay:
            return False
        if node.op_type in _TELL_A_LAYOUT:
            return _says_channels_last(node)
        if (_keeps_the_axes(node) or node.op_type == "StridedSlice") and node not in seen:
            seen.add(node)
            pending += inputs(node)
    following = first_layer(start)
    return None if following is None else following.channels_last


def _keeps_the_axes(node: ir.Node) -> bool:
    return node.op_type in _KEEP_THE_AXES or (spec_of(node).plugin and node.op_type not in _RETURN_BOXES)


def _says_channels_last(node: ir.Node) -> bool:
    return bool(attr(node, "data_format", "NHWC") == "NHWC")
