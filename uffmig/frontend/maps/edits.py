"""graphsurgeon's three edits: collapsing namespaces with every port kept, removing nodes, and forwarding inputs."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from uffmig.core.errors import InputError, suggest
from uffmig.core.tensors import Port
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps import records
from uffmig.frontend.maps.edges import (
    controls_last,
    data_inputs,
    delete_nodes,
    full,
    is_control,
    read_nodes,
    short,
    source,
    sources_of,
)
from uffmig.frontend.maps.notes import note
from uffmig.frontend.maps.ports import Group, number_outputs
from uffmig.frontend.maps.records import rewire


def collapse(
    proto: pb.GraphDef,
    plugins: Mapping[str, pb.NodeDef],
    excluded: Collection[str],
    unique_inputs: bool,
    outputs: Mapping[str, Sequence[str]],
) -> None:
    """Everything that can be refused is settled before the graph changes."""
    records.refresh(proto)
    plan = _Plan(proto, plugins, excluded)
    for name in outputs:
        if name not in plan.groups:
            raise InputError(
                f"Outputs are given for {name}, which is no plugin of the map.{suggest(name, plan.groups)}"
            )
    staying = [node for node in proto.node if node.name not in plan.gone]
    for node in staying:
        plan.mark_leaving(node, None)
    for group in plan.groups.values():
        for node in (group.plugin, *group.members.values()):
            plan.mark_leaving(node, group)
    read = read_nodes(proto)
    for name, group in plan.groups.items():
        if group.members:
            number_outputs(group, outputs.get(name), read, plan.divided)

    for node in staying:
        rewire(node, plan.reader_inputs(node, unique_inputs))
    for group in plan.groups.values():
        plan.connect(group, unique_inputs)
    delete_nodes(proto, plan.gone)
    # A plugin whose keys match nothing is added too, since the map may go on to wire it by hand.
    proto.node.extend(
        group.plugin for name, group in plan.groups.items() if name in plan.gone or name not in plan.nodes
    )


def _scopes(name: str) -> Iterator[str]:
    """A name and the namespaces around it, innermost first."""
    while name:
        yield name
        name = name.rpartition("/")[0]


class _Plan:
    """Which nodes and tensors go to which replacement."""

    def __init__(self, proto: pb.GraphDef, plugins: Mapping[str, pb.NodeDef], excluded: Collection[str]) -> None:
        self.nodes = {node.name: node for node in proto.node}
        self.groups: dict[str, Group] = {}
        for plugin in plugins.values():
            if self.groups.setdefault(plugin.name, Group(plugin)).plugin != plugin:
                raise InputError(f"The map has two different nodes named {plugin.name}. Give each its own name.")
        keys: dict[Port, Group] = {}
        for key, plugin in plugins.items():
            if keys.setdefault(Port.parse(key), self.groups[plugin.name]) is not self.groups[plugin.name]:
                raise InputError(f"The map gives {key} to two nodes: `name` and `name:0` are the same. Keep one key.")
        self._report_unmatched(plugins)

        self.owners: dict[str, Group] = {}
        for name in self.nodes.keys() - excluded:
            for scope in map(Port, _scopes(name)):
                if scope in keys:
                    self.owners[name] = keys[scope]
                    break
        # A key such as `split:1` takes one tensor, if its node does not go to the same plugin anyway.
        self.port_owners: dict[Port, Group] = {}
        for port, group in keys.items():
            if port.number and port.node in self.nodes and port.node not in excluded:
                if group.plugin.op != "Placeholder":
                    self.owners.setdefault(port.node, group)
                if self.owners.get(port.node) is not group:
                    self.port_owners[port] = group
        self.divided = {port.node for port in self.port_owners}
        self.gone = set(self.owners)
        self._settle_namesakes()

        takers = {name: [group] for name, group in self.owners.items()}
        for port, group in self.port_owners.items():
            takers.setdefault(port.node, []).append(group)
        for name, node in self.nodes.items():
            for group in takers.get(name, []):
                group.members[name] = node

    def _report_unmatched(self, plugins: Mapping[str, pb.NodeDef]) -> None:
        known = {scope for name in self.nodes for scope in _scopes(name)}
        for key in plugins:
            port = Port.parse(key)
            if port.node not in (self.nodes if port.number else known):
                note(f"The map's key {key} matches no node or namespace.{suggest(port.node, known)}")

    def _settle_namesakes(self) -> None:
        """Deal with the nodes outside the map that have a plugin's name."""
        for name in sorted({group.plugin.name for group in (*self.owners.values(), *self.port_owners.values())}):
            group, namesake = self.groups[name], self.nodes.get(name)
            if namesake is None or name in self.owners:
                continue
            if namesake.op != group.plugin.op:
                raise InputError(
                    f"The graph already has a {namesake.op} node named {name}. "
                    f"Give the {group.plugin.op} node another name, or add {name} to its keys."
                )
            # It is the plugin itself, appended or collapsed into before; or an input that is declared anew.
            self.gone.add(name)
            if records.has_record(namesake) or namesake.op == "Placeholder":
                self.owners[name] = group

    def _owner(self, text: str) -> Group | None:
        port = source(text)
        return self.port_owners.get(port) or self.owners.get(port.node)

    def mark_leaving(self, reader: pb.NodeDef, inside: Group | None) -> None:
        for text in data_inputs(reader):
            owner = self._owner(text)
            if owner and owner is not inside:
                owner.leaving.add(source(text))

    def _respell(self, text: str) -> str:
        owner = self._owner(text)
        if not owner:
            return text
        if is_control(text):
            return f"^{owner.plugin.name}"
        return short(Port(owner.plugin.name, owner.numbers.get(source(text), 0)))

    def reader_inputs(self, node: pb.NodeDef, unique: bool) -> list[list[str]]:
        """Different tensors of an op with outputs of its own merge into one mention. `x * x` stays as it is."""
        first: dict[str, Port] = {}
        inputs = []
        for text in node.input:
            owner, new = self._owner(text), self._respell(text)
            merged = unique and owner and not owner.numbers and first.setdefault(new, source(text)) != source(text)
            inputs.append([] if merged else [new])
        return inputs

    def connect(self, group: Group, unique: bool) -> None:
        """Give a plugin its inputs, in the order in which its nodes read them, and its record."""
        plugin = group.plugin
        texts: list[str] = []
        meanings: list[str] = []
        seen: set[Port] = set()
        for node in (plugin, *group.members.values()):
            for text in list(node.input):
                if self._owner(text) is group:
                    # graphsurgeon leaves such an edge on the new input, and known maps fail unless they can
                    # remove it. `records.refresh` does so for the others.
                    if plugin.op != "Placeholder" or ":" not in text:
                        continue
                    new = text
                else:
                    new = self._respell(text)
                if is_control(new):
                    texts.append(new)
                elif source(new) not in seen or not unique or node is plugin:
                    seen.add(source(new))
                    texts.append(new)
                    meanings.append(full(source(text)))
        plugin.input[:] = controls_last(texts)
        records.store(plugin, Replaced(list(group.members.values()), meanings, list(map(full, group.outputs))))


def remove(proto: pb.GraphDef, names: Iterable[str], with_dependencies: bool) -> None:
    """Delete nodes and every edge from them; if asked, also the nodes that only they needed."""
    nodes = {node.name: node for node in proto.node}
    doomed = _known(names, nodes, "remove")
    if with_dependencies:
        uses = Counter(name for node in proto.node for name in sources_of(node))
        stack = list(doomed)
        while stack:
            for name in sources_of(nodes[stack.pop()]):
                uses[name] -= 1
                if not uses[name] and name in nodes and name not in doomed:
                    doomed.add(name)
                    stack.append(name)
    for node in proto.node:
        if node.name not in doomed:
            rewire(node, [[] if source(text).node in doomed else [text] for text in node.input])
    delete_nodes(proto, doomed)


def forward_inputs(proto: pb.GraphDef, names: Iterable[str]) -> None:
    """Delete nodes, and give their inputs to their readers."""
    nodes = {node.name: node for node in proto.node}
    doomed = _known(names, nodes, "forward")
    # For each deleted node, its inputs in terms of the nodes that stay.
    resolved: dict[str, list[str]] = {}

    def replacement(text: str) -> list[str]:
        port = source(text)
        if port.node not in doomed:
            return [text]
        inputs = resolved[port.node]
        if is_control(text):
            return [f"^{source(other).node}" for other in inputs]
        if nodes[port.node].op == "IdentityN":
            return [other for index, other in enumerate(inputs) if index == port.number or is_control(other)]
        return inputs

    needs = {name: [other for other in sources_of(nodes[name]) if other in doomed] for name in sorted(doomed)}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        name = max(error.args[1])
        raise InputError(
            f"Cannot forward the inputs of {name}: it is in a loop of forwarded nodes. Keep one."
        ) from None
    for name in order:
        resolved[name] = controls_last(new for text in nodes[name].input for new in replacement(text))
    for node in proto.node:
        if node.name not in doomed:
            rewire(node, [replacement(text) for text in node.input])
    delete_nodes(proto, doomed)


def _known(names: Iterable[str], nodes: dict[str, pb.NodeDef], verb: str) -> set[str]:
    wanted = dict.fromkeys(source(name).node for name in names)
    for name in wanted:
        if name not in nodes:
            note(f"There is no node {name} to {verb}.{suggest(name, nodes)}")
    return wanted.keys() & nodes.keys()
