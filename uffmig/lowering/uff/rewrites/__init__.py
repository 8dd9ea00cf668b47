"""Forms that the old parser reads right, for where the plain node will not do. Importing this registers them."""

from uffmig.lowering.uff.rewrites import built_in, custom

__all__ = ["built_in", "custom"]
