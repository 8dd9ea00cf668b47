"""The R-CNN plugins that suppress, left as nodes of TensorRT's own plugins."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.core.stock import DYNAMIC_TWINS, MASK_RCNN_FIELDS
from uffmig.frontend.graph import attr
from uffmig.lowering.builder import Builder
from uffmig.lowering.rcnn.operands import positive_int, positives, setting
from uffmig.lowering.ssd.plugin_nodes import add_plugin
from uffmig.lowering.tensor import Tensor


def kept_proposal(b: Builder, node: ir.Node, scores: Tensor, offsets: Tensor, candidates: int) -> Tensor:
    fields = {
        **{name: positive_int(node, name) for name in ("input_height", "input_width", "rpn_stride", "post_nms_top_n")},
        **{name: list(map(float, positives(node, name))) for name in ("anchor_sizes", "anchor_ratios")},
        "pre_nms_top_n": candidates,
        "roi_min_size": float(attr(node, "roi_min_size", 0)),
        "nms_iou_threshold": float(setting(node, "nms_iou_threshold")),
    }
    kinds = [(np.float32, [positive_int(node, "post_nms_top_n"), 4, 1])]
    return add_plugin(b, DYNAMIC_TWINS[node.op_type], [scores, offsets], fields, kinds)[0]


def is_kept(b: Builder, node: ir.Node, first_input: Tensor) -> bool:
    """For Mask R-CNN's plugins, which size their buffers for one item in an ONNX model. A note says what was chosen."""
    if attr(node, "nms", None) != "plugin":
        return False
    if first_input.shape[0] != 1:
        b.note(
            f"{node.op_type} takes a batch of 1 only, so this is in standard ops. To keep it, fix that with --shape."
        )
        return False
    b.note(f"This stays a node of {node.op_type}, which TensorRT has and TensorRT-RTX does not.")
    return True


def kept_plugin(b: Builder, node: ir.Node, given: Sequence[Tensor], width: int) -> Tensor:
    fields = {
        name: np.array(setting(node, name), kind).tolist() for name, kind in MASK_RCNN_FIELDS[node.op_type].items()
    }
    return add_plugin(b, node.op_type, given, fields, [(np.float32, [positive_int(node, "keep_topk"), width])])[0]
