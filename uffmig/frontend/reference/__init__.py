"""A source model as TensorFlow runs it, to compare with."""
