"""TensorRT: finding it, building engines, and device memory."""
