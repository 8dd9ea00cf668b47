"""Find the first layer at which two models part.

Marking every tensor as an output would undo an engine's fusions, and perhaps the fault with them. So each round
reads a few tensors. One that differs narrows the search to what it depends on, and one that agrees clears that.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from uffmig.comparison.differences import Difference, difference
from uffmig.comparison.layers import Layer, Layers
from uffmig.comparison.pairing import common_name, orders
from uffmig.core.measurements import LayerError, Trace
from uffmig.core.progress import Progress
from uffmig.core.tensors import Array, Feed, without_ones

_PROBES = 12  # in one round, at most
_MOST_ROUNDS = 30
_SURVEYED = 48
_LACKING_NAMED = 3


@dataclass(frozen=True)
class Probed:
    label: str
    layers: Layers
    feed: Feed


@dataclass
class Bisection:
    """A place is an index into the subject's layers."""

    reference: Probed
    subject: Probed
    tolerance: float
    progress: Progress
    _found: dict[int, Difference | None] = field(default_factory=dict)  # None where the shapes do not correspond

    def __post_init__(self) -> None:
        self._layers = self.subject.layers.all
        self._theirs = {layer.name: layer for layer in self.reference.layers.all if layer.name}
        self._shared = {
            place: layer.name
            for place, layer in enumerate(self._layers)
            if layer.name and layer.name in self._theirs and not (layer.is_input or self._theirs[layer.name].is_input)
        }

    def trace(self, failing: Sequence[str], survey: bool) -> Trace:
        """`failing` names the subject's outputs that differ. A survey adds layers from all over, for a plot."""
        names = set(map(common_name, failing))
        ends = [place for place, layer in enumerate(self._layers) if layer.name in names]
        is_settled = True
        for _ in range(_MOST_ROUNDS):
            suspects = self._suspects(ends)
            if not suspects:
                break
            self._measure(_spread(suspects, min(_PROBES, math.ceil(len(self._shared) / 4))))
        else:
            is_settled = False
        first = self._earliest_fault()
        clues = self._clues(first, is_settled) if failing else []
        if survey:
            self._measure([place for place in _spread(list(self._shared), _SURVEYED) if place not in self._found])
        errors = {}
        for at, (place, name) in enumerate(self._shared.items()):
            found = self._found.get(place)
            if found:
                errors[place] = LayerError(name=name, op=self._layers[place].op, position=at, error=_size(found))
        return Trace(
            reference=self.reference.label,
            subject=self.subject.label,
            tolerance=self.tolerance,
            shared=len(self._shared),
            layers=tuple(errors.values()),
            first=None if first is None else errors[first],
            clues=tuple(clues),
        )

    def _earliest_fault(self) -> int | None:
        return min((place for place, found in self._found.items() if found and not found.passes), default=None)

    def _suspects(self, ends: Sequence[int]) -> list[int]:
        fault = self._earliest_fault()
        cone = _ancestry(self._layers, ends if fault is None else [fault])
        agreeing = [place for place, found in self._found.items() if found and found.passes and place in cone]
        suspects = sorted((cone & self._shared.keys()) - _ancestry(self._layers, agreeing) - self._found.keys())
        if suspects:
            return suspects
        # A fault can vanish on one path, as under a ReLU, and live on in another. So nothing is left to inference.
        nearest = [] if fault is None else self._sources(self._layers, self._layers[fault])
        return [place for place in nearest if place in self._shared and place not in self._found]

    def _sources(self, layers: Sequence[Layer], layer: Layer) -> list[int]:
        """The nearest tensors before a layer that can be compared, or are inputs."""
        comparable = {name for place, name in self._shared.items() if self._found.get(place, True)}
        sources, seen, pending = [], set(), list(reversed(layer.reads))
        while pending:
            place = pending.pop()
            if layers[place].is_input or layers[place].name in comparable:
                sources.append(place)
            elif place not in seen:
                seen.add(place)
                pending += reversed(layers[place].reads)
        return list(dict.fromkeys(sources))

    def _lacking_before(self, layer: Layer) -> list[str]:
        """The reference's last few tensors before this one that the subject lacks, as where a batch norm is folded."""
        own, names = {each.name for each in self._layers}, list[str]()
        while len(layer.reads) == 1 and len(names) < _LACKING_NAMED:
            layer = self.reference.layers.all[layer.reads[0]]
            if layer.is_input or not layer.name or layer.name in own:
                break
            names.insert(0, layer.name)
        return names

    def _measure(self, places: Sequence[int]) -> None:
        names = [self._shared[place] for place in places]
        if names:
            self.progress(f"Reading {len(names)} inner tensors of {self.subject.label}")
            got, expected = (side.layers.read(names, side.feed) for side in (self.subject, self.reference))
            for place, name, mine, theirs in zip(places, names, got, expected, strict=True):
                self._found[place] = _in_any_layout(name, mine, theirs, self.tolerance)

    def _clues(self, first: int | None, is_settled: bool) -> list[str]:
        if not is_settled:
            return [f"The search gave up after {_MOST_ROUNDS} rounds, so the fault may lie earlier."]
        if first is None:
            return ["No shared tensor differs: the fault lies after the last of them, or in how layers are fused."]
        mine, theirs = self._layers[first], self._theirs[self._shared[first]]
        own, other = (
            [str(layers[place].name) for place in self._sources(layers, layer) if not layers[place].is_input]
            for layers, layer in ((self._layers, mine), (self.reference.layers.all, theirs))
        )
        where = f"in {self.reference.label}"
        if not own:
            clues = ["No shared tensor lies before it."]
        elif not other or own == other:
            clues = [f"What it reads agrees: {', '.join(own)}."]
        elif len(own) == len(other):
            clues = [f"It reads {', '.join(own)}, but {', '.join(other)} {where}."]
        else:
            clues = [f"Its nearest shared sources are {', '.join(own)}, but {', '.join(other)} {where}."]
        lacking = self._lacking_before(theirs)
        if lacking:
            clues.append(f"This model lacks or folds in what comes just before it {where}: {', '.join(lacking)}.")
        if type(self.subject.layers) is not type(self.reference.layers):  # TensorFlow's ops are not ONNX's
            return clues
        if mine.op != theirs.op:
            return [*clues, f"It is {theirs.op} {where}."]
        for key in sorted(mine.attributes.keys() | theirs.attributes.keys()):
            here, there = mine.attributes.get(key, "unset"), theirs.attributes.get(key, "unset")
            if here != there:
                clues.append(f"Its {key} is {here}, but {there} {where}.")
        return clues


def _ancestry(layers: Sequence[Layer], ends: Iterable[int]) -> set[int]:
    found = set(ends)
    for place in range(max(found, default=-1), -1, -1):
        if place in found:
            found.update(layers[place].reads)
    return found


def _spread(places: Sequence[int], count: int) -> list[int]:
    """The middles of `count` equal stretches."""
    count = min(count, len(places))
    return [places[(2 * at + 1) * len(places) // (2 * count)] for at in range(count)]


def _in_any_layout(name: str, got: Array, expected: Array, tolerance: float) -> Difference | None:
    """Converters order an inner tensor's axes as they please."""
    views = (np.squeeze(got).transpose(order) for order in orders(got))
    found = [
        difference(name, view, expected, tolerance)
        for view in views
        if list(view.shape) == without_ones(expected.shape)
    ]
    return min(found, key=lambda each: each.error, default=None)


def _size(found: Difference) -> float | None:
    if found.fault is None:
        return found.error
    return None if "NaN" in found.fault else 1.0  # where the reference is all zeros
