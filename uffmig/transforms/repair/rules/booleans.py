"""Ops that mix BOOL with numbers."""

from __future__ import annotations

from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import BOOL, INT32, Fault, Site, rule


def _has_bool(site: Site) -> bool:
    return any(value.dtype == BOOL for value in site.inputs)


def _as_numbers(site: Site) -> None:
    """BOOL inputs take the type of the other operand, as in PyTorch, whose exports have such nodes."""
    is_reduction = site.node.op_type.startswith(("Reduce", "Arg"))
    operands = site.inputs[:1] if is_reduction else site.inputs
    dtype = next((value.dtype for value in operands if value.dtype not in (BOOL, None)), None) or INT32
    result = site.again(*(site.cast(value, dtype) if value.dtype == BOOL else value for value in site.inputs))[0]
    old = site.node.outputs[0]
    if site.node.op_type.startswith(("Equal", "Greater", "Less", "Arg")):
        site.replace(result)
        return
    if old.dtype == BOOL and any(value.dtype != BOOL for value in operands) and not old.is_graph_output():
        old.dtype = dtype  # inference took the first input's type
    site.replace_by_cast(result, dtype, old.dtype)


@rule(None, "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def _comparison(site: Site) -> Fault | None:
    if not _has_bool(site):
        return None
    fact = facts.EQUAL_ON_BOOL if site.node.op_type == "Equal" else facts.ORDER_ON_BOOL
    return Fault(fact, "compares INT32", lambda: _as_numbers(site))


@rule(facts.SUMS_ON_BOOL, "Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "Pow")
@rule(facts.SUMS_ON_BOOL, "ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "ReduceSum")
def _arithmetic(site: Site) -> Fault | None:
    if not _has_bool(site):
        return None
    if site.node.op_type == "Div" and site.input(1).dtype == BOOL:
        return Fault(facts.SUMS_ON_BOOL, "dividing by false has no value; cast the divisor in the source model")
    return Fault(facts.SUMS_ON_BOOL, "computes on 0 and 1", lambda: _as_numbers(site))


@rule(facts.LOGIC_ON_NUMBERS, "And", "Or", "Xor", "Not")
def _logic(site: Site) -> Fault | None:
    if all(value.dtype in (BOOL, None) for value in site.inputs):
        return None

    def mend() -> None:
        site.node.outputs[0].dtype = BOOL
        site.replace(*site.again(*(site.cast(value, BOOL) if value.dtype else value for value in site.inputs)))

    return Fault(facts.LOGIC_ON_NUMBERS, "compares with zero first", mend)


@rule(facts.WHERE_ON_BOOL, "Where")
def _where(site: Site) -> Fault | None:
    def mend() -> None:
        condition, yes, no = site.inputs
        site.replace(site.op("Or", site.op("And", condition, yes), site.op("And", site.op("Not", condition), no)))

    return Fault(facts.WHERE_ON_BOOL, "uses And, Or and Not", mend) if site.input(1).dtype == BOOL else None
