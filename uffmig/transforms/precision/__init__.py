"""Write FP16 and INT8 into an ONNX model, which is where strongly typed TensorRT reads precision."""
