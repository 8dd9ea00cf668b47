"""From the source graph to ONNX."""
