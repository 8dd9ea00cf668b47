"""Valid forms that a TensorRT builds without complaint, and computes wrongly."""

from __future__ import annotations

from collections import defaultdict

import onnx_ir as ir

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.editing import Fault, Site, rule

_EACH_ELEMENT = (
    *("Abs", "Add", "And", "Cast", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Max", "Min", "Mul", "Neg", "Not", "Or", "Relu", "Sub", "Where"),
)
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


@rule(None, "Constant")
def _literal(site: Site) -> Fault | None:
    if "value" in site.node.attributes or (tensor := stored(site.node.outputs[0])) is None:
        return None
    is_misread = site.attr("value_int") or site.attr("value_ints")  # 0 and an empty list come out right by chance
    fact = facts.INTEGER_LITERAL if is_misread else facts.FLOAT_LITERAL
    return Fault(fact, "stores it as a tensor", lambda: site.replace(site.op("Constant", value=tensor)))


@rule(facts.PAIRS_REDUCED, *facts.REDUCTIONS)
def _reduced_pairs(site: Site) -> Fault | None:
    """Only what has no other reader is fused with the reduction."""
    pending = [site.input(0)]
    while pending:
        value = pending.pop()
        node = value.producer()
        if node is None or node.op_type not in _EACH_ELEMENT or len(value.uses()) > 1:
            continue
        if node.op_type in _COMPARISONS and _pairs_a_tensor_with_itself(node):
            return Fault(facts.PAIRS_REDUCED, "hold the engine to ONNX Runtime with `uffmig migrate` on that TensorRT")
        pending += [operand for operand in node.inputs if operand is not None]
    return None


def _pairs_a_tensor_with_itself(node: ir.Node) -> bool:
    views = defaultdict(set)
    for operand in filter(None, node.inputs):
        view = operand.producer()
        is_view = view is not None and view.op_type in ("Reshape", "Unsqueeze")
        views[view.inputs[0] if view and is_view else operand].add(str(operand.shape))
    return any(len(shapes) > 1 for shapes in views.values())
