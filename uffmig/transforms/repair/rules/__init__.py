"""The rules, by family. Importing a module registers them, and for one node the first registered goes first."""

from uffmig.transforms.repair.rules import (  # noqa: F401
    booleans,
    control_flow,
    forms,
    integers,
    miscomputed,
    nms,
    operands,
    operators,
    parameters,
    pooling,
    quantization,
    ranks,
    recurrent,
    resize,
    schema,
    types,
)
