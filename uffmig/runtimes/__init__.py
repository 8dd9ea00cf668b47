"""One interface over TensorFlow, ONNX Runtime and TensorRT, so that any two can be compared."""
