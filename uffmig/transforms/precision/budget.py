"""Spare the first layers of a network that amplifies rounding past the tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array, Results
from uffmig.core.tolerances import TOLERANCES
from uffmig.formats.onnx_graphs import FLOAT, is_plugin, live_values, op_of, operands
from uffmig.transforms.precision.regions import READ_ONLY_SIZES

Simulation = Callable[[Sequence[ir.Node]], list[Results]]  # the results with these nodes rounded

_BUDGET = 0.7  # of the tolerance: other inputs and other kernels round differently
_SHARES = (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 7 / 8)  # of the layers, from the first on: their errors grow the most
_JUMPING = ("Ceil", "Floor", "Hardmax", "If", "Loop", "Round", "Scan", "Sign", "TopK")


@dataclass(frozen=True)
class Choice:
    """Errors are fractions of a result's peak."""

    precision: str
    spared: list[ir.Node]
    error: float
    unspared_error: float

    def effect(self, samples: str) -> str:
        advice = " That is past the tolerance." if self.error > TOLERANCES[self.precision] else ""
        return f" On {samples}, its rounding moves the results by {self.error:.1e} of their peak.{advice}"

    @property
    def reason(self) -> str:
        return (
            f"Kept in FP32: the network amplifies rounding. With these in {self.precision.upper()} too, which "
            f"--all-layers gives, the results move by {self.unspared_error:.1e}."
        )


def choose(
    simulate: Simulation, nodes: Sequence[ir.Node], layers: Sequence[ir.Node], precision: str, may_spare: bool
) -> Choice:
    """`nodes` are those to be rounded, and `layers` those with weights. Both are in the graph's order."""
    expected, errors = simulate([]), []
    places = {node: place for place, node in enumerate(nodes)}
    starts = [0, *[places[layer] for layer in layers if layer in places][1:]]
    shares = _SHARES if may_spare else [0]
    for start in dict.fromkeys(starts[int(share * len(starts))] for share in shares):
        runs = zip(simulate(nodes[start:]), expected, strict=True)
        errors.append(max((_error(*pair) for run in runs for pair in zip(*run, strict=True)), default=0))
        if errors[-1] <= _BUDGET * TOLERANCES[precision]:
            return Choice(precision, list(nodes[:start]), errors[-1], errors[0])
    return Choice(precision, [], errors[0], errors[0])  # the cause lies elsewhere, so sparing would only cost speed


def _error(got: Array, expected: Array) -> float:
    known = np.isfinite(expected)
    if not np.isfinite(got[known]).all():
        return math.inf
    peak = np.abs(expected[known]).max(initial=0)
    return float(np.abs(got[known] - expected[known]).max() / peak) if peak else 0.0


def end_before_jumps(model: ir.Model) -> None:
    """Past a ranking or a threshold the least rounding can change everything, so what goes into them is judged."""
    graph, live = model.graph, live_values(model.graph)
    jumps, ends, dropped = set[ir.Value](), list(graph.outputs), []
    for node in graph:
        given = operands(node)
        reads_floats = any(value in live and value.dtype == FLOAT for value in given)
        decides = op_of(node) in _JUMPING or any(v.dtype and not v.dtype.is_floating_point() for v in node.outputs)
        if (
            is_plugin(model, node)
            or not jumps.isdisjoint(given)
            or (reads_floats and decides and op_of(node) not in READ_ONLY_SIZES)
        ):
            jumps.update(node.outputs)
            ends += given
            dropped.append(node)
    computed = {value for node in graph for value in node.outputs if value in live and value.dtype == FLOAT}
    graph.outputs[:] = [value for value in dict.fromkeys(ends) if value in computed and value not in jumps]
    graph.remove(dropped)
