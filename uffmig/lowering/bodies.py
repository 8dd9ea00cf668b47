"""The subgraph of a Loop or an If, while the model is being made.

It reads the outer graph only through stand-ins, for which its node has extra inputs. So each pass over a list of nodes
sees who reads what, without looking inside. Assembly opens the bodies last.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import onnx_ir as ir

from uffmig.lowering.builder import Builder
from uffmig.lowering.tensor import Tensor


@dataclass
class Body:
    inputs: list[ir.Value] = field(default_factory=list)
    nodes: list[ir.Node] = field(default_factory=list)
    outputs: list[ir.Value] = field(default_factory=list)
    stand_ins: dict[ir.Value, ir.Value] = field(default_factory=dict)  # for each outer value

    def capture(self, outer: Tensor) -> Tensor:
        if outer.const is not None:
            return outer
        value = outer.value
        stand_in = self.stand_ins.setdefault(value, ir.Value(name=value.name, shape=value.shape, type=value.type))
        return replace(outer, value=stand_in)


def add_with_bodies(
    b: Builder, op: str, inputs: Sequence[Tensor | None], bodies: dict[str, Body], outputs: Sequence[Tensor]
) -> None:
    own = [None if tensor is None else tensor.value for tensor in inputs]
    captured = [value for body in bodies.values() for value in body.stand_ins]
    node = ir.node(op, [*own, *captured], outputs=[tensor.value for tensor in outputs])
    node.meta["bodies"] = bodies
    b.nodes.append(node)


def bodies_of(node: ir.Node) -> dict[str, Body]:
    if node.op_type not in ("If", "Loop"):  # a first look at `meta` allocates it
        return {}
    bodies: dict[str, Body] = node.meta.get("bodies", {})
    return bodies
