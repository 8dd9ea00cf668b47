"""graphsurgeon's two graph classes."""

from __future__ import annotations

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsIndex

from google.protobuf import text_format

from uffmig.core.errors import InputError, UffmigError, suggest
from uffmig.core.files import AnyPath, atomic, check_destination
from uffmig.formats.model_files import GRAPHDEF, GRAPHDEF_TEXT, open_model
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps import edits, records
from uffmig.frontend.maps.edges import read_nodes, source, sources_of
from uffmig.frontend.maps.nodes import Nodes, copy_as, expect, is_message, listed, names_of
from uffmig.frontend.maps.originals import remember

Patterns = str | Iterable[str]


def load_graphdef(path: Path) -> pb.GraphDef:
    model = open_model(path)
    if model.format not in (GRAPHDEF, GRAPHDEF_TEXT):
        raise InputError(f"{path} is a {model.format} file. Name the frozen TensorFlow graph that it came from.")
    return model.parse(pb.GraphDef)


def _path_of(name: AnyPath) -> Path:
    expect(isinstance(name, str | os.PathLike), "a path", name)
    return Path(name)


def _matcher(patterns: Patterns) -> Callable[[str], bool]:
    """Each pattern is a literal, or a regular expression for the whole text."""
    literals = set(names_of(patterns))
    expressions = []
    for pattern in literals:
        if re.escape(pattern) != pattern:
            with contextlib.suppress(re.error):
                expressions.append(re.compile(pattern))
    return lambda text: text in literals or any(expression.fullmatch(text) for expression in expressions)


def _by_name(nodes: Iterable[pb.NodeDef], name: Patterns) -> list[pb.NodeDef]:
    matches = _matcher(name)
    return [node for node in nodes if matches(node.name.rpartition("/")[2]) or matches(node.name)]


def _by_op(nodes: Iterable[pb.NodeDef], op: Patterns) -> list[pb.NodeDef]:
    matches = _matcher(op)
    return [node for node in nodes if matches(node.op)]


class StaticGraph:
    """A graph to search. It is made from a GraphDef, anything with `as_graph_def`, or a file's name."""

    def __init__(self, graphdef: Any = None) -> None:
        self._proto = pb.GraphDef()
        self._path: Path | None = None
        self._cache: dict[tuple[str, int], Any] = {}
        if isinstance(graphdef, str | os.PathLike):
            self.read(graphdef)
        elif graphdef is not None:
            self._path = graphdef._path if isinstance(graphdef, StaticGraph) else None
            self._proto = copy_as(pb.GraphDef, getattr(graphdef, "as_graph_def", lambda: graphdef)())
            remember(self._proto, self._path)

    @property
    def _internal_graphdef(self) -> pb.GraphDef:
        """The graph for editing: whoever takes it may outdate the look-up tables."""
        self._cache.clear()
        return self._proto

    @_internal_graphdef.setter
    def _internal_graphdef(self, graphdef: Any) -> None:
        self._cache.clear()
        self._proto = graphdef if isinstance(graphdef, pb.GraphDef) else copy_as(pb.GraphDef, graphdef)

    def __len__(self) -> int:
        return len(self._proto.node)

    def __iter__(self) -> Iterator[pb.NodeDef]:
        return iter(list(self._proto.node))

    def __getitem__(self, index: int) -> pb.NodeDef:
        expect(isinstance(index, SupportsIndex | slice), "a node's number (names go to node_map)", index)
        return self._proto.node[index]

    def __contains__(self, node: pb.NodeDef | str) -> bool:
        return names_of(node)[0] in self.node_map

    def as_graph_def(self) -> pb.GraphDef:
        records.refresh(self._proto)
        return self._internal_graphdef

    def read(self, filename: AnyPath) -> None:
        self._path = _path_of(filename)
        self._internal_graphdef = load_graphdef(self._path)
        remember(self._proto, self._path)

    def write(self, filename: AnyPath) -> None:
        check_destination(_path_of(filename), self._path)
        proto = copy_as(pb.GraphDef, self._proto)
        records.finish(proto)
        with atomic(Path(filename)) as scratch:
            scratch.write_bytes(proto.SerializeToString())

    def write_tensorboard(self, logdir: AnyPath) -> None:
        """Save the graph where TensorBoard's upload button, or Netron, can open it."""
        with atomic(_path_of(logdir) / "graph.pbtxt") as scratch:
            scratch.write_text(text_format.MessageToString(self.as_graph_def()), encoding="utf-8")

    @property
    def node_map(self) -> dict[str, pb.NodeDef]:
        key = ("nodes", len(self))
        if key not in self._cache:
            self._cache[key] = _NodeMap((node.name, node) for node in self._proto.node)
        nodes: dict[str, pb.NodeDef] = self._cache[key]
        return nodes

    @property
    def node_outputs(self) -> dict[str, list[pb.NodeDef]]:
        """The readers of each node that has any, whichever port they read."""
        key = ("readers", len(self))
        if key not in self._cache:
            self._cache[key] = defaultdict(list)
            for node in self._proto.node:
                for name in dict.fromkeys(sources_of(node)):
                    self._cache[key][name].append(node)
        readers: dict[str, list[pb.NodeDef]] = self._cache[key]
        return readers

    @property
    def graph_inputs(self) -> list[pb.NodeDef]:
        return [node for node in self._proto.node if node.op == "Placeholder"]

    @property
    def graph_outputs(self) -> list[pb.NodeDef]:
        read = read_nodes(self._proto)
        return [node for node in self._proto.node if node.name not in read and node.op not in ("Const", "NoOp")]

    def find_nodes_by_op(self, op: Patterns) -> list[pb.NodeDef]:
        return _by_op(self._proto.node, op)

    def find_nodes_by_name(self, name: Patterns) -> list[pb.NodeDef]:
        """Match a node's name with or without its namespaces."""
        return _by_name(self._proto.node, name)

    def find_nodes_by_path(self, path: Patterns) -> list[pb.NodeDef]:
        matches = _matcher(path)
        return [node for node in self._proto.node if matches(node.name)]

    def find_node_inputs(self, node: pb.NodeDef | str) -> list[pb.NodeDef]:
        nodes = self.node_map
        return [nodes[name] for name in sources_of(self._node(node)) if name in nodes]

    def find_node_inputs_by_name(self, node: pb.NodeDef | str, name: Patterns) -> list[pb.NodeDef]:
        return _by_name(self.find_node_inputs(node), name)

    def find_node_inputs_by_op(self, node: pb.NodeDef | str, op: Patterns) -> list[pb.NodeDef]:
        return _by_op(self.find_node_inputs(node), op)

    def find_node_chains_by_op(self, chain: Sequence[Patterns]) -> list[list[pb.NodeDef]]:
        """Runs of nodes with these ops, each feeding the next. There is one for each last node."""
        ending: dict[str, list[pb.NodeDef]] = {}
        for index, op in enumerate(listed(chain)):
            before, ending = ending, {}
            for node in self.find_nodes_by_op(op):
                runs = [before[name] for name in sources_of(node) if name in before]
                if index == 0:
                    ending[node.name] = [node]
                elif runs:
                    ending[node.name] = [*runs[0], node]
        return list(ending.values())

    def _node(self, node: pb.NodeDef | str) -> pb.NodeDef:
        (name,) = names_of([node])
        return self.node_map[source(name).node] if isinstance(node, str) else node


class DynamicGraph(StaticGraph):
    """A graph to search and edit."""

    def append(self, node: pb.NodeDef) -> None:
        self.extend([node])

    def extend(self, node_list: Iterable[pb.NodeDef]) -> None:
        self._internal_graphdef.node.extend([copy_as(pb.NodeDef, node) for node in listed(node_list)])

    def remove(self, nodes: Nodes, remove_exclusive_dependencies: bool = False) -> None:
        names = names_of(nodes)
        edits.remove(self._internal_graphdef, names, remove_exclusive_dependencies)

    def forward_inputs(self, nodes: Nodes) -> None:
        names = names_of(nodes)
        edits.forward_inputs(self._internal_graphdef, names)

    def collapse_namespaces(
        self,
        namespace_map: Mapping[str, pb.NodeDef | str],
        exclude_nodes: Nodes = (),
        unique_inputs: bool = True,
        *,
        outputs: Mapping[str, Nodes] | None = None,
    ) -> None:
        """Replace each namespace by its node. `outputs` gives, by plugin name, the tensor of each port."""
        for table in (namespace_map, outputs or {}):
            expect(isinstance(table, Mapping), "a dictionary", table)
        for key, node in namespace_map.items():
            if not isinstance(key, str) or not (isinstance(node, str) or is_message(node, pb.NodeDef)):
                raise InputError(f"The map's entry {key!r} must be a name with a node from create_plugin_node.")
        plugins = {key: copy_as(pb.NodeDef, self._node(node)) for key, node in namespace_map.items()}
        excluded = {source(name).node for name in names_of(exclude_nodes)}
        stated = {name: names_of(tensors) for name, tensors in (outputs or {}).items()}
        edits.collapse(self._internal_graphdef, plugins, excluded, unique_inputs, stated)


class _NoSuchNodeError(KeyError, UffmigError):
    """Scripts may catch it as a KeyError, so the search for near names waits until it is shown."""

    def __str__(self) -> str:
        name, nodes = self.args
        return f"The graph has no node {name}.{suggest(str(name), nodes)}"


class _NodeMap(dict[str, pb.NodeDef]):
    def __missing__(self, name: str) -> pb.NodeDef:
        raise _NoSuchNodeError(name, self.keys())
