"""Keeping a plugin's `Replaced` record true while a map goes on to edit the graph."""

from __future__ import annotations

import graphlib
from collections import defaultdict, deque
from collections.abc import Sequence

from uffmig.core.errors import InputError
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.edges import controls_last, data_inputs, delete_nodes, full, is_control, read_nodes, source

# The data inputs that the record describes. Maps edit `node.input` directly, and only this shows what they did.
_DESCRIBED = "_uffmig_described_v1"


def store(plugin: pb.NodeDef, record: Replaced) -> None:
    record.store(plugin)
    plugin.attr[_DESCRIBED].list.s[:] = [text.encode() for text in data_inputs(plugin)]


def has_record(node: pb.NodeDef) -> bool:
    return _DESCRIBED in node.attr


def record_of(node: pb.NodeDef) -> Replaced | None:
    return Replaced.load(node) if has_record(node) else None


def rewire(node: pb.NodeDef, replacements: Sequence[Sequence[str]]) -> None:
    """Replace each input by any number of others. The first takes over what the old one stood for."""
    if all(list(new) == [old] for old, new in zip(node.input, replacements, strict=True)):
        return
    record = _current(node)
    if record:
        of_data = [new for old, new in zip(node.input, replacements, strict=True) if not is_control(old)]
        meanings = []
        for meaning, new in zip(record.inputs, of_data, strict=True):
            tensors = [full(source(text)) for text in new if not is_control(text)]
            if tensors:
                meanings += [meaning, *tensors[1:]]
        record.inputs = meanings
    node.input[:] = controls_last(text for new in replacements for text in new)
    if record:
        store(node, record)


def _described(node: pb.NodeDef) -> list[str]:
    return [text.decode() for text in node.attr[_DESCRIBED].list.s]


def _current(node: pb.NodeDef) -> Replaced | None:
    """The record, with its inputs following those of the node wherever they were moved."""
    record = record_of(node)
    if not record:
        return None
    before, now = ([source(text) for text in texts] for texts in (_described(node), data_inputs(node)))
    places = defaultdict[object, deque[int]](deque)
    for index, port in enumerate(before):
        places[port].append(index)
    matches = [places[port].popleft() if places[port] else None for port in now]
    if len(before) == len(now):
        # An input that was overwritten in its place stands for the same tensor.
        taken = set(matches)
        matches = [index if old is None and index not in taken else old for index, old in enumerate(matches)]
    record.inputs = [full(port) if old is None else record.inputs[old] for port, old in zip(now, matches, strict=True)]
    return record


def refresh(proto: pb.GraphDef) -> None:
    """Bring every record up to date, and cut a new Placeholder off from what fed its namespace."""
    for node in filter(has_record, proto.node):
        if node.op == "Placeholder":
            del node.input[:]
        record = None if _described(node) == data_inputs(node) else _current(node)
        if record:
            store(node, record)


def finish(proto: pb.GraphDef) -> None:
    """Make a graph ready for conversion, once no more edits will come."""
    refresh(proto)
    read = read_nodes(proto)
    idle = set()
    for node in proto.node:
        record = record_of(node)
        if record and not record.nodes:
            for key in [key for key in node.attr if key.startswith("_uffmig_")]:
                del node.attr[key]
            # Its keys matched nothing. Left alone, it would pass for an output.
            if not node.input and node.name not in read:
                idle.add(node.name)
    delete_nodes(proto, idle)
    _refuse_cycle(proto)


def _refuse_cycle(proto: pb.GraphDef) -> None:
    plugins = {node.name for node in proto.node if has_record(node)}
    if not plugins:
        return
    names = {node.name for node in proto.node if node.op != "NextIteration"}
    needs = {}
    for node in proto.node:
        needs[node.name] = [port.node for port in map(source, data_inputs(node)) if port.node in names]
    try:
        graphlib.TopologicalSorter(needs).prepare()
        return
    except graphlib.CycleError as error:
        cycle = error.args[1][1:]  # each node feeds the next
    plugin = next((name for name in needs if name in plugins and name in cycle), None)
    if plugin:
        at = cycle.index(plugin)
        through = ", ".join([*cycle[at + 1 :], *cycle[:at]][:5]) or "its own input"
        raise InputError(
            f"The plugin {plugin} would read its own output, through {through}. "
            "Map those nodes to the plugin too, or cut its namespace in two plugins."
        )
