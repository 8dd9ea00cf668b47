"""TensorRT's plugins for single-shot detectors. Importing this package registers them."""

from uffmig.lowering.ssd import anchors, layers, nms

__all__ = ["anchors", "layers", "nms"]
