"""What a rule is made of, and the tools with which it reads and rewrites one node."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.targets import Target
from uffmig.core.tensors import Array
from uffmig.formats.onnx_editor import Editor, Replacement
from uffmig.formats.onnx_graphs import inputs
from uffmig.transforms.repair.constants import Constants, Weights, sizes_of
from uffmig.transforms.repair.facts import Fact

BOOL, FLOAT, INT32, INT64 = ir.DataType.BOOL, ir.DataType.FLOAT, ir.DataType.INT32, ir.DataType.INT64
INT8, UINT8 = ir.DataType.INT8, ir.DataType.UINT8
QDQ = ("QuantizeLinear", "DequantizeLinear")
INEXACT = "integers past 2^24 lose digits in float32"  # the caveat of a rewrite through floats
NEEDS_SIZES = "it can be rewritten only for fixed sizes; give them with --shape"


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


class Scene(Editor):
    """One model on its way to one target."""

    def __init__(
        self,
        model: ir.Model,
        target: Target,
        faults_in: Callable[[Scene, ir.Graph], list[Fault]],
        plugin_libs: Sequence[Path],
    ) -> None:
        super().__init__(model)
        self.target, self.faults_in = target, faults_in
        self.plugin_libs = plugin_libs  # which may hold any unknown op
        self.padded: dict[str, tuple[int, str]] = {}  # output: its padded axis, and its count's name
        self.surveyed: dict[ir.Graph, list[Fault]] = {}  # by `faults_in`, since the last rewrite
        self.copied_nodes = 0  # by the rules that split a node with subgraphs
        self.given_tensors = {value.name for node in model.graph for value in node.outputs}  # what -O can name
        self.forget_constants()

    def rename_all(self, copy: ir.Graph) -> None:
        """Give the nodes and tensors of a copied subgraph names of their own."""
        for graph in (copy, *copy.subgraphs()):
            made = [value for node in graph for value in node.outputs]
            named: list[ir.Node | ir.Value] = [*graph, *graph.inputs, *graph.initializers.values(), *made]
            for each in named:
                if each.name:
                    each.name = self.fresh(each.name)

    def forget_constants(self) -> None:
        self.constants = Constants(self.opset)
        self.surveyed.clear()

    @functools.cached_property
    def has_free_sizes(self) -> bool:
        return any(sizes_of(value) is None for value in self.graph.inputs)


class Site(Replacement):
    """A node that a rule looks at."""

    def __init__(self, scene: Scene, node: ir.Node) -> None:
        super().__init__(scene, node)
        self.scene = scene

    def input(self, at: int) -> ir.Value:
        value = self.optional(at)
        assert value is not None  # the sweep passes over nodes that lack a required input
        return value

    def optional(self, at: int) -> ir.Value | None:
        return self.node.inputs[at] if at < len(self.node.inputs) else None

    @property
    def inputs(self) -> list[ir.Value]:
        return inputs(self.node)

    @property
    def has_more_outputs(self) -> bool:
        return any(value.name for value in self.node.outputs[1:])

    def rank(self, at: int = 0) -> int | None:
        shape = self.input(at).shape
        return None if shape is None else len(shape)

    def known(self, at: int, default: object = None) -> Array | None:
        """An input's value, if it is small and the same on every run. `default` serves where it is left out."""
        if default is not None and self.optional(at) is None:
            return np.array(default)
        return self.scene.constants.of(self.optional(at))

    def folded(self, value: ir.Value | None) -> Array | None:
        return Weights(self.scene.opset).of(value)

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attributes[name].value if name in self.node.attributes else default

    def set_attr(self, name: str, value: int | str | list[int]) -> None:
        self.node.attributes.add(ir.convenience.convert_attribute(name, value))

    def set_input(self, at: int, value: ir.Value) -> None:
        self.node.resize_inputs(max(len(self.node.inputs), at + 1))
        self.node.replace_input_with(at, value)

    def forget(self, *attributes: str) -> None:
        for name in attributes:
            del self.node.attributes[name]

    def replace_by_cast(self, result: ir.Value, computed_in: ir.DataType, wanted: ir.DataType | None) -> None:
        """End a rewrite that computes in another type than the node's."""
        result.dtype = computed_in
        self.replace(self.cast(result, wanted or computed_in))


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


def is_integer(value: ir.Value) -> bool:
    return value.dtype is not None and value.dtype.is_integer()


def inexact_in_floats(dtype: ir.DataType) -> str:
    """The caveat, if float32 cannot hold every value of the type."""
    return INEXACT if dtype.is_integer() and dtype.bitwidth > 16 else ""


def is_read(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()


def swapping(rank: int, one: int, other: int) -> list[int]:
    """The permutation that exchanges two axes."""
    order = list(range(rank))
    order[one], order[other] = order[other], order[one]
    return order
