"""Find what each plugin of a UFF file stood for in its frozen graph, where no map tells.

A plugin stood for whatever lies between the tensors that it reads and those that its readers read in the graph.
Where that leaves a doubt, nothing is recorded, and the plugin needs its map as before.
"""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Sequence

from uffmig.core.stock import LAYER_PLUGINS, STOCK_PLUGINS
from uffmig.core.tensors import Port
from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.formats.schema import uff_pb2
from uffmig.formats.uff_fields import MARKER, main_graph
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.formats.uff_origin import is_written_by_uffmig
from uffmig.frontend.maps.edges import data_inputs, delete_nodes, full, is_control, short, source
from uffmig.frontend.maps.ports import Group, number_outputs

_FOLDED_INTO_WINDOWS = ("Identity", "Pad", "SpaceToBatchND", "Conv2D", "DepthwiseConv2dNative")


def record_plugins(proto: pb.GraphDef, meta: uff_pb2.MetaGraph) -> list[tuple[str, str]]:
    """Edit `proto` as the map would have. Returns a note for each node that was found."""
    stored = {node.id: node for node in main_graph(meta).nodes} if meta.graphs else {}
    # A detector's plugins follow no subgraph, and its comparison needs no map.
    if any(node.operation[1:] in STOCK_PLUGINS - LAYER_PLUGINS for node in stored.values()):
        return []
    has_ports = any(text not in stored for node in stored.values() for text in node.inputs)
    search = _Search(proto, stored, has_ports or bool(stored and is_written_by_uffmig(meta)))
    try:
        order = list(graphlib.TopologicalSorter({n.id: list(n.inputs) for n in stored.values()}).static_order())
    except graphlib.CycleError:
        return []
    notes = []
    for node in (stored[name] for name in order if name in stored):
        record = search.record_of(node)
        if record:
            search.replace(node, record)
            tensors = ", ".join(short(Port.parse(text)) for text in record.outputs)
            notes.append((node.id, f"By its place in the file, this node stands for {tensors} of the frozen graph."))
    return notes


class _Search:
    def __init__(self, proto: pb.GraphDef, stored: dict[str, uff_pb2.Node], has_numbered_ports: bool) -> None:
        self.proto, self.stored, self.has_numbered_ports = proto, stored, has_numbered_ports
        self.nodes = {node.name: node for node in proto.node}
        self.readers: dict[str, dict[str, uff_pb2.Node]] = {}
        for node in stored.values():
            for text in node.inputs:
                self.readers.setdefault(Port.parse(text).node, {})[node.id] = node

    def _is_foreign(self, node: uff_pb2.Node) -> bool:
        """Whether a map made this node."""
        if node.operation == "Input":
            return node.id not in self.nodes
        namesake = self.nodes.get(node.id)
        return node.operation.startswith("_") and (namesake is None or namesake.op != node.operation[1:])

    def _is_kept(self, name: str) -> bool:
        """Whether the file has this node of the graph."""
        return name in self.stored and name in self.nodes and not self._is_foreign(self.stored[name])

    def record_of(self, plugin: uff_pb2.Node) -> Replaced | None:
        ends = self._ends(plugin) if self._is_foreign(plugin) else []
        if not ends:
            return None
        if plugin.operation == "Input":
            return Replaced([], [], [full(ends[0])]) if len(ends) == 1 else None
        found = self._behind(ends, plugin)
        if found is None:
            return None
        members, given = found
        if (plugin.id in self.nodes and plugin.id not in members) or f"{INDEX_ATTR}_u_int" in plugin.fields:
            return None
        group = Group(pb.NodeDef(name=plugin.id, op=plugin.operation[1:]), members, set(ends))
        if group.plugin.op not in STOCK_PLUGINS:
            number_outputs(group, None, (), ())
        elif len(ends) == 1:
            group.outputs = ends
        # Only the map can tell which numbers such a file means.
        if not group.outputs or (len(group.outputs) > 1 and self.has_numbered_ports):
            return None
        return Replaced(list(members.values()), list(map(full, given)), list(map(full, group.outputs)))

    def _ends(self, plugin: uff_pb2.Node) -> list[Port]:
        """The tensors that its readers read, where those are nodes of the graph, and else those that its name tells."""
        ends = []
        for reader in self.readers.get(plugin.id, {}).values():
            if self._is_kept(reader.id) and reader.operation != MARKER:
                found = [port for port in self._read_by(reader) if self._comes_from(port, plugin, reader)]
                is_merged = reader.operation in ("Concat", "Stack")  # graphsurgeon names a plugin there once
                mentions = sum(Port.parse(text).node == plugin.id for text in reader.inputs)
                if len(found) < mentions or (len(found) > mentions and not is_merged):
                    return []
            elif reader.operation != MARKER and not self._is_foreign(reader):
                return []  # a node that the map added may do part of the namespace's work
            else:
                found = self._leaving(plugin.id)
                if not found:
                    return []
            ends += found
        return list(dict.fromkeys(ends))

    def _read_by(self, reader: uff_pb2.Node) -> list[Port]:
        """The reader's inputs in the graph that the file lacks, less what the converter folded into the reader."""
        ports = [source(text) for text in data_inputs(self.nodes[reader.id])]
        if reader.operation == "Flatten":
            ports = ports[:1]
        padding, dilation = (reader.fields.get(name, uff_pb2.Data()).i_list.val for name in ("padding", "dilation"))
        if ports and (any(padding) or max(dilation, default=1) > 1):
            port = ports[0]
            for _ in range(len(_FOLDED_INTO_WINDOWS)):
                node = self.nodes.get(port.node)
                if node is None or node.op not in _FOLDED_INTO_WINDOWS or not node.input:
                    break
                port = source(node.input[0])
                if node.op in ("Pad", "SpaceToBatchND"):
                    ports[0] = port
                    break
        ports = list(map(self._unaliased, ports))
        return [port for port in ports if port.node in self.nodes and not self._is_kept(port.node)]

    def _unaliased(self, port: Port) -> Port:
        """The converter leaves Identity nodes out."""
        for _ in self.nodes:
            node = self.nodes.get(port.node)
            if node is None or node.op != "Identity" or not node.input or self._is_kept(node.name):
                break
            port = source(node.input[0])
        return port

    def _comes_from(self, port: Port, plugin: uff_pb2.Node, reader: uff_pb2.Node) -> bool:
        others = [self.stored[text] for text in reader.inputs if text in self.stored and text != plugin.id]
        if any(self._is_foreign(other) and set(other.inputs) == set(plugin.inputs) for other in others):
            return _lies_in(port.node, plugin.id)  # their inputs do not tell the two apart
        return plugin.operation == "Input" or self._behind([port], plugin) is not None

    def _leaving(self, scope: str) -> list[Port]:
        """The results of the node or the namespace of that name."""
        members = {name: node for name, node in self.nodes.items() if _lies_in(name, scope)}
        if any(self._is_kept(name) and node.op != "Const" for name, node in members.items()):
            return []
        read = [(node.name, source(text)) for node in self.nodes.values() for text in data_inputs(node)]
        leaving = [port for name, port in read if port.node in members and name not in members]
        used = {port.node for _, port in read}
        unread = [Port(name) for name, node in members.items() if name not in used and node.op not in ("Const", "NoOp")]
        return [self._unaliased(port) for port in leaving or unread]

    def _behind(self, ends: Sequence[Port], plugin: uff_pb2.Node) -> tuple[dict[str, pb.NodeDef], list[Port]] | None:
        """The nodes from the plugin's inputs to `ends`, and the tensor for each input. None if they read any other."""
        wanted = [Port.parse(text).node for text in plugin.inputs]
        members: dict[str, pb.NodeDef] = {}
        given: dict[Port, None] = {}
        pending = list(ends)
        for port in pending:  # grows while it is read
            node = self.nodes.get(port.node)
            if node is None:
                return None
            is_outside = self._is_kept(node.name) and node.op not in ("Const", "Identity")
            if port.node in wanted:
                given[port] = None
            elif is_outside or node.op.startswith("Placeholder"):
                return None
            elif node.name not in members:
                members[node.name] = node
                pending += map(source, data_inputs(node))
        # Which port of one node goes to which input is lost.
        if Counter(port.node for port in given) != Counter(set(wanted)) or any(port in given for port in ends):
            return None
        in_order = {name: node for name, node in self.nodes.items() if name in members}
        return in_order, [next(port for port in given if port.node == name) for name in wanted]

    def replace(self, plugin: uff_pb2.Node, record: Replaced) -> None:
        """The nodes that it stood for stay, since others may read them too. Only a namesake has to go."""
        op = "Placeholder" if plugin.operation == "Input" else plugin.operation[1:]
        new = pb.NodeDef(name=plugin.id, op=op, input=record.inputs)
        record.store(new)
        numbers = {Port.parse(text): number for number, text in enumerate(record.outputs)}
        inside = {node.name for node in record.nodes}
        for node in self.proto.node:
            for at, text in enumerate(node.input):
                if source(text) in numbers and not is_control(text) and node.name not in inside:
                    node.input[at] = short(Port(plugin.id, numbers[source(text)]))
        delete_nodes(self.proto, {plugin.id})
        self.proto.node.append(new)
        self.nodes[plugin.id] = self.proto.node[-1]


def _lies_in(name: str, scope: str) -> bool:
    return name == scope or name.startswith(f"{scope}/")
