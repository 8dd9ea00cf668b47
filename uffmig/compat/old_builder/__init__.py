"""A stand-in for the builder and UFF parser of TensorRT 4 to 8, which takes down what a script asks for."""
