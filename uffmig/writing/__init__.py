"""ONNX models and UFF messages as files."""
