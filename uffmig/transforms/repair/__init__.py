"""Find what a TensorRT release refuses in an ONNX model, and rewrite it. `check` and `fix` run the same rules."""
