"""What TensorRT's own plugins demand of a node, and the shapes that they give. From their source, as of 8.5.3."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from uffmig.core.registry import Registry
from uffmig.core.stock import STOCK_PLUGINS, UNSHIPPED, UPSAMPLING_FACTOR
from uffmig.frontend.old_parser.network import Dims, require

Fields = Mapping[str, Any]
Shapes = Callable[[Fields, Sequence[Dims]], list[Dims]]

# Creators check for these since 8.5. Before, a missing one kept its default.
CHECKS_FIELDS_FROM = (8, 5)
REQUIRED_FIELDS = {
    "BatchedNMS_TRT": "shareLocation backgroundLabelId numClasses topK keepTopK scoreThreshold iouThreshold",
    "Clip_TRT": "clipMin clipMax",
    "DetectionLayer_TRT": "num_classes keep_topk score_threshold iou_threshold",
    "FlattenConcat_TRT": "axis ignoreBatch",
    "GenerateDetection_TRT": "num_classes keep_topk score_threshold iou_threshold",
    "MultilevelCropAndResize_TRT": "pooled_size",
    "MultilevelProposeROI_TRT": "prenms_topk keep_topk fg_threshold iou_threshold",
    "ProposalLayer_TRT": "prenms_topk keep_topk iou_threshold",
    "ResizeNearest_TRT": "scale",
}
# The parser aborts on these: they need an explicit batch, or are placeholders under a TensorFlow op's name.
UNUSABLE = (
    *("BatchedNMSDynamic_TRT", "CropAndResizeDynamic", "InstanceNormalization_TRT", "NMSDynamic_TRT"),
    *("ProposalDynamic", "Split"),
)
REGISTERED = (STOCK_PLUGINS | set(UNUSABLE)) - UNSHIPPED
OUTPUT_SHAPES: Registry[Shapes] = Registry()
_shapes = OUTPUT_SHAPES.register


def _expect(given: Sequence[Dims], *patterns: Sequence[int | None]) -> None:
    """None stands for any size."""
    require(len(given) == len(patterns), f"aborts unless this plugin has {len(patterns)} inputs, not {len(given)}")
    for dims, pattern in zip(given, patterns, strict=True):
        fits = len(dims) == len(pattern) and all(want in (None, size) for want, size in zip(pattern, dims, strict=True))
        wanted = ", ".join("any" if size is None else str(size) for size in pattern)
        require(fits, f"gives the plugin an input as {list(dims)}, and it aborts unless that is [{wanted}]")


_MAP = (None, None, None)


@_shapes("LReLU_TRT")
def _leaky_relu(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    is_plain = list(fields) == ["negSlope"] and isinstance(fields["negSlope"], float)
    require(is_plain, "aborts unless this plugin has the float negSlope as its only field")
    return [given[0]]


@_shapes("Clip_TRT", "Normalize_TRT", "Region_TRT")
def _same_shape(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    return [given[0]]


@_shapes("ResizeNearest_TRT")
def _resize_nearest(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP)
    require(isinstance(fields["scale"], float), "aborts unless this plugin's scale is a float, such as 2.0")
    channels, *sizes = given[0]
    return [(channels, *(int(size * fields["scale"]) for size in sizes))]


@_shapes("Reorg_TRT")
def _reorg(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP)
    (channels, height, width), stride = given[0], fields["stride"]
    return [(channels * stride**2, height // stride, width // stride)]


@_shapes("FlattenConcat_TRT")
def _flatten_concat(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    axis = fields.get("axis", 1) - 1
    _expect(given, *[_MAP] * len(given))
    _expect(given, *[[None if at == axis else size for at, size in enumerate(given[0])]] * len(given))
    return [tuple(sum(map(math.prod, given)) if at == axis else 1 for at in range(3))]


@_shapes("FlattenConcat_TRT_jetbot")
def _jetbot_flatten_concat(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    return _flatten_concat({}, given)


@_shapes("L2Norm_Helper_TRT")
def _l2_norm_step(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP)
    return [given[0]]


@_shapes("UpsamplingNearest")
def _upsampling(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    return _resize_nearest({"scale": float(UPSAMPLING_FACTOR)}, given)


@_shapes("Softargmax")
def _soft_argmax(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP)
    channels = given[0][0]
    return [(2 * channels, 1, 1), (channels, 1, 1)]


@_shapes("GridAnchor_TRT", "GridAnchorRect_TRT")
def _grid_anchors(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    sizes, ratios, layers = fields["featureMapShapes"], len(fields["aspectRatios"]), fields.get("numLayers", 6)
    if len(sizes) == 2 * layers:
        cells = [height * width for height, width in zip(sizes[::2], sizes[1::2], strict=True)]
    else:
        cells = [size * size for size in sizes]
    return [(2, 4 * cells[at] * (ratios + 1 if at else min(ratios, 3)), 1) for at in range(layers)]


@_shapes("BatchTilePlugin_TRT")
def _batch_tile(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given[1:], (None, *_MAP))
    return [given[1][1:]]


@_shapes("NMS_TRT")
def _nms(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP, _MAP, _MAP)
    offsets, scores, priors = (given[at] for at in fields.get("inputOrder", [0, 2, 1]))
    count, classes = priors[1] // 4, fields["numClasses"]
    boxes = count if fields.get("shareLocation") else count * classes
    _expect([offsets, scores], (4 * boxes, None, None), (count * classes, None, None))
    return [(1, fields["keepTopK"], 7), (1, 1, 1)]


@_shapes("BatchedNMS_TRT")
def _batched_nms(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    scores = (None, None, 1) if len(given[-1]) > 2 else (None, None)
    _expect(given, _MAP, scores)
    kept = fields["keepTopK"]
    return [(), (kept, 4), (kept,), (kept,)]


@_shapes("Proposal")
def _proposal(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, _MAP, _MAP)
    return [(fields["post_nms_top_n"], 4, 1)]


@_shapes("CropAndResize")
def _crop_and_resize(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given[:-1], _MAP)
    return [(given[1][0], given[0][0], fields["crop_height"], fields["crop_width"])]


@_shapes("ProposalLayer_TRT")
def _proposal_layer(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, (None, 2, None), (None, 4, None))
    return [(fields["keep_topk"], 4)]


@_shapes("MultilevelProposeROI_TRT")
def _multilevel_proposals(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, *[(None, 4, None), (None, 1, None)] * 5)
    return [(fields["keep_topk"], 4)]


@_shapes("PyramidROIAlign_TRT", "MultilevelCropAndResize_TRT")
def _roi_align(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, (None, 4), *[_MAP] * (len(given) - 1))
    return [(given[0][0], given[1][0], fields["pooled_size"], fields["pooled_size"])]


@_shapes("DetectionLayer_TRT", "GenerateDetection_TRT")
def _detection_layer(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    classes = fields["num_classes"]
    _expect(given, (None, 4 * classes, None, None), (None, classes, None, None), (None, 4))
    return [(fields["keep_topk"], 6)]


@_shapes("SpecialSlice_TRT")
def _special_slice(fields: Fields, given: Sequence[Dims]) -> list[Dims]:
    _expect(given, (None, 6))
    return [(given[0][0], 4)]
