"""Loops and branches as ONNX's Loop and If."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import UnsupportedError
from uffmig.frontend.surgery.control_flow import Region, regions_of
from uffmig.frontend.surgery.counters import Bound, States
from uffmig.lowering.bodies import Body, add_with_bodies
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.idioms import END, cast, reshape, sizes_of
from uffmig.lowering.ops.lists import EmptyList, filled, length_of, put
from uffmig.lowering.tensor import Dim, Tensor

Tensors = dict[ir.Value, Tensor]
# Lowers a region's nodes from the tensors that it is given, and returns those with all that it made.
Walk = Callable[[Region, Tensors], Tensors]
_Shapes = dict[int, tuple[Dim, ...]]  # of states

_MOST_TRIALS = 4
_END_EARLIER = "End the graph before it with -O."


def _named(node: ir.Node, given: Sequence[Tensor]) -> Tensors:
    return {value: x for names, x in zip(regions_of(node).aliases, given, strict=True) for value in names}


def _either_shape(b: Builder, one: Tensor, other: Tensor) -> tuple[Dim, ...]:
    if one.rank != other.rank or isinstance(one, EmptyList) or isinstance(other, EmptyList):
        raise UnsupportedError(f"the rank of a result depends on the way that is taken. {_END_EARLIER}")
    return tuple(size if size == same else b.free_size() for size, same in zip(one.shape, other.shape, strict=True))


def lower_branch(b: Builder, node: ir.Node, *given: Tensor, walk: Walk) -> list[Tensor]:
    if b.freed_batch:
        raise BatchIsFixedError
    sides, condition = (regions_of(node).first, regions_of(node).second), reshape(b, cast(b, given[0], bool), [])
    if condition.const is not None:
        taken = sides[int(condition.const)]
        made = walk(taken, _named(node, given))
        return [made[value] for value in taken.results]
    bodies, results = {"else_branch": Body(), "then_branch": Body()}, []
    for body, side in zip(bodies.values(), sides, strict=True):
        with b.writing_to(body.nodes):
            made = walk(side, _named(node, [body.capture(x) for x in given]))
        results.append([made[value] for value in side.results])
        body.outputs = [x.value for x in results[-1]]
    outputs = [b.tensor(x.dtype, _either_shape(b, x, y), f"{b.scope}/If") for x, y in zip(*results, strict=True)]
    add_with_bodies(b, "If", [condition], bodies, outputs)
    return outputs


def lower_loop(b: Builder, node: ir.Node, *given: Tensor, walk: Walk) -> list[Tensor]:
    if b.freed_batch:
        raise BatchIsFixedError
    return _Loop(walk, b, node, list(given), States(node)).lower()


@dataclass
class _Loop:
    """A state that stays is read from outside. A list that is only written becomes a scan output."""

    walk: Walk
    b: Builder
    node: ir.Node
    given: list[Tensor]
    states: States

    def lower(self) -> list[Tensor]:
        b, regions = self.b, regions_of(self.node)
        before = self.walk(regions.first, _named(self.node, self.given))
        bounds = self.states.bounds()
        trips = self._trips(bounds, before) if bounds else None
        writes, count = {}, None
        sizes = None if trips is None else trips.sizes()
        if sizes and sizes != [0]:  # TensorRT must size a scan output
            count = sizes[0]
            collected = {at: self.states.collected(at) for at in self.states.changing}
            writes = {at: found for at, found in collected.items() if found}
        carried = [at for at in self.states.changing if at not in writes]
        if not carried:
            raise UnsupportedError(f"no state of this loop changes, so it runs never or forever. {_END_EARLIER}")
        body, made, shapes = self._settled_body(carried, is_counted=trips is not None)

        scattered = {at: index for at, (index, _) in writes.items() if not self._is_in_order(at, index, count)}
        scanned = dict.fromkeys([*(item for _, item in writes.values()), *scattered.values()])
        body.outputs += [made[value].value for value in scanned]
        last = {at: b.tensor(self.given[at].dtype, shapes[at], f"{b.scope}/Loop") for at in carried}
        rows = {value: b.tensor(made[value].dtype, [count, *made[value].shape], f"{b.scope}/Loop") for value in scanned}
        inputs: list[Tensor | None] = [trips, None]
        if trips is None:
            inputs = [b.ints(END), reshape(b, before[regions.first.results[0]], [])]
        inputs += [self.given[at] for at in carried]
        add_with_bodies(b, "Loop", inputs, {"body": body}, [*last.values(), *rows.values()])
        for at, (index, item) in writes.items():
            last[at] = put(b, self.given[at], rows[index], rows[item]) if at in scattered else rows[item]
        return [last.get(at, self.given[at]) for at in range(len(self.node.outputs))]

    def _trips(self, bounds: Sequence[Bound], before: Tensors) -> Tensor:
        b, counts = self.b, []
        for bound in bounds:
            sides = [reshape(b, cast(b, before[value], np.int64), []) for value in (bound.limit, bound.counter)]
            gap = b.op("Sub", *sides[:: bound.step])
            counts.append(b.op("Add", gap, b.ints(1)) if bound.is_inclusive else gap)
        return b.op("Max", functools.reduce(functools.partial(b.op, "Min"), counts), b.ints(0))

    def _is_in_order(self, state: int, index: ir.Value, count: Dim) -> bool:
        """Whether trip n writes item n, for all items."""
        counter = self.states.state_of(index)
        starts_at_zero = counter is not None and self.given[counter].sizes() == [0]
        is_whole = length_of(self.b, self.given[state]).sizes() == [count]
        return starts_at_zero and self.states.step_of(index) == 1 and is_whole

    def _settled_body(self, carried: list[int], *, is_counted: bool) -> tuple[Body, Tensors, _Shapes]:
        """Lower the body until each state leaves it with the shape that it came with."""
        b, regions = self.b, regions_of(self.node)
        shapes = {at: self.given[at].shape for at in carried}
        freed: set[Dim] = set()
        for _ in range(_MOST_TRIALS):
            body = Body([b.tensor(dtype, (), f"{b.scope}/trip").value for dtype in (np.int64, bool)])
            inner = [body.capture(x) for x in self.given]
            for at in carried:
                if not isinstance(inner[at], EmptyList):
                    inner[at] = b.tensor(inner[at].dtype, shapes[at], f"{b.scope}/state")
                    body.inputs.append(inner[at].value)
            with b.writing_to(body.nodes):
                made = self.walk(regions.second, _named(self.node, inner))
                later = [made[value] for value in regions.second.results]
                goes_on = b.const(True)
                if not is_counted:
                    decided = self.walk(regions.first, _named(self.node, [*later, *inner[len(later) :]]))
                    goes_on = reshape(b, decided[regions.first.results[0]], [])
            body.outputs = [goes_on.value, *(later[at].value for at in carried)]
            widened = {at: self._widened(at, inner[at], later[at], freed) for at in carried}
            if widened == shapes and len(body.inputs) == 2 + len(carried):
                return body, made, shapes
            shapes = widened
        raise UnsupportedError(f"the shapes of this loop's states do not settle. {_END_EARLIER}")

    def _widened(self, at: int, state: Tensor, later: Tensor, freed: set[Dim]) -> tuple[Dim, ...]:
        """The shape for the next trial. `freed` has the sizes that are known to change."""
        if isinstance(state, EmptyList) and not isinstance(later, EmptyList):
            self.given[at] = filled(self.b, self.given[at], list(map(self._size_vector, later.shape[1:])), later.dtype)
            return self.given[at].shape
        kept = [size if size in freed else other for size, other in zip(state.shape, later.shape, strict=False)]
        shape = _either_shape(self.b, state, replace(later, shape=(*kept, *later.shape[len(kept) :])))
        freed.update(set(shape) - set(state.shape))
        return shape

    def _size_vector(self, size: Dim) -> Tensor:
        """A size from inside the loop, as it can be had before the loop."""
        if isinstance(size, int):
            return self.b.ints([size])
        for tensor in self.given:
            if size in tensor.shape:
                return sizes_of(self.b, (tensor, tensor.shape.index(size), tensor.shape.index(size) + 1))
        raise UnsupportedError("a list in this loop has items of a size that only the loop tells. Give --shape.")
