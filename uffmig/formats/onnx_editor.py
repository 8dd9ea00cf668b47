"""The one way to edit an ONNX model: new names, new nodes, the replacing of a node, and the removal of dead ones."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import subgraphs

BOOL, INT64 = ir.DataType.BOOL, ir.DataType.INT64
ORIGIN = "uffmig.origin"  # in a new node's `meta`: the name of the user's node that it stands for


class Editor:
    """Adds to a model under names that nothing else has."""

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self._listed: list[ir.Value] | None = None

    @property
    def graph(self) -> ir.Graph:
        return self.model.graph

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("", 1)

    def values(self) -> Iterator[ir.Value]:
        return self._walk_values() if self._listed is None else iter(self._listed)

    @contextlib.contextmanager
    def only_reading(self) -> Iterator[None]:
        """Nothing in this block edits the model, so one walk over its values serves all who ask."""
        self._listed = list(self._walk_values())
        try:
            yield
        finally:
            self._listed = None

    def _walk_values(self) -> Iterator[ir.Value]:
        pending = [self.graph]
        while pending:
            graph, inner = pending.pop(), []
            yield from dict.fromkeys((*graph.inputs, *graph.initializers.values()))
            for node in graph:
                yield from node.outputs
                inner += subgraphs(node)
            pending += reversed(inner)

    @functools.cached_property
    def _taken(self) -> set[str | None]:
        return {value.name for value in self.values()} | {node.name for node in self.model.graph.all_nodes()}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}__{next(self._counters[wanted])}"
        self._taken.add(name)
        return name

    def constant(self, name: str, array: Array) -> ir.Value:
        """An initializer of the main graph."""
        self.model.ir_version = max(self.model.ir_version, 4)  # before it, each had to be an input too
        tensor = ir.Tensor(array, name=self.fresh(name))
        value = ir.Value(name=tensor.name, shape=tensor.shape, type=ir.TensorType(tensor.dtype), const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def node(self, op: str, inputs: Sequence[ir.Value], suffix: str, dtype: ir.DataType, **attrs: Any) -> ir.Node:
        """A node, not yet in the graph, whose result has the shape of its first input."""
        name = self.fresh(f"{inputs[0].name}/{suffix}")
        result = ir.Value(name=name, shape=inputs[0].shape, type=ir.TensorType(dtype))
        return ir.node(op, inputs, attrs, outputs=[result], name=name)

    def forget_stray_readers(self) -> None:
        """Nodes that an earlier pass dropped may still count as readers."""
        for value in self.values():
            for node, at in value.uses():
                if node.graph is None:
                    node.replace_input_with(at, None)

    def drop_unused(self) -> None:
        """TensorRT parses the nodes that nothing reads, too. Unread outputs keep their names, which it needs."""
        from onnx_ir.passes.common import RemoveUnusedNodesPass

        names = {value: value.name for node in self.graph.all_nodes() for value in node.outputs}
        RemoveUnusedNodesPass()(self.model)
        for value, name in names.items():
            if value.name != name:
                value.name = name

    def drop_replaced_weights(self) -> None:
        """As `drop_unused`, and also the unread constants that an old exporter listed as inputs."""
        self.forget_stray_readers()
        self.drop_unused()
        for value in list(self.graph.inputs):
            if value.is_initializer() and not value.uses() and not value.is_graph_output():
                self.graph.inputs.remove(value)
                del self.graph.initializers[value.name or ""]


class Writer:
    """Emits nodes in the model's opset, which is 11 or later, in front of `before` or else at the graph's end."""

    def __init__(self, editor: Editor, graph: ir.Graph, before: ir.Node | None, origin: str) -> None:
        self.editor, self.graph, self.origin, self._before = editor, graph, origin, before
        self._made: set[ir.Value] = set()

    def add(self, node: ir.Node) -> Sequence[ir.Value]:
        node.name = self.editor.fresh(f"{self.origin}/{node.op_type}")
        node.meta.setdefault(ORIGIN, self.origin)
        for value in node.outputs:
            if value.name != "":  # an optional output that is left out
                value.name = self.editor.fresh(f"{node.name}:{value.index()}")
        if self._before is None:
            self.graph.append(node)
        else:
            self.graph.insert_before(self._before, node)
        self._made.update(node.outputs)
        return node.outputs

    def op(self, op: str, *inputs: ir.Value | None, **attrs: Any) -> ir.Value:
        return self.add(ir.node(op, inputs, attrs))[0]

    def const(self, values: Any, dtype: ir.DataType | None = INT64) -> ir.Value:
        if dtype == ir.DataType.STRING:
            raise TypeError("it computes on strings")
        tensor = ir.Tensor(np.asarray(values, dtype.numpy() if dtype else None))
        value = self.op("Constant", value=tensor)
        value.dtype, value.shape = tensor.dtype, ir.Shape(tensor.shape.numpy())
        return value

    def cast(self, value: ir.Value, dtype: ir.DataType) -> ir.Value:
        if value.dtype == dtype:
            return value
        if dtype == BOOL and value.dtype:  # older releases cannot cast numbers to BOOL
            result = self.op("Not", self.op("Equal", value, self.const(0, value.dtype)))
        else:
            result = self.op("Cast", value, to=int(dtype))
        result.dtype, result.shape = dtype, value.shape
        return result

    def along(self, op: str, value: ir.Value, axes: Sequence[int], **attrs: Any) -> ir.Value:
        """For the ops whose axes moved from an attribute to an input."""
        if "axes" in onnx.defs.get_schema(op, self.editor.opset).attributes:
            return self.op(op, value, axes=list(axes), **attrs)
        return self.op(op, value, self.const(axes), **attrs)


class Replacement(Writer):
    """Emits the nodes that take one node's place."""

    def __init__(self, editor: Editor, node: ir.Node) -> None:
        assert node.graph is not None
        super().__init__(editor, node.graph, node, label_of(node))
        self.node = node

    def again(self, *inputs: ir.Value | None, **attrs: Any) -> Sequence[ir.Value]:
        """The same op on other inputs."""
        settings = dict(self.node.attributes) | attrs
        return self.add(ir.node(self.node.op_type, inputs, settings, num_outputs=len(self.node.outputs)))

    def replace(self, *results: ir.Value) -> None:
        """The results take the names and the readers of the node's outputs."""
        for old, new in zip(self.node.outputs, results, strict=True):
            if not old.name:  # an optional output that is left out
                continue
            new = new if new in self._made else self.op("Identity", new)
            self._made.remove(new)
            new.type, new.shape = old.type or new.type, new.shape if old.shape is None else old.shape
            old.replace_all_uses_with(new, replace_graph_outputs=True)
            new.name = old.name
        for inner in (node for graph in subgraphs(self.node) for node in graph.all_nodes()):
            for at in range(len(inner.inputs)):  # or the outer tensors would still count them as readers
                inner.replace_input_with(at, None)
        self.graph.remove(self.node, safe=True)


def infer_types(model: ir.Model) -> None:
    from onnx_ir.passes.common import ShapeInferencePass

    if any(value.dtype is None for node in model.graph for value in node.outputs):
        ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)


def label_of(node: ir.Node) -> str:
    """What the user calls the node. One without a name goes by its output."""
    if not node.name:  # kept, since a rewrite may rename the output
        node.meta.setdefault(ORIGIN, next((value.name for value in node.outputs if value.name), node.op_type))
    return str(node.meta.get(ORIGIN, node.name))
