"""One short handler for each TensorFlow op, in files by family. Importing this package registers the common ones."""

from uffmig.lowering.ops import (
    blocks,
    convolution,
    elementwise,
    lists,
    normalization,
    plugins,
    products,
    reductions,
    resize,
    shapes,
    slicing,
)

__all__ = [
    "blocks",
    "convolution",
    "elementwise",
    "lists",
    "normalization",
    "plugins",
    "products",
    "reductions",
    "resize",
    "shapes",
    "slicing",
]
