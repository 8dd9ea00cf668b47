"""State the number of trips of loops that only count.

TensorFlow ends every loop by a condition, and TensorRT cannot size a stacked output without a trip count.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir

from uffmig.formats.onnx_graphs import op_of

_EXACT = 2**24  # whole numbers below this survive a cast to any of the next types
_WIDE = (ir.DataType.INT32, ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.DOUBLE)
_Firsts = dict[ir.Value | None, ir.Value | None]  # for a state, its value before the loop


def state_trip_counts(model: ir.Model) -> None:
    for index, loop in enumerate([node for node in model.graph.all_nodes() if node.op_type == "Loop"]):
        trips = counted_trips(loop)
        if trips is not None:
            state_trips(model, loop, trips, f"{loop.name}/trips_{index}")
        elif len(loop.outputs) > len(loop.inputs) - 2:
            _compute_trips(loop, f"{loop.name}/trips_{index}")


def state_trips(model: ir.Model, loop: ir.Node, trips: int, name: str) -> None:
    count = ir.val(name, ir.DataType.INT64, (), const_value=ir.tensor(trips, ir.DataType.INT64))
    model.graph.register_initializer(count)
    loop.replace_input_with(0, count)
    if not loop.attributes["body"].as_graph().inputs[1].uses():
        loop.replace_input_with(1, None)
    for stacked in loop.outputs[len(loop.inputs) - 2 :]:
        if stacked.shape:
            stacked.shape = ir.Shape([trips, *stacked.shape[1:]])


def _compute_trips(loop: ir.Node, name: str) -> None:
    """For limits that are known before the loop starts, such as the batch size."""
    body = loop.attributes["body"].as_graph()
    unchanged = _unchanged(loop)
    starts = _counters(loop, lambda value: _number(origin(value)))
    spans = dict.fromkeys(
        (starts.get(origin(left)), _before_loop(right, unchanged)) for left, right in _comparisons(body.outputs[0])
    )
    at_first = {(_number(origin(left)), origin(right)) for left, right in _comparisons(loop.inputs[1])}
    known = [(start, limit) for start, limit in spans if start is not None and limit and limit.dtype in _WIDE[:2]]
    is_unlimited = (_number(origin(loop.inputs[0]), limit=2**63) or 0) >= 2**31 - 1
    if not known or set(known) != spans.keys() or at_first != spans.keys() or not is_unlimited:
        return
    if loop.graph is None or body.inputs[1].uses() or all(_number(limit) is not None for _, limit in known):
        return
    nodes: list[ir.Node] = []

    def add(op: str, *inputs: ir.Value, **attrs: Any) -> ir.Value:
        nodes.append(ir.node(op, inputs, attrs, outputs=[ir.val(f"{name}/{len(nodes)}", ir.DataType.INT64)]))
        return nodes[-1].outputs[0]

    wide = int(ir.DataType.INT64)
    gaps = [add("Sub", add("Cast", limit, to=wide), add("Constant", value_int=start)) for start, limit in known]
    trips = add("Max", functools.reduce(functools.partial(add, "Min"), gaps), add("Constant", value_int=0))
    loop.graph.insert_before(loop, nodes)
    loop.replace_input_with(0, trips)
    loop.replace_input_with(1, None)


def counted_trips(loop: ir.Node) -> int | None:
    """None unless the loop starts, and goes on just while some counters that rise by 1 are below constants."""
    body = loop.attributes["body"].as_graph()
    unchanged = _unchanged(loop)

    def number(value: ir.Value | None) -> int | None:
        return _number(_before_loop(value, unchanged))

    counters = _counters(loop, number)
    starts = [(number(left), number(right)) for left, right in _comparisons(loop.inputs[1])]
    if any(left is None or right is None or left >= right for left, right in starts):
        return None
    most = _EXACT if loop.inputs[0] is None else _number(origin(loop.inputs[0]), limit=2**63)
    bounds = []
    for left, right in _comparisons(body.outputs[0]):
        start, limit = counters.get(origin(left)), number(right)
        if start is None or limit is None:
            return None
        bounds.append(max(limit - start, 1))
    return min(most, *bounds) if most and bounds else None


def _states(loop: ir.Node) -> Iterator[tuple[ir.Value | None, ir.Value, ir.Value]]:
    """Each before the loop, at the start of a trip, and at its end."""
    body = loop.attributes["body"].as_graph()
    return zip(loop.inputs[2:], body.inputs[2:], body.outputs[1:], strict=False)


def _unchanged(loop: ir.Node) -> _Firsts:
    return {given: first for first, given, result in _states(loop) if origin(result, casts=False) is given}


def _before_loop(value: ir.Value | None, unchanged: _Firsts) -> ir.Value | None:
    source = origin(value)
    return origin(unchanged.get(source, source))


def _counters(loop: ir.Node, number: Callable[[ir.Value | None], int | None]) -> dict[ir.Value | None, int]:
    """Each counter after a trip, and its first value. tf2onnx may let two equal counters feed each other."""
    steps = {}
    for first, given, result in _states(loop):
        step, start = _operands(result, "Add"), number(first)
        if step and number(step[1]) == 1 and start is not None:
            steps[given] = (origin(step[0]), origin(result), start)
    while True:
        wrong = [key for key, (read, _, start) in steps.items() if read not in steps or steps[read][2] != start]
        if not wrong:
            return {result: start for _, result, start in steps.values()}
        for key in wrong:
            del steps[key]


def _comparisons(condition: ir.Value | None) -> list[tuple[ir.Value | None, ir.Value | None]]:
    """The sides of each Less in a conjunction. Any other term that is not plainly true gives (None, None)."""
    found, pending = [], [condition]
    while pending:
        term = pending.pop()
        terms = _operands(term, "And")
        if terms:
            pending += terms
        elif _number(origin(term, casts=False)) != 1:
            found.append(_operands(term, "Less") or (None, None))
    return found


def _operands(value: ir.Value | None, op: str) -> tuple[ir.Value | None, ir.Value | None] | None:
    source = origin(value)
    node = source.producer() if source else None
    if node is None or node.op_type != op:
        return None
    return node.inputs[0], node.inputs[1]


def origin(value: ir.Value | None, *, casts: bool = True) -> ir.Value | None:
    """The tensor behind any Identity nodes, and behind casts that keep a count."""
    while value is not None and (node := value.producer()) is not None:
        is_harmless_cast = casts and op_of(node) == "Cast" and node.attributes.get_int("to") in _WIDE
        if op_of(node) != "Identity" and not is_harmless_cast:
            break
        value = node.inputs[0]
    return value


def _number(value: ir.Value | None, limit: int = _EXACT) -> int | None:
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    if tensor is None or tensor.size != 1:
        return None
    number = tensor.numpy().item()
    return int(number) if 0 <= number < limit and number == int(number) else None
