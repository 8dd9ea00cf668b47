"""The stock plugins of Faster R-CNN, Mask R-CNN and YOLOv2. Importing this package registers them."""

from uffmig.lowering.rcnn import crops, maps, selection

__all__ = ["crops", "maps", "selection"]
