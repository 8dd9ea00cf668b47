"""The way through tf2onnx, for SavedModels and for what our own table lacks."""
