"""Bytes to data and back. Nothing here knows what a graph computes."""
