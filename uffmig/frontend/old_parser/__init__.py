"""One model of TensorRT 8.5's UFF parser. docs/guides/tensorrt-8.md states its rules."""
