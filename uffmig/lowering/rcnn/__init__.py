"""The stock plugins of Faster R-CNN, Mask R-CNN and YOLOv2. Importing this package registers them."""

from uffmig.lowering.rcnn import crops, detections, heads, maps, proposals

__all__ = ["crops", "detections", "heads", "maps", "proposals"]
