"""The interfaces of older software."""
