"""One short handler for each TensorFlow op, in files by family. Importing this package registers them."""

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
    suppression,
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
    "suppression",
]
