"""The plugins that shipped with TensorRT. Their definitions fix their outputs, whatever subgraph they replaced."""

import math
from collections.abc import Mapping
from typing import Any

GRID_ANCHORS = ("GridAnchor_TRT", "GridAnchorRect_TRT")
NMS = ("NMS_TRT", "NMSDynamic_TRT")
BATCHED_NMS = ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
PROPOSALS = ("Proposal", "ProposalDynamic")
# The forms that take a free batch, which an ONNX model needs.
DYNAMIC_TWINS = {op: pair[1] for pair in (NMS, BATCHED_NMS, PROPOSALS) for op in pair}
# Mask R-CNN's plugins that suppress, with the fields that they take since TensorRT 8.0.
_KEPT = {"keep_topk": int, "iou_threshold": float}
MASK_RCNN_FIELDS = {
    "ProposalLayer_TRT": _KEPT | {"prenms_topk": int, "image_size": int},
    "DetectionLayer_TRT": _KEPT | {"num_classes": int, "score_threshold": float},
    "MultilevelProposeROI_TRT": _KEPT | {"prenms_topk": int, "fg_threshold": float, "image_size": int},
    "GenerateDetection_TRT": _KEPT | {"num_classes": int, "score_threshold": float, "image_size": int},
}
FLATTEN_CONCATS = ("FlattenConcat_TRT", "FlattenConcat_TRT_jetbot")
# From samples and public projects. They convert like the others, but no TensorRT has them.
UNSHIPPED = frozenset({"CustomClipPlugin", "FlattenConcat_TRT_jetbot", "L2Norm_Helper_TRT"})
# Public plugins whose names anyone may have chosen, with the values that were compiled in. See `Spec.is_stock`.
NAMESAKES: dict[str, dict[str, float]] = {"Softargmax": {"beta": 0.1, "epsilon": 1e-6}, "UpsamplingNearest": {}}
UPSAMPLING_FACTOR = 2
# These stand for one ordinary layer, and keep its axes. The others belong to detectors.
LAYER_PLUGINS = frozenset(
    {
        *("Clip_TRT", "CustomClipPlugin", "L2Norm_Helper_TRT", "LReLU_TRT", "Normalize_TRT", "Region_TRT"),
        *("Reorg_TRT", "ResizeNearest_TRT"),
    }
)
# TensorFlow's own ops that suppress boxes, with their numbers of outputs.
TF_SUPPRESSIONS = {
    "CombinedNonMaxSuppression": 4,
    "NonMaxSuppressionV2": 1,
    "NonMaxSuppressionV3": 1,
    "NonMaxSuppressionV4": 2,
    "NonMaxSuppressionV5": 3,
}
# The outputs of an export of the Object Detection API.
DETECTIONS = ("detection_boxes", "detection_scores", "detection_classes", "num_detections")
_PORT_COUNTS = dict.fromkeys(GRID_ANCHORS, 6) | dict.fromkeys(NMS, 2) | dict.fromkeys(BATCHED_NMS, 4) | TF_SUPPRESSIONS
_ALIGN_SINCE_8_4 = (
    *("image_size", "fpn_scale", "sampling_ratio"),
    *("roi_coords_absolute", "roi_coords_swap", "roi_coords_plusone", "roi_coords_transform"),
)
_PAIRS_AFFORDED = 2**22  # of boxes to compare for one image

STOCK_PLUGINS = frozenset(
    {
        *("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "BatchTilePlugin_TRT", "Clip_TRT", "CropAndResize"),
        *("CropAndResizeDynamic", "CustomClipPlugin", "DetectionLayer_TRT", "FlattenConcat_TRT", "GridAnchor_TRT"),
        *("GridAnchorRect_TRT", "InstanceNormalization_TRT", "LReLU_TRT", "NMS_TRT", "NMSDynamic_TRT"),
        *("Normalize_TRT", "PriorBox_TRT", "Proposal", "ProposalDynamic", "ProposalLayer_TRT", "PyramidROIAlign_TRT"),
        *("Region_TRT", "Reorg_TRT", "ResizeNearest_TRT", "SpecialSlice_TRT"),
        *("GenerateDetection_TRT", "MultilevelCropAndResize_TRT", "MultilevelProposeROI_TRT"),
        *UNSHIPPED,
    }
)


def stock_port_count(op: str, attrs: Mapping[str, Any]) -> int | None:
    """The number of outputs, for the stock plugins that have several."""
    layers = attrs.get("numLayers") if op in GRID_ANCHORS else None
    return layers if isinstance(layers, int) and layers > 0 else _PORT_COUNTS.get(op)


def is_legacy_align(attrs: Mapping[str, Any]) -> bool:
    """Whether a PyramidROIAlign_TRT is meant as it was before TensorRT 8.4."""
    return bool(attrs.get("legacy", attrs.keys().isdisjoint(_ALIGN_SINCE_8_4)))


def affordable_candidates(classes: int, kept: int) -> int:
    """How many boxes of each class enter suppression, where TensorFlow takes all."""
    return max(kept, math.isqrt(_PAIRS_AFFORDED // classes))
