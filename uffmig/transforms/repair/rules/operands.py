"""Ops that a release has, but not for this type of operand. They compute in another, between casts."""

from __future__ import annotations

import onnx_ir as ir

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.sites import BOOL, FLOAT, INT32, Fault, Site, inexact_in_floats, rule

_ONLY_MOVE = ("DepthToSpace", "Gather", "GatherElements", "GatherND", "Slice", "SpaceToDepth", "Split", "Tile", "Trilu")
# Their inputs after the first are positions or sizes, whatever their type.
_FIRST_ALONE = (*_ONLY_MOVE, "Resize", *facts.REDUCTIONS)


@rule(None, *{op for op, _ in facts.OPERANDS})
def _refused_type(site: Site) -> Fault | None:
    op, dtype = site.node.op_type, site.input(0).dtype
    if dtype is None or (op, dtype.name) not in facts.OPERANDS:
        return None
    if op == "Clip" and _is_plain_clip(site, dtype):
        return None
    fact = facts.OPERANDS[op, dtype.name]
    if dtype == BOOL and op in _ONLY_MOVE:
        return Fault(fact, "moves INT32", lambda: compute_in(site, INT32), dtype.name)
    caveat = "" if op == "Sign" else inexact_in_floats(dtype)
    return Fault(fact, "computes in float32", lambda: compute_in(site, FLOAT), dtype.name, caveat)


def _is_plain_clip(site: Site, dtype: ir.DataType) -> bool:
    """The parser writes the others as Max and Min."""
    if dtype == ir.DataType.INT8:
        return all(stored(bound) is not None for bound in site.node.inputs[1:])
    return dtype.is_floating_point() and not site.inputs[1:]


def compute_in(site: Site, wide: ir.DataType) -> None:
    """The operands that share the first one's type are cast to `wide`, and the results back."""
    dtype, inputs = site.input(0).dtype, list(site.node.inputs)
    for at, value in enumerate(site.node.inputs):
        if value is None or value.dtype != dtype or (at and site.node.op_type in _FIRST_ALONE):
            continue
        array = site.known(at)
        if at and array is not None:  # a parameter must stay stored
            inputs[at] = site.const(array, wide)
        else:
            inputs[at] = site.cast(value, wide)
    results = site.again(*inputs)
    for result in results:
        result.dtype = wide
    site.replace(*(site.cast(result, dtype or wide) for result in results))


@rule(facts.MIXED_TYPES, "Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Greater", "Less", "GridSample")
def _mixed(site: Site) -> Fault | None:
    """ONNX allows it only for GridSample, but converters to float16 leave such nodes."""
    types = [value.dtype for value in site.inputs if value.dtype not in (None, BOOL)]
    kinds = {_as_tensorrt_has(dtype, site) for dtype in types if dtype}
    if len(kinds) < 2:
        return None
    detail = " and ".join(dtype.name for dtype in types if dtype)
    if not all(dtype.is_floating_point() for dtype in kinds):
        return Fault(facts.MIXED_TYPES, "ONNX forbids that too; cast one of them in the source model", detail=detail)

    def mend() -> None:
        result = site.again(*(site.cast(value, FLOAT) for value in site.inputs))[0]
        if site.node.op_type in ("Equal", "Greater", "Less"):
            site.replace(result)
        else:
            site.replace_by_cast(result, FLOAT, site.node.outputs[0].dtype)

    return Fault(facts.MIXED_TYPES, "computes in float32", mend, detail)


def _as_tensorrt_has(dtype: ir.DataType, site: Site) -> ir.DataType:
    target = site.scene.target
    if dtype == ir.DataType.DOUBLE or (dtype == ir.DataType.FLOAT16 and not facts.HALF_WITH_FLOAT.binds(target)):
        return FLOAT
    return INT32 if dtype == ir.DataType.INT64 else dtype
