"""Evidence that a converted model computes what the original did."""
