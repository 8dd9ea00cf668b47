"""The plugins that shipped with TensorRT. Their definitions fix their outputs, whatever subgraph they replaced."""

import math
from collections.abc import Mapping
from typing import Any

GRID_ANCHORS = ("GridAnchor_TRT", "GridAnchorRect_TRT")
NMS = ("NMS_TRT", "NMSDynamic_TRT")
BATCHED_NMS = ("BatchedNMS_TRT", "BatchedNMSDynamic_TRT")
# These stand for one ordinary layer, and keep its axes. The others belong to detectors.
LAYER_PLUGINS = frozenset(
    {"Clip_TRT", "CustomClipPlugin", "LReLU_TRT", "Normalize_TRT", "Region_TRT", "Reorg_TRT", "ResizeNearest_TRT"}
)
# TensorFlow's own ops that suppress boxes, with their numbers of outputs.
TF_SUPPRESSIONS = {
    "CombinedNonMaxSuppression": 4,
    "NonMaxSuppressionV2": 1,
    "NonMaxSuppressionV3": 1,
    "NonMaxSuppressionV4": 2,
    "NonMaxSuppressionV5": 3,
}
_PORT_COUNTS = dict.fromkeys(GRID_ANCHORS, 6) | dict.fromkeys(NMS, 2) | dict.fromkeys(BATCHED_NMS, 4) | TF_SUPPRESSIONS
_PAIRS_AFFORDED = 2**22  # of boxes to compare for one image

STOCK_PLUGINS = frozenset(
    {
        *("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "BatchTilePlugin_TRT", "Clip_TRT", "CropAndResize"),
        *("CropAndResizeDynamic", "CustomClipPlugin", "DetectionLayer_TRT", "FlattenConcat_TRT", "GridAnchor_TRT"),
        *("GridAnchorRect_TRT", "InstanceNormalization_TRT", "LReLU_TRT", "NMS_TRT", "NMSDynamic_TRT"),
        *("Normalize_TRT", "PriorBox_TRT", "Proposal", "ProposalDynamic", "ProposalLayer_TRT", "PyramidROIAlign_TRT"),
        *("Region_TRT", "Reorg_TRT", "ResizeNearest_TRT", "SpecialSlice_TRT"),
        *("GenerateDetection_TRT", "MultilevelCropAndResize_TRT", "MultilevelProposeROI_TRT"),
    }
)


def stock_port_count(op: str, attrs: Mapping[str, Any]) -> int | None:
    """The number of outputs, for the stock plugins that have several."""
    layers = attrs.get("numLayers") if op in GRID_ANCHORS else None
    return layers if isinstance(layers, int) and layers > 0 else _PORT_COUNTS.get(op)


def affordable_candidates(classes: int, kept: int) -> int:
    """How many boxes of each class enter suppression, where TensorFlow takes all."""
    return max(kept, math.isqrt(_PAIRS_AFFORDED // classes))
