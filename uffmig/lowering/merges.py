"""Let a node do the work of the one before it, where TensorRT would else run a kernel that only copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs, op_of


def absorb_pad(window: ir.Node) -> list[ir.Node]:
    """Zero padding in front of a convolution or a max pool, in whichever layout, becomes the window's own."""
    if op_of(window) not in ("Conv", "MaxPool") or "pads" not in window.attributes:
        return [window]
    data = inputs(window)[0]
    pad, order = data.producer(), list(range(len(data.shape or ())))
    while pad is not None and op_of(pad) == "Transpose":
        order = [pad.attributes["perm"].as_ints()[axis] for axis in order]
        pad = inputs(pad)[0].producer()
    if pad is None or op_of(pad) != "Pad" or pad.attributes.get_string("mode") != "constant":
        return [window]
    bare, stated, *filler = inputs(pad)
    if filler or stated.const_value is None or bare.shape is None:
        return [window]
    amounts = stated.const_value.numpy().reshape(2, -1)[:, order]
    if amounts.min() < 0 or amounts[:, :2].any():
        return [window]
    total = amounts[:, 2:].ravel() + list(window.attributes["pads"].as_ints())
    # A pool leaves its padding out. That is the same if no value is below zero, and each window still holds one.
    reach = list(window.attributes.get_ints("kernel_shape") or ()) * 2
    if window.op_type == "MaxPool" and not (op_of(bare.producer()) == "Relu" and (total < reach).all()):
        return [window]
    window.attributes["pads"] = ir.AttrInt64s("pads", total.tolist())
    moved = ir.Value(name=data.name, shape=ir.Shape([bare.shape[axis] for axis in order]), type=bare.type)
    window.replace_input_with(0, moved)
    return [ir.node("Transpose", [bare], {"perm": order}, outputs=[moved]), window]


def absorb_concats(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> list[ir.Node]:
    """A Concat takes over the inputs of one on the same axis that nothing else reads."""
    reads = Counter([*outputs, *(value for node in nodes for value in node.inputs)])
    absorbed: set[ir.Node] = set()
    for node in reversed(nodes):
        if op_of(node) != "Concat" or node in absorbed:
            continue
        parts, pending = [], inputs(node)[::-1]
        while pending:
            value = pending.pop()
            inner = value.producer()
            if inner is not None and op_of(inner) == "Concat" and reads[value] == 1 and _axis(inner) == _axis(node):
                absorbed.add(inner)
                pending += inputs(inner)[::-1]
            else:
                parts.append(value)
        if parts != inputs(node):
            node.resize_inputs(len(parts))
            for index, value in enumerate(parts):
                node.replace_input_with(index, value)
    return [node for node in nodes if node not in absorbed]


def _axis(concat: ir.Node) -> int:
    return concat.attributes["axis"].as_int()
