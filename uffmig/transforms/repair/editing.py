"""What a rule is made of, and the tools with which it reads and rewrites one node."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.targets import Target
from uffmig.core.tensors import Array
from uffmig.formats.onnx_graphs import subgraphs
from uffmig.transforms.repair.constants import Constants, sizes_of, weights_of
from uffmig.transforms.repair.facts import Fact

BOOL, FLOAT, INT32, INT64 = ir.DataType.BOOL, ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64
INEXACT = "integers past 2^24 lose digits in float32"  # the caveat of a rewrite through floats
NEEDS_SIZES = "it can be rewritten only for fixed sizes; give them with --shape"
ORIGIN = "uffmig.origin"  # in a new node's `meta`: the name of the user's node that it stands for


class UnsoundModelError(Exception):
    """The model contradicts itself. Whoever catches this adds the file's name."""


@dataclass(frozen=True)
class Fault:
    """A rule's match. With `mend`, `remedy` says what the rewrite does; without, what the user can do."""

    fact: Fact
    remedy: str
    mend: Callable[[], None] | None = None
    detail: str = ""
    caveat: str = ""  # where the rewrite is not exact
    subject: str = ""  # a binding or tensor, for a fault that is no one node's


@dataclass
class Scene:
    """One model on its way to one target."""

    model: ir.Model
    target: Target
    faults_in: Callable[[Scene, ir.Graph], list[Fault]]
    plugin_libs: Sequence[Path]  # which may hold any unknown op
    padded: dict[str, tuple[int, str]] = field(default_factory=dict)  # output: its padded axis, and its count's name
    surveyed: dict[ir.Graph, list[Fault]] = field(default_factory=dict)  # by `faults_in`, since the last rewrite
    _counters: dict[str, Iterator[int]] = field(default_factory=lambda: defaultdict(lambda: itertools.count(1)))

    def __post_init__(self) -> None:
        self.given_tensors = {value.name for node in self.model.graph for value in node.outputs}  # what -O can name
        self.forget_constants()

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("", 1)

    def forget_constants(self) -> None:
        self.constants = Constants(self.opset)
        self.surveyed.clear()

    @functools.cached_property
    def has_free_sizes(self) -> bool:
        return any(sizes_of(value) is None for value in self.model.graph.inputs)

    def values(self) -> Iterator[ir.Value]:
        for graph in self.model.graphs():
            yield from dict.fromkeys((*graph.inputs, *graph.initializers.values()))
            yield from (value for node in graph for value in node.outputs)

    @functools.cached_property
    def _taken(self) -> set[str | None]:
        return {value.name for value in self.values()} | {node.name for node in self.model.graph.all_nodes()}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}__{next(self._counters[wanted])}"
        self._taken.add(name)
        return name


class Writer:
    """Emits nodes in the model's opset, which is 11 or later, in front of `before` or else at the graph's end."""

    def __init__(self, scene: Scene, graph: ir.Graph, before: ir.Node | None, origin: str) -> None:
        self.scene, self.graph, self.origin, self._before = scene, graph, origin, before
        self._made: set[ir.Value] = set()

    def add(self, node: ir.Node) -> Sequence[ir.Value]:
        node.name = self.scene.fresh(f"{self.origin}/{node.op_type}")
        node.meta.setdefault(ORIGIN, self.origin)
        for value in node.outputs:
            if value.name != "":  # an optional output that is left out
                value.name = self.scene.fresh(f"{node.name}:{value.index()}")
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
        if "axes" in onnx.defs.get_schema(op, self.scene.opset).attributes:
            return self.op(op, value, axes=list(axes), **attrs)
        return self.op(op, value, self.const(axes), **attrs)


class Site(Writer):
    """A node that a rule looks at."""

    def __init__(self, scene: Scene, node: ir.Node) -> None:
        assert node.graph is not None
        super().__init__(scene, node.graph, node, label_of(node))
        self.node = node

    def input(self, at: int) -> ir.Value:
        value = self.optional(at)
        assert value is not None  # the sweep passes over nodes that lack a required input
        return value

    def optional(self, at: int) -> ir.Value | None:
        return self.node.inputs[at] if at < len(self.node.inputs) else None

    @property
    def inputs(self) -> list[ir.Value]:
        return [value for value in self.node.inputs if value is not None]

    def known(self, at: int) -> Array | None:
        return self.scene.constants.of(self.optional(at))

    def folded(self, value: ir.Value | None) -> Array | None:
        return weights_of(value, self.scene.opset)

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attributes[name].value if name in self.node.attributes else default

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


Rule = Callable[[Site], Fault | None]
ModelRule = Callable[[Scene], Iterator[Fault]]
RULES: dict[str, list[tuple[Fact | None, Rule]]] = defaultdict(list)
MODEL_RULES: list[ModelRule] = []


def rule(fact: Fact | None, *ops: str) -> Callable[[Rule], Rule]:
    """Look at the nodes of these ops, for the targets that `fact` binds. With None, the match names its own."""

    def register(match: Rule) -> Rule:
        for op in ops:
            RULES[op].append((fact, match))
        return match

    return register


def model_rule(match: ModelRule) -> ModelRule:
    MODEL_RULES.append(match)
    return match


def label_of(node: ir.Node) -> str:
    """What the user calls the node. One without a name goes by its output."""
    if not node.name:  # kept, since a rewrite may rename the output
        node.meta.setdefault(ORIGIN, next((value.name for value in node.outputs if value.name), node.op_type))
    return str(node.meta.get(ORIGIN, node.name))


def is_integer(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer()
