"""From the source graph to a UFF file that the legacy parser reads as TensorFlow meant it."""
