"""If and Loop, where the model decides their course before it runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from uffmig.formats.onnx_editor import ORIGIN, Writer, label_of
from uffmig.formats.onnx_graphs import subgraphs
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import Constants, sizes_of, stored
from uffmig.transforms.repair.sites import BOOL, Fault, Site, is_read, rule
from uffmig.transforms.repair.trip_counts import counted_trips, origin, state_trips

_MAX_TRIPS = 512
_FEW_TRIPS = 8  # as over a batch. Unrolled, their shapes are known to the other rules
_MAX_UNROLLED_NODES = 50_000
_FIX_SIZES = "if that follows from an input's size, fix it with --shape"


@rule(None, "If")
def _branch(site: Site) -> Fault | None:
    yes, no = site.attr("then_branch"), site.attr("else_branch")
    if yes is None or no is None or not len(yes.outputs) == len(no.outputs) == len(site.node.outputs):
        return None
    condition, target = site.known(0), site.scene.target
    taken = dead = None
    if condition is not None and condition.size == 1:
        taken, dead = (yes, no) if condition else (no, yes)
    is_stored = stored(site.input(0)) is not None
    if not is_stored and facts.IF_COMPUTED.binds(target):
        fact = facts.IF_COMPUTED
    elif not is_stored and facts.IF_SHAPES.binds(target) and any(map(_differ, yes.outputs, no.outputs)):
        fact = facts.IF_SHAPES
    elif not is_stored and dead is not None and site.scene.faults_in(site.scene, dead):
        fact = facts.IF_DEAD_BRANCH
    elif taken is not None:
        fact = facts.IF_EMULATED
    else:
        return None
    if taken is None:
        return Fault(fact, f"its condition changes at run time; {_FIX_SIZES}")
    return Fault(fact, "keeps the branch that runs", lambda: site.replace(*_inline(site, taken, [])))


def _differ(one: ir.Value, other: ir.Value) -> bool:
    if one.shape is None or other.shape is None:
        return False
    pairs = zip(one.shape, other.shape, strict=False)
    return len(one.shape) != len(other.shape) or any(type(a) is type(b) is int and a != b for a, b in pairs)


@rule(None, "Loop")
def _loop(site: Site) -> Fault | None:
    body, states = site.attr("body"), site.node.inputs[2:]
    if body is None or len(body.inputs) != len(states) + 2 or len(body.outputs) != len(site.node.outputs) + 1:
        return None
    if None in states or len(site.node.outputs) < len(states):
        return None
    if any(map(_grows, filter(None, states), body.inputs[2:], body.outputs[1:])):
        fact = facts.LOOP_GROWS
    elif len(site.node.outputs) > len(states) and _ends_before_its_count(site, body):
        fact = facts.LOOP_LENGTH
    elif any(site.optional(at) is None and is_read(body.inputs[at]) for at in (0, 1)):
        return _fill_inputs(site, body)
    elif any(f.fact.name == facts.COMPUTED_PARAMETER and not f.mend for f in site.scene.faults_in(site.scene, body)):
        fact = facts.LOOP_CONSTANTS
    else:
        return None
    trips = _trip_count(site, body)
    if fact is facts.LOOP_LENGTH and trips and trips > _FEW_TRIPS:
        state = functools.partial(state_trips, site.scene.model, site.node, trips)
        return Fault(fact, f"states its {trips} trips", lambda: state(site.scene.fresh(f"{site.origin}/trips")))
    if trips and trips <= _most_trips(body):
        counted = "1 trip" if trips == 1 else f"{trips} trips"
        return Fault(fact, f"unrolls it ({counted})", lambda: _unroll(site, body, trips))
    if fact is facts.LOOP_CONSTANTS:
        return None
    return Fault(fact, f"it can be unrolled only for a fixed number of trips, from 1 to {_MAX_TRIPS}; {_FIX_SIZES}")


@rule(facts.LOOP_COUNTER, "Loop")
def _counter(site: Site) -> Fault | None:
    body = site.attr("body")
    if body is None or not body.inputs or sizes_of(body.inputs[0]) not in ([], None):
        return None
    counter = body.inputs[0]
    uses = [(node, at) for node, at in counter.uses() if node.op_type != "Reshape"]

    def mend() -> None:
        writer = Writer(site.scene, body, body[0], site.origin)
        scalar = writer.op("Gather", writer.op("Reshape", counter, writer.const([1])), writer.const(0))
        for node, at in uses:
            node.replace_input_with(at, scalar)

    return Fault(facts.LOOP_COUNTER, "takes its one element", mend) if uses else None


def _ends_before_its_count(site: Site, body: ir.Graph) -> bool:
    """TensorRT sizes the scan outputs by the trip count. tf2onnx writes the largest integer for none."""
    limit = site.known(0)
    if limit is None or limit.size != 1:
        return site.optional(0) is None
    return limit.item() >= np.iinfo(np.int32).max or _trip_count(site, body) not in (None, limit.item())


def _grows(first: ir.Value, given: ir.Value, result: ir.Value) -> bool:
    source = origin(result, casts=False)
    node = source.producer() if source else None
    is_appended = node is not None and node.op_type == "Concat" and given in node.inputs and len(node.inputs) > 1
    return is_appended or _differ(first, result)


def _fill_inputs(site: Site, body: ir.Graph) -> Fault:
    def mend() -> None:
        if site.optional(0) is None:
            site.set_input(0, site.const(np.iinfo(np.int32).max))
        if site.optional(1) is None:
            site.set_input(1, site.const(True, BOOL))

    # Without a condition ONNX ignores the one that the body returns; with one, it would not.
    goes_on = Constants(site.scene.opset, {body.inputs[1]: np.array(True)}).of(body.outputs[0])
    if site.optional(1) is None and (goes_on is None or not goes_on.all()):
        return Fault(facts.LOOP_INPUTS, "runtimes disagree on when it ends; give it a condition in the source model")
    return Fault(facts.LOOP_INPUTS, "states that input", mend)


def _most_trips(body: ir.Graph) -> int:
    return min(_MAX_TRIPS, _MAX_UNROLLED_NODES // max(sum(1 for _ in body.all_nodes()), 1))


def _trip_count(site: Site, body: ir.Graph) -> int | None:
    """Follow the condition and the counters from trip to trip."""
    counted = site.optional(1) and counted_trips(site.node)
    if counted:
        return counted
    limit, goes_on = site.known(0, np.inf), site.known(1, True)
    state = [site.known(at) for at in range(2, len(site.node.inputs))]
    for trip in range(_most_trips(body) + 1):
        if limit is None or goes_on is None or limit.size != 1 or goes_on.size != 1:
            return None
        if trip >= limit.item() or not goes_on.item():
            return trip
        constants = Constants(site.scene.opset, dict(zip(body.inputs, [np.array(trip), goes_on, *state], strict=True)))
        goes_on, *state = map(constants.of, body.outputs[: len(state) + 1])
    return None


def _unroll(site: Site, body: ir.Graph, trips: int) -> None:
    state = [site.input(at) for at in range(2, len(site.node.inputs))]
    rows = []
    for trip in range(trips):
        counter = site.const(np.full(sizes_of(body.inputs[0]) or (), trip))
        _, *results = _inline(site, body, [counter, site.const(True, BOOL), *state])
        state = results[: len(state)]
        rows.append([site.along("Unsqueeze", value, [0]) for value in results[len(state) :]])
    for value in site.node.outputs:
        if not value.is_graph_output():
            value.shape = None
    site.replace(*state, *(site.op("Concat", *column, axis=0) for column in zip(*rows, strict=True)))


def _inline(site: Site, graph: ir.Graph, arguments: Sequence[ir.Value]) -> list[ir.Value]:
    """Copy a subgraph in front of the node, and return its results."""
    copy = graph.clone(allow_outer_scope_values=True)
    known = dict(zip(copy.inputs, arguments, strict=True))
    for value in copy.initializers.values():
        known[value] = site.op("Constant", value=value.const_value)
    for old, new in zip(graph.all_nodes(), copy.all_nodes(), strict=True):
        new.meta[ORIGIN] = label_of(old)
        for at, read in enumerate(new.inputs):
            if read in known:
                new.replace_input_with(at, known[read])
    results = [known.get(value, value) for value in copy.outputs]
    copy.outputs.clear()
    nodes = list(copy)
    copy.remove(nodes)
    for node in nodes:
        for value in site.add(node):
            value.shape = None  # it may hold for one trip only
        for inner in subgraphs(node):
            site.scene.rename_all(inner)
    return results
