"""The stages of the public functions."""
