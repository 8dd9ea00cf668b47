"""Read a bias that a UFF file stores as [C, 1, 1, 1].

The parser spreads a constant by the number of its values, whatever its shape.
By TensorFlow's rules, C would meet the batch of a channels-first map, or its regions.
"""

from __future__ import annotations

import math
from collections import defaultdict

from uffmig.frontend.graph import Spec

# The axes of the kernel that multiply to the number of filters.
_FILTER_AXES = {"Conv2D": slice(3, 4), "DepthwiseConv2dNative": slice(2, 4), "Conv2DBackpropInput": slice(2, 3)}


def reshape_biases(specs: dict[str, Spec]) -> None:
    """Only a constant that has one value for each filter of a convolution, and is nowhere used otherwise."""
    readers = defaultdict(list)
    for spec in specs.values():
        for port in spec.inputs:
            readers[port.node].append(spec)
    for name, found in readers.items():
        shape = _shape_of(specs.get(name))
        if shape[1:] == (1, 1, 1) and all(_filters_before(reader, specs) == shape[0] for reader in found):
            specs[name].attrs["value"] = specs[name].attrs["value"].reshape(shape[:3])


def _shape_of(spec: Spec | None) -> tuple[int, ...]:
    if spec is None or spec.op != "Const" or spec.refusal or "value" not in spec.attrs:
        return ()
    return tuple(spec.attrs["value"].shape)


def _filters_before(addition: Spec, specs: dict[str, Spec]) -> int | None:
    """Of the channels-first convolution whose result it takes first."""
    layer = specs.get(addition.inputs[0].node)
    if addition.op != "AddV2" or layer is None or layer.op not in _FILTER_AXES or len(layer.inputs) < 2:
        return None
    if layer.attrs.get("data_format") != "NCHW":
        return None
    return math.prod(_shape_of(specs.get(layer.inputs[1].node))[_FILTER_AXES[layer.op]])
