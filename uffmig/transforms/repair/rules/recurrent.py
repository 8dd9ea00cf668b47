"""LSTM, GRU and RNN: what the parser refuses, and the attributes that it reads otherwise than ONNX means them."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import Fault, Site, rule

_OPS = ("LSTM", "GRU", "RNN")
# For each activation that takes the parameter, its default.
_DEFAULTS = {
    "activation_alpha": {"HardSigmoid": 0.2, "LeakyRelu": 0.01, "Elu": 1.0, "ThresholdedRelu": 1.0, "ScaledTanh": 1.0},
    "activation_beta": {"HardSigmoid": 0.5, "ScaledTanh": 1.0},
}
_STATES = (5, 6)  # the inputs initial_h and initial_c


@rule(facts.FORM, *_OPS)
def _form(site: Site) -> Fault | None:
    if site.attr("input_forget"):
        return Fault(facts.FORM, "export it with a forget gate of its own", detail="with input_forget")
    if "Affine" in site.attr("activations", ()):
        return Fault(facts.FORM, "export it with another activation", detail="with Affine")
    return None


@rule(facts.RNN_LAYOUT, *_OPS)
def _layout(site: Site) -> Fault | None:
    def mend() -> None:
        inputs = list(site.node.inputs)
        for at in (0, *_STATES):
            if site.optional(at) is not None:
                inputs[at] = site.op("Transpose", inputs[at], perm=[1, 0, 2])
        steps, *states = site.again(*inputs, layout=0)
        swapped = [site.op("Transpose", state, perm=[1, 0, 2]) for state in states]
        site.replace(site.op("Transpose", steps, perm=[2, 0, 1, 3]), *swapped)

    return Fault(facts.RNN_LAYOUT, "transposes around it", mend) if site.attr("layout") else None


@rule(None, *_OPS)
def _activations(site: Site) -> Fault | None:
    names, is_both_ways = list(site.attr("activations", ())), site.attr("direction") == "bidirectional"
    by_position = site.node.op_type != "LSTM" or site.scene.target.is_before((8, 0))
    meant = {key: _in_turn(names, site.attr(key, ()), defaults) for key, defaults in _DEFAULTS.items()}
    read = {key: _by_position(names, site.attr(key, ()), defaults) for key, defaults in _DEFAULTS.items()}
    lists, half = [names, *(read if by_position else meant).values()], len(names) // 2
    if is_both_ways and any(each[:half] != each[half:] for each in lists):
        fact = facts.RNN_DIRECTIONS
    elif by_position and any(_is_misread(names, meant[key], read[key], key) for key in _DEFAULTS):
        fact = facts.RNN_PARAMETERS
    else:
        return None
    stated = [key for key in _DEFAULTS if key in site.node.attributes]
    if stated and all(meant[key] == _in_turn(names, [], defaults) for key, defaults in _DEFAULTS.items()):
        return Fault(fact, "leaves out the values, which are the defaults", lambda: site.forget(*stated))
    if is_both_ways:
        return Fault(fact, "runs each direction as a node of its own", lambda: _split(site, names, meant))
    return Fault(fact, "export it with the default parameters for its activations")


def _in_turn(names: list[str], values: list[float], defaults: dict[str, float]) -> list[float]:
    """ONNX hands the values to the activations that take one."""
    left = iter(values)
    return [float(np.float32(next(left, defaults[name]))) if name in defaults else 0.0 for name in names]


def _by_position(names: list[str], values: list[float], defaults: dict[str, float]) -> list[float]:
    return [*values, *_in_turn(names[len(values) :], [], defaults)][: len(names)]


def _is_misread(names: list[str], meant: list[float], read: list[float], key: str) -> bool:
    return any(name in _DEFAULTS[key] and one != other for name, one, other in zip(names, meant, read, strict=True))


def _split(site: Site, names: list[str], meant: dict[str, list[float]]) -> None:
    halves, count = [], len(names) // 2
    for side, direction in enumerate(("forward", "reverse")):
        own = slice(side * count, (side + 1) * count)
        settings: dict[str, Any] = {k: attr for k, attr in site.node.attributes.items() if k not in _DEFAULTS}
        settings |= {"direction": direction, "activations": names[own]}
        for key, defaults in _DEFAULTS.items():
            values = [value for name, value in zip(names[own], meant[key][own], strict=True) if name in defaults]
            if values:
                settings[key] = values
        inputs = [_side_of(site, at, side) for at in range(len(site.node.inputs))]
        halves.append(site.add(ir.node(site.node.op_type, inputs, settings, num_outputs=len(site.node.outputs))))
    steps, *states = zip(*halves, strict=True)
    site.replace(site.op("Concat", *steps, axis=1), *(site.op("Concat", *pair, axis=0) for pair in states))


def _side_of(site: Site, at: int, side: int) -> ir.Value | None:
    value = site.optional(at)
    if value is None or at in (0, 4):  # the data and their lengths
        return value
    array = site.folded(value)
    if array is not None:
        return site.const(array[side : side + 1], None)
    return site.op("Slice", value, *(site.const([number]) for number in (side, side + 1, 0)))
