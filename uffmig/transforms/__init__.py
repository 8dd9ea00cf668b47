"""ONNX to ONNX: repair and precision."""
