"""Gather the Switch, Merge, Enter and Exit nodes of each loop and each branch into one node that holds its regions.

Whatever does not have the form that `tf.while_loop` and `tf.cond` write stays as it is, and lowering refuses it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import onnx_ir as ir

from uffmig.core.limits import MAX_CONTROL_NESTING, MAX_LOOP_NESTING
from uffmig.core.walks import inputs_first, reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, after, attr, name_of, new_multi_node, spec_of, unaliased

LOOP, BRANCH = "LoopRegion", "BranchRegions"


@dataclass
class Region:
    nodes: list[ir.Node]  # each after its inputs
    results: list[ir.Value]


@dataclass
class Regions:
    """`aliases` has, for each input of the node, the values that stand for it inside.

    A loop's first inputs are its states, and its regions are the condition and the body, which gives the next states.
    A branch's first input is its condition, and its regions are those for false and for true.
    """

    first: Region
    second: Region
    aliases: list[list[ir.Value]]


class _Frame(NamedTuple):
    key: str | ir.Value  # a loop's name, or a branch's condition
    side: int | None = None


_Place = tuple[_Frame, ...]


def regions_of(node: ir.Node) -> Regions:
    regions: Regions = node.meta["regions"]
    return regions


def nodes_within(graph: Graph) -> list[ir.Node]:
    """The live nodes, with those inside loops and branches."""
    return list(outermost_holders(graph))


def outermost_holders(graph: Graph) -> dict[ir.Node, ir.Node]:
    """For each node within the graph, the outermost loop or branch around it, or else itself."""
    pairs = [(node, node) for node in graph.live_nodes()]
    for node, holder in pairs:  # grows while it is read
        if "regions" in node.meta:
            pairs += [(inner, holder) for inner in (*regions_of(node).first.nodes, *regions_of(node).second.nodes)]
    return dict(pairs)


def gather_control_flow(graph: Graph) -> None:
    if not any(node.op_type == "Merge" for node in graph.live_nodes()):
        return
    _bypass_bundles(graph)
    awaited = graph.live_nodes(controls=True)
    places = _places(awaited)

    def needs(node: ir.Node) -> list[ir.Node]:
        """Only control edges lead from a branch of constants to its condition."""
        frame = _frame_of(node, places)
        return [*node.predecessors(), *([producer(frame.key)] if frame and isinstance(frame.key, ir.Value) else [])]

    live = reach(graph.live_nodes(), needs)
    nodes = [node for node in dict.fromkeys([*graph.live_nodes(), *awaited]) if node in live]
    merges_before: dict[ir.Node, int] = {}
    groups: dict[tuple[str | ir.Value, int], list[ir.Node]] = {}
    for node in nodes:
        # Two conds may share a condition, and one may read the other.
        count = max((merges_before.get(source, 0) for source in node.predecessors()), default=0)
        merges_before[node] = count + (node.op_type == "Merge")
        frame = _frame_of(node, places)
        if frame:
            groups.setdefault((frame.key, 0 if frame.side is None else count), []).append(node)

    def place_of(merges: list[ir.Node]) -> _Place:
        return max((places.get(value, ()) for merge in merges for value in inputs(merge)), key=len)

    for merges in sorted(groups.values(), key=lambda merges: -len(place_of(merges))):
        place = place_of(merges)
        if len(place) > MAX_CONTROL_NESTING or sum(frame.side is None for frame in place) > MAX_LOOP_NESTING:
            return
        if place[-1].side is None:
            _gather_loop(merges, live)
        else:
            _gather_branch(merges, places)


def _bypass_bundles(graph: Graph) -> None:
    """An IdentityN would keep all results of a call or a loop alive, even those that serve only training."""
    replacements: dict[ir.Value, ir.Value] = {}
    for node in graph.live_nodes():
        if node.op_type == "IdentityN":
            for result, given in zip(node.outputs, inputs(node), strict=False):
                replacements[result] = replacements.get(given, given)
    graph.reroute(replacements)


def _places(nodes: Sequence[ir.Node]) -> dict[ir.Value, _Place]:
    """The loops and branches that each value lies in, outermost first."""
    places: dict[ir.Value, _Place] = {}
    for node in nodes:
        sources = [*inputs(node), *(control.outputs[0] for control in after(node))]
        place = max((places.get(value, ()) for value in sources), key=len, default=())
        if node.op_type == "Enter":
            place = (*place, _Frame(_frame_name(node)))
        elif node.op_type == "Exit" or (node.op_type == "Merge" and not _is_state(node)):
            place = place[:-1]
        places |= dict.fromkeys(node.outputs, place[: MAX_CONTROL_NESTING + 1])
        if node.op_type == "Switch" and len(node.inputs) == 2 and producer(inputs(node)[1]).op_type != "LoopCond":
            condition = unaliased(inputs(node)[1])
            places |= {value: (*place, _Frame(condition, side)) for side, value in enumerate(node.outputs)}
    return places


def _frame_name(enter: ir.Node) -> str:
    return str(attr(enter, "frame_name", ""))


def _is_state(merge: ir.Node) -> bool:
    return [producer(value).op_type for value in inputs(merge)] == ["Enter", "NextIteration"]


def _frame_of(merge: ir.Node, places: dict[ir.Value, _Place]) -> _Frame | None:
    if merge.op_type != "Merge" or len(merge.inputs) != 2:
        return None
    if _is_state(merge):
        return places[inputs(merge)[0]][-1]
    one, other = (places[value][-1:] for value in inputs(merge))
    if one and other and one[0].key is other[0].key and {one[0].side, other[0].side} == {0, 1}:
        return one[0]
    return None


def _region(results: list[ir.Value], is_given: Callable[[ir.Value], bool]) -> tuple[Region, list[ir.Value]]:
    """The nodes between the given values and the results, and those of the given values that they read."""
    given: dict[ir.Value, None] = {}

    def producers(values: list[ir.Value]) -> list[ir.Node]:
        given.update(dict.fromkeys(filter(is_given, values)))
        return [producer(value) for value in values if value not in given]

    nodes = inputs_first(producers(results), lambda node: producers(inputs(node)))
    return Region(nodes, results), list(given)


def _gather_loop(merges: list[ir.Node], live: set[ir.Node]) -> None:
    frame = _frame_name(producer(inputs(merges[0])[0]))
    switches = {}  # by the state's number
    for at, merge in enumerate(merges):
        for reader in merge.successors():
            if reader in live and reader.op_type == "Switch" and producer(inputs(reader)[-1]).op_type == "LoopCond":
                switches[at] = reader
    deciders = {producer(inputs(switch)[-1]) for switch in switches.values()}
    ends = [producer(inputs(merge)[side]) for merge in merges for side in (0, 1)]
    if len(deciders) != 1 or any(len(node.inputs) != 1 for node in (*deciders, *ends)):
        return
    aliases = [[merge.outputs[0]] for merge in merges]
    for at, switch in switches.items():
        aliases[at] += switch.outputs[1:]
    states = {value for names in aliases for value in names}

    def is_given(value: ir.Value) -> bool:
        node = producer(value)
        return value in states or (node.op_type == "Enter" and _frame_name(node) == frame and bool(node.inputs))

    condition, read = _region(inputs(deciders.pop()), is_given)
    body, also_read = _region([inputs(node)[0] for node in ends[1::2]], is_given)
    entered = [value for value in dict.fromkeys([*read, *also_read]) if value not in states]
    given = [inputs(node)[0] for node in (*ends[::2], *map(producer, entered))]
    loop = new_multi_node(frame or name_of(merges[0]), LOOP, given, len(merges))
    loop.meta["regions"] = Regions(condition, body, [*aliases, *([value] for value in entered)])
    for at, switch in switches.items():
        for reader, _ in list(switch.outputs[0].uses()):
            if reader.op_type == "Exit":
                _become_alias(reader, loop.outputs[at])


def _gather_branch(merges: list[ir.Node], places: dict[ir.Value, _Place]) -> None:
    condition = places[inputs(merges[0])[0]][-1].key
    assert isinstance(condition, ir.Value)
    aliases: dict[ir.Value, list[ir.Value]] = {condition: []}

    def is_switched(value: ir.Value) -> bool:
        node = producer(value)
        return node.op_type == "Switch" and len(node.inputs) == 2 and unaliased(inputs(node)[1]) is condition

    def gathered(frame: _Frame) -> Region:
        def is_given(value: ir.Value) -> bool:
            return is_switched(value) or (value in places and frame not in places[value])

        results = [value for merge in merges for value in inputs(merge) if places[value][-1] == frame]
        region, read = _region(results, is_given)
        for value in read:
            aliases.setdefault(inputs(producer(value))[0] if is_switched(value) else value, []).append(value)
        return region

    sides = gathered(_Frame(condition, 0)), gathered(_Frame(condition, 1))
    branch = new_multi_node(f"{name_of(merges[0])}/branches", BRANCH, aliases, len(merges))
    branch.meta["regions"] = Regions(*sides, list(aliases.values()))
    for merge, result in zip(merges, branch.outputs, strict=True):
        _become_alias(merge, result)


def _become_alias(node: ir.Node, value: ir.Value) -> None:
    """In place, since regions that were gathered before refer to its output."""
    spec = spec_of(node)
    node.op_type = spec.op = "Identity"
    spec.attrs = {}
    node.resize_inputs(1)
    node.replace_input_with(0, value)
