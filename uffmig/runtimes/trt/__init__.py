"""Every TensorRT, from uffmig's side: choosing one, and having its worker build engines."""
