"""Resolve `tf.cond` switches whose condition is a constant or a training flag."""

from __future__ import annotations

import re

import numpy as np
import onnx_ir as ir

from uffmig.core.walks import reach
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, after, attr, constant_of, name_of, new_node

_TRAINING_NAME = re.compile(r"(?<!cons)train(?!ed)|learning_phase", re.IGNORECASE)  # not "constraint", or "pretrained"
_SAME_TRUTH = ("Identity", "Squeeze", "Cast", "StopGradient")
_FLAGS = ("Placeholder", "PlaceholderWithDefault")

Flags = dict[ir.Node, bool]


def resolve_branches(graph: Graph) -> dict[str, bool]:
    """Keep the branch that inference takes. Returns the value given to each flag."""
    nodes = graph.live_nodes(controls=True)
    conditions = [_condition(node) for node in nodes]
    roots = dict.fromkeys(_root(condition)[0] for condition in conditions if condition is not None)
    if not roots:
        return {}
    flags = _choose_flags(graph, nodes, [root for root in roots if _is_flag(root)])
    replacements = _propagate(nodes, flags)
    for flag, value in flags.items():
        dtype = attr(flag, "dtype", bool)
        replacements[flag.outputs[0]] = new_node(name_of(flag), "Const", value=np.array(value, dtype))
        graph.notes.append((name_of(flag), f"This flag is fixed to {value}, and the other branch is removed."))
    graph.reroute(replacements)
    return {name_of(flag): value for flag, value in flags.items()}


def _condition(node: ir.Node) -> ir.Value | None:
    if node.op_type == "Switch" and len(node.inputs) > 1:
        return node.inputs[1]
    if node.op_type in ("Select", "SelectV2") and len(node.inputs) == 3:
        return node.inputs[0]
    return None


def _root(condition: ir.Value) -> tuple[ir.Node, bool]:
    """The node that decides a condition, and whether its truth is inverted on the way."""
    node, inverted = producer(condition), False
    while node.op_type in (*_SAME_TRUTH, "Switch", "LogicalNot") and node.inputs:
        inverted ^= node.op_type == "LogicalNot"
        node = producer(inputs(node)[0])
    return node, inverted


def _is_flag(node: ir.Node) -> bool:
    default = _stated(node)
    is_truth = default is None or default in (0, 1)  # any other number may be computed with
    return node.op_type in _FLAGS and is_truth and attr(node, "shape", ()) in ((), [], (1,), [1])


def _stated(node: ir.Node) -> float | None:
    """The number in a constant, or in a flag's default."""
    has_default = node.op_type == "PlaceholderWithDefault" and node.inputs
    value = constant_of(inputs(node)[0] if has_default else node.outputs[0])
    return value.item() if value is not None and value.size == 1 else None


def _choose_flags(graph: Graph, nodes: list[ir.Node], candidates: list[ir.Node]) -> Flags:
    """Give each flag the value under which less training work is left; its default or its name breaks a tie."""
    flags = {flag: bool(_stated(flag)) for flag in candidates}
    for flag in candidates:
        if_false, if_true = (_training_work(graph, nodes, flags | {flag: value}) for value in (False, True))
        if if_false != if_true:
            flags[flag] = if_true < if_false
        elif _TRAINING_NAME.search(name_of(flag)):
            flags[flag] = False
        elif _stated(flag) is None:
            del flags[flag]  # a real input: lowering reports its switches
    return flags


def _training_work(graph: Graph, nodes: list[ir.Node], flags: Flags) -> int:
    """How many of the nodes that still reach an output draw random numbers or take batch statistics."""
    replacements = _propagate(nodes, flags)

    def producers(values: list[ir.Value]) -> list[ir.Node]:
        return [producer(replacements.get(value, value)) for value in values]

    needed = reach(producers([value for _, value in graph.outputs]), lambda node: producers(inputs(node)))
    return sum(node.op_type.startswith(("Random", "StatelessRandom")) or _is_batch_variance(node) for node in needed)


def _is_batch_variance(node: ir.Node) -> bool:
    """A layer norm takes a variance too, but within each item."""
    if node.op_type.startswith("FusedBatchNorm"):
        return bool(attr(node, "is_training", True))
    if node.op_type not in ("Mean", "Sum") or len(node.inputs) != 2:
        return False
    squares, axes = producer(inputs(node)[0]), constant_of(inputs(node)[1])
    return squares.op_type == "SquaredDifference" and (axes is None or 0 in axes)


def _propagate(nodes: list[ir.Node], flags: Flags) -> dict[ir.Value, ir.Value]:
    """Run the switches as TensorFlow would. Returns what each settled value stands for."""
    replacements: dict[ir.Value, ir.Value] = {}
    dead: set[ir.Value] = set()
    for node in nodes:
        # A loop is dead if its way in is.
        arguments = [value for value in inputs(node) if producer(value).op_type != "NextIteration"]
        condition = _condition(node)
        alive = [replacements.get(value, value) for value in arguments if value not in dead]
        if node.op_type == "Merge" and alive:
            if len(alive) == 1 and len(arguments) == len(node.inputs):
                replacements[node.outputs[0]] = alive[0]
        elif len(alive) < len(arguments) or any(control.outputs[0] in dead for control in after(node)):
            dead.update(node.outputs)
        elif condition is not None:
            root, inverted = _root(condition)
            truth = flags.get(root, _stated(root))
            if node.op_type == "Switch" and truth is not None:
                for port, value in enumerate(node.outputs):
                    if port == (bool(truth) != inverted):
                        replacements[value] = alive[0]
                    else:
                        dead.add(value)
            elif node.op_type != "Switch" and root in flags:
                chosen, other = (alive[1], alive[2]) if truth != inverted else (alive[2], alive[1])
                if node.op_type == "Select" or not _may_be_broadcast(chosen, other):
                    replacements[node.outputs[0]] = chosen
    return replacements


def _may_be_broadcast(chosen: ir.Value, other: ir.Value) -> bool:
    """A constant takes its shape from the side that is not chosen, which then has to stay."""
    constant, other_constant = constant_of(chosen), constant_of(other)
    return constant is not None and (other_constant is None or other_constant.shape != constant.shape)
