"""The source graph: `onnx_ir` nodes with TensorFlow's ops and meanings.

An edge is an `ir.Value`, which knows its producer and its port. Readers describe nodes as `Spec`s
and call `link`; from there on no `name:N` text exists.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import InputError, NodeError
from uffmig.core.findings import Finding, group_findings
from uffmig.core.limits import MAX_PORTS, check_edge_count
from uffmig.core.stock import NAMESAKES, STOCK_PLUGINS, stock_port_count
from uffmig.core.tensors import Array, Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.replaced import Replaced
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.user_plugins import USER_LOWERINGS

DOMAIN = "org.tensorflow"

_REQUIRED: Any = object()
PORT_COUNT_ATTRS = {"Split": "num_split", "SplitV": "num_split", "Unpack": "num", "ShapeN": "N"}
TWO_PORTS = {"TopKV2", "TopK", "ListDiff"}


@dataclass(slots=True)
class Spec:
    """A node as a reader describes it. `inputs` and `after` are spent once the graph is linked."""

    name: str
    op: str
    inputs: list[Port] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    after: list[str] = field(default_factory=list)
    stored_attrs: dict[str, Any] = field(default_factory=dict)  # of a custom node, with their type suffixes
    plugin: bool = False
    replaced: Replaced | None = None
    ports: int | None = None  # where the op does not tell how many outputs it has
    ports_lost: bool = False
    is_as_it_lay: bool = False  # its result is the old engine's data, in which a feature map is channels-first
    stands_for: Port | None = None  # of an input: the inner tensor of the file that it replaces
    read_attrs: tuple[str, ...] = ()  # since its handler began
    has_foreign_type: bool = False  # such as strings, which is then its refusal
    # Both are reported only if an output turns out to need the node.
    refusal: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_stock(self) -> bool:
        """Whether a published definition holds. For a common name, only if nothing hints at another plugin."""
        if self.op not in NAMESAKES:
            return self.op in STOCK_PLUGINS
        has_own_fields = bool(self.attrs.keys() - NAMESAKES[self.op].keys() - {"dtype"})
        return self.replaced is None and self.op not in USER_LOWERINGS and not has_own_fields

    @property
    def port_count(self) -> int:
        """How many outputs the op has, not counting those that only training reads."""
        if INDEX_ATTR in self.attrs:
            return 1
        if self.ports:
            return self.ports
        stock = stock_port_count(self.op, self.attrs)
        if stock:
            return stock
        if self.op == "Softargmax" and self.is_stock:
            return 2
        if self.replaced and self.replaced.outputs:
            return len(self.replaced.outputs)
        if self.op == "IdentityN":
            return max(len(self.inputs), 1)
        count = self.attrs.get(PORT_COUNT_ATTRS.get(self.op, ""), 2 if self.op in TWO_PORTS else 1)
        return count if isinstance(count, int) and count > 0 else 1


class SourceNode(ir.Node):
    """TensorFlow's attributes (bools, types, shapes of unknown rank) do not all fit ONNX's kinds: `spec` has them."""

    __slots__ = ("controls", "spec")
    last_edit: ClassVar[object] = None  # a new one for each change of an edge, in any graph

    def __init__(self, spec: Spec, arguments: Iterable[ir.Value], outputs: Sequence[ir.Value]) -> None:
        super().__init__(DOMAIN, spec.op, arguments, outputs=outputs, name=spec.name)
        self.spec = spec
        self.controls: Sequence[ir.Node] = ()

    def replace_input_with(self, index: int, value: Any) -> None:
        super().replace_input_with(index, value)
        SourceNode.last_edit = object()


@dataclass
class Graph:
    path: Path
    format: str
    nodes: dict[str, ir.Node]
    op_counts: dict[str, int] = field(default_factory=dict)
    outputs: list[tuple[Port, ir.Value]] = field(default_factory=list)
    notes: list[tuple[str, str]] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    rerouted: dict[ir.Value, ir.Value] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()
    _walked: tuple[object, list[ir.Node]] = field(default=(None, []), repr=False)  # a state, and its live nodes

    def value(self, port: Port) -> ir.Value:
        return self.nodes[port.node].outputs[port.number]

    def copy(self) -> Graph:
        """Of a graph as it was read. The two share their constants, and nothing else."""
        specs = [
            replace(spec, attrs=dict(spec.attrs), notes=list(spec.notes)) for spec in map(spec_of, self.nodes.values())
        ]
        twin = link(self.path, self.format, specs)
        twin.op_counts, twin.notes, twin.blockers = self.op_counts, list(self.notes), list(self.blockers)
        twin.outputs = [(port, twin.value(port)) for port, _ in self.outputs]
        return twin

    def live_nodes(self, *, controls: bool = False) -> list[ir.Node]:
        """The nodes that the outputs need, each after its inputs. A while loop is cut at its back edge."""
        if controls:
            return self._walk(controls=True)
        state = SourceNode.last_edit, list(self.outputs)
        if state != self._walked[0]:  # each step of surgery asks, and most change nothing
            self._walked = state, self._walk(controls=False)
        return list(self._walked[1])

    def _walk(self, *, controls: bool) -> list[ir.Node]:
        order: list[ir.Node] = []
        is_done: dict[ir.Node, bool] = {}  # of each node that was entered
        stack = [producer(value) for _, value in reversed(self.outputs)]
        loop_bodies: list[ir.Node] = []
        while stack or loop_bodies:
            node = (stack or loop_bodies).pop()
            if node in is_done:
                if not is_done[node]:  # its inputs are done
                    is_done[node] = True
                    order.append(node)
                continue
            is_done[node] = False
            stack.append(node)
            needs: list[Any] = [value.producer() for value in node.inputs if value is not None]
            if controls:
                needs += after(node)
            if node.op_type == "NextIteration":
                loop_bodies += needs
                continue
            for need in reversed(needs):
                if need not in is_done:
                    stack.append(need)
                elif not is_done[need]:
                    raise InputError(f"{self.path} is damaged: node {need.name} depends on itself. Export it again.")
        return order

    def reroute(self, replacements: dict[ir.Value, ir.Value]) -> None:
        """Make every reader of a key read its value instead. Outputs keep their names."""
        for old, new in replacements.items():
            for reader, index in list(old.uses()):
                reader.replace_input_with(index, new)
        self.rerouted |= replacements
        self.outputs = [(port, replacements.get(value, value)) for port, value in self.outputs]


def link(path: Path, file_format: str, specs: Sequence[Spec]) -> Graph:
    """Join the nodes of a file into a graph, refusing names that are repeated or lead nowhere."""
    counts = {spec.name: spec.port_count for spec in specs}
    faults = [(name, "two nodes have this name") for name, count in Counter(s.name for s in specs).items() if count > 1]
    for spec in specs:
        for port in [*spec.inputs, *map(Port, spec.after)]:
            if port.node in counts:
                counts[port.node] = max(counts[port.node], port.number + 1)
            else:
                faults.append((spec.name, f"reads {port.node}, which is not in the file"))
    faults += [(name, f"has more than {MAX_PORTS} outputs") for name, count in counts.items() if count > MAX_PORTS]
    if faults:
        raise InputError(f"{path} is incomplete or damaged. Copy or export it again.", group_findings(faults))
    check_edge_count(path, max(sum(counts.values()), sum(len(spec.inputs) for spec in specs)))

    values = {name: _outputs(name, count) for name, count in counts.items()}
    nodes: dict[str, ir.Node] = {
        spec.name: SourceNode(spec, [values[port.node][port.number] for port in spec.inputs], values[spec.name])
        for spec in specs
    }
    for spec in specs:
        if spec.after:
            as_source(nodes[spec.name]).controls = [nodes[name] for name in spec.after]
    return Graph(path, file_format, nodes, plugins=tuple(sorted({spec.op for spec in specs if spec.plugin})))


def new_node(name: str, op: str, arguments: Iterable[ir.Value] = (), **attrs: Any) -> ir.Value:
    """Make a node with one output, and return that output."""
    return new_multi_node(name, op, arguments, 1, **attrs).outputs[0]


def new_multi_node(name: str, op: str, arguments: Iterable[ir.Value], count: int, **attrs: Any) -> SourceNode:
    return SourceNode(Spec(name, op, attrs=attrs, ports=count), arguments, _outputs(name, count))


def _outputs(name: str, count: int) -> list[ir.Value]:
    return [ir.Value(name=Port(name, number).tensor_name) for number in range(count)]


def as_source(node: ir.Node) -> SourceNode:
    assert isinstance(node, SourceNode)
    return node


def spec_of(node: ir.Node) -> Spec:
    assert isinstance(node, SourceNode)
    return node.spec


def name_of(node: ir.Node) -> str:
    return spec_of(node).name


def attr(node: ir.Node, name: str, default: Any = _REQUIRED) -> Any:
    spec = spec_of(node)
    if name not in spec.read_attrs:
        spec.read_attrs += (name,)
    value = spec.attrs.get(name)
    if value is None and default is _REQUIRED:
        raise NodeError(f"{node.op_type} lacks its attribute `{name}`. Convert the frozen graph as it was exported.")
    return default if value is None else value


def after(node: ir.Node) -> Sequence[ir.Node]:
    """The node's control inputs."""
    return as_source(node).controls


def port_of(value: ir.Value) -> Port:
    return Port(name_of(producer(value)), value.index() or 0)


def through_stand_ins(value: ir.Value) -> ir.Value:
    """An IdentityN stands in for a plugin that gave way to its subgraph."""
    while producer(value).op_type == "IdentityN":
        value = inputs(producer(value))[value.index() or 0]
    return value


def origin(value: ir.Value) -> ir.Node:
    """The node that computes a value, looking through Identity nodes."""
    return producer(unaliased(value))


def unaliased(value: ir.Value) -> ir.Value:
    while producer(value).op_type == "Identity" and producer(value).inputs:
        value = inputs(producer(value))[0]
    return value


def constant_of(value: ir.Value) -> Array | None:
    node = origin(value)
    array = attr(node, "value", None) if node.op_type == "Const" else None
    return array if isinstance(array, np.ndarray) else None


def readers(nodes: Iterable[ir.Node]) -> dict[ir.Value, list[ir.Node]]:
    """Who reads each value, among `nodes` alone: `Value.uses` also counts nodes that were cut off."""
    found: dict[ir.Value, list[ir.Node]] = {}
    for node in nodes:
        for value in inputs(node):
            found.setdefault(value, []).append(node)
    return found
