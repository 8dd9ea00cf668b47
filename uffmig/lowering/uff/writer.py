"""Walk a source graph back from its outputs, writing a UFF node for each op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from uffmig.core.errors import SLIPS, NodeError
from uffmig.core.registry import Registry
from uffmig.core.tensors import Array, Port
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_editor import Editor, new_file
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.failures import explain_failure
from uffmig.frontend.graph import Graph, constant_of, name_of, port_of, spec_of, through_stand_ins
from uffmig.frontend.maps.edges import full
from uffmig.lowering.attributes import every_attribute_read
from uffmig.lowering.tensor import Tensor

Facts = dict[Port, Tensor]  # shapes and constants, as far as lowering could tell
Pairs = list[tuple[str, str]]  # a node's name, and what is said of it
OpWriter = Callable[["Writer", ir.Node], None]

OP_WRITERS: Registry[OpWriter] = Registry()
writes = OP_WRITERS.register
_INTEGER_WIDTHS = ("out_type", "output_type")  # UFF has one kind of integer
TO_ONNX = "Convert to ONNX instead, or put this node inside a plugin."


@dataclass
class Remarks:
    notes: Pairs = field(default_factory=list)
    blockers: Pairs = field(default_factory=list)


class Writer:
    """Inputs that name a multi-output node come out as `node:N`, for `bind_ports` to restructure."""

    def __init__(self, graph: Graph, facts: Facts, input_shapes: Mapping[str, tuple[int, ...] | None]) -> None:
        self.graph, self.facts, self.input_shapes = graph, facts, input_shapes
        self.editor = Editor(new_file(), [*graph.nodes, *(port.node for port in facts)])
        self.notes: Pairs = []
        self.blockers: Pairs = []
        self._pending: list[ir.Node] = []
        self._seen: set[ir.Node] = set()

    def write(self) -> None:
        for index, (port, value) in enumerate(self.graph.outputs):
            text = self._name(through_stand_ins(value))
            if Port.parse(text).node != port.node and text != port.node:  # a pruned node keeps its name as a binding
                text = self.editor.add(port.tensor_name, "Identity", [text])
            self.editor.add(self.editor.fresh(f"{MARKER}_{index}"), MARKER, [text])
        live = set(self.graph.live_nodes())
        for node in reversed(self.graph.nodes.values()):  # written first, so that the inputs keep their order
            if node.op_type == "Placeholder" and node in live:
                self._name(node.outputs[0])
        while self._pending:
            node = self._pending.pop()
            spec = spec_of(node)
            try:
                if spec.refusal:
                    raise NodeError(spec.refusal)
                is_builtin = node.op_type in OP_WRITERS and (not spec.plugin or spec.op in ("ConcatV2", "Placeholder"))
                write = OP_WRITERS[node.op_type] if is_builtin else write_custom
                with every_attribute_read(node, _INTEGER_WIDTHS):
                    write(self, node)
            except NodeError as error:
                self.blockers.append((spec.name, str(error)))
                self.refer(inputs(node))  # so that every blocker is listed
            except SLIPS as error:
                self.blockers.append((spec.name, explain_failure(error, spec.attrs, is_plugin=spec.plugin)))

    def ref(self, value: ir.Value) -> str:
        """The input text for a value. As in NVIDIA's converter, one Identity is skipped."""
        value = through_stand_ins(value)
        node = producer(value)
        if node.op_type == "Identity" and node.inputs:
            value = through_stand_ins(inputs(node)[0])
        return self._name(value)

    def refer(self, values: Iterable[ir.Value]) -> list[str]:
        return [self.ref(value) for value in values]

    def emit(self, node: ir.Node, operation: str, arguments: Iterable[str] | None = None, /, **fields: Any) -> None:
        """Without `arguments`, it reads what the node reads."""
        self.editor.add(name_of(node), operation, self.refer(inputs(node)) if arguments is None else arguments, fields)

    def helper(
        self, node: ir.Node, operation: str, arguments: Iterable[str], result: Tensor | None, **fields: Any
    ) -> str:
        name = self.editor.fresh(f"{name_of(node)}/{operation}")
        if result:
            self.facts[Port(name)] = result
        return self.editor.add(name, operation, arguments, fields)

    def fact(self, value: ir.Value) -> Tensor | None:
        return self.facts.get(port_of(value))

    def known(self, value: ir.Value) -> Array | None:
        fact = self.fact(value)
        return constant_of(value) if fact is None else fact.const

    def constant(self, value: ir.Value, what: str) -> Any:
        """A value that UFF stores in a field, as a number or a list."""
        array = self.known(value)
        if array is None:
            raise NodeError(f"UFF needs its {what} to be constant. Give the input's size with --shape. {TO_ONNX}")
        return array.tolist()

    def rank(self, value: ir.Value, default: int | None = None) -> int:
        fact = self.fact(value)
        if fact:
            return fact.rank
        if default is None:
            raise NodeError("UFF can express it only where the shapes are known. Give them with --shape.")
        return default

    def _name(self, value: ir.Value) -> str:
        node = producer(value)
        if node not in self._seen:
            self._seen.add(node)
            self._pending.append(node)
        port = port_of(value)
        is_plain_norm = node.op_type.startswith("FusedBatchNorm") and not port.number  # the others serve only training
        return port.node if len(node.outputs) == 1 or is_plain_norm else full(port)


def write_custom(writer: Writer, node: ir.Node) -> None:
    """A plugin, or a TensorFlow op that UFF lacks: the parser looks for a plugin of that name."""
    spec = spec_of(node)
    if spec.op in ("Switch", "Merge", "Enter", "Exit", "NextIteration") or spec.op.startswith("Var"):
        raise NodeError(f"UFF has no loops, run-time branches or variables, so no {spec.op}. Freeze the graph without.")
    spec.read_attrs = tuple(spec.stored_attrs)  # the node keeps them all
    is_plain = not spec.plugin and spec.replaced is None and spec.port_count == 1
    array = writer.known(node.outputs[0]) if is_plain else None
    if array is None:
        writer.editor.add(spec.name, f"_{spec.op}", writer.refer(inputs(node)), spec.stored_attrs)
    else:  # no plugin is needed for a constant
        writer.editor.constant(spec.name, array)
