"""Valid forms that a TensorRT builds without complaint, and computes wrongly or fails on later."""

from __future__ import annotations

from collections import defaultdict
from itertools import pairwise

import onnx_ir as ir

from uffmig.formats.onnx_editor import ORIGIN
from uffmig.formats.onnx_graphs import inputs, subgraphs
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.sites import Fault, Site, is_integer, rule

_EACH_ELEMENT = (
    *("Abs", "Add", "And", "Cast", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Max", "Min", "Mul", "Neg", "Not", "Or", "Relu", "Sub", "Where"),
)
_MOST_COPIED_NODES = 50_000  # each level of nested Ifs can multiply them
_COMPARE = "hold the engine to ONNX Runtime with `uffmig migrate` on that TensorRT"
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
            return Fault(facts.PAIRS_REDUCED, _COMPARE)
        pending += inputs(node)
    return None


def _pairs_a_tensor_with_itself(node: ir.Node) -> bool:
    views = defaultdict(set)
    for operand in inputs(node):
        view = operand.producer()
        is_view = view is not None and view.op_type in ("Reshape", "Unsqueeze")
        views[view.inputs[0] if view and is_view else operand].add(str(operand.shape))
    return any(len(shapes) > 1 for shapes in views.values())


@rule(facts.JOINED_ROWS, "Concat")
def _joined_rows(site: Site) -> Fault | None:
    """A Gather takes one column, and whole rows are needed later: by another Gather, or as an output."""
    pending, takes_column, takes_rows = [site.node.outputs[0]], False, False
    while pending:
        value = pending.pop()
        takes_rows |= value.is_graph_output()
        for reader, at in value.uses():
            if at == 0 and reader.op_type == "Reshape":
                pending.append(reader.outputs[0])
            elif at == 0 and reader.op_type == "Gather":
                indices = site.scene.constants.of(reader.inputs[1])
                takes_rows |= indices is None
                takes_column |= indices is not None and indices.size == 1
    return Fault(facts.JOINED_ROWS, _COMPARE) if takes_column and takes_rows else None


@rule(facts.LOOP_SCATTER, "Loop")
def _scatter_by_counter(site: Site) -> Fault | None:
    body = site.attr("body")
    if body is None:
        return None
    counted = {state for state in body.inputs[2:] if is_integer(state)}
    for node in body:
        if node.op_type == "ScatterND" and counted.intersection(node.inputs[1:2]):
            return Fault(facts.LOOP_SCATTER, f"write the row with Where, or {_COMPARE}")
        if counted.intersection(node.inputs):
            counted.update(node.outputs)
    return None


@rule(facts.IF_OUTPUTS, "If")
def _branch_outputs(site: Site) -> Fault | None:
    """Up to 8.5 the parser takes them in the order of their layers. The source of 8.6 uses a hash table."""
    branches = {name: site.attr(name) for name in ("then_branch", "else_branch")}
    count = len(site.node.outputs)
    if count < 2 or stored(site.input(0)) is not None:
        return None
    if any(branch is None or len(branch.outputs) != count for branch in branches.values()):
        return None
    if site.scene.target.is_before((8, 6)) and all(map(_ends_in_order, branches.values())):
        return None
    copies = count * sum(1 for branch in branches.values() for _ in branch.all_nodes())
    if site.scene.copied_nodes + copies > _MOST_COPIED_NODES:
        return Fault(facts.IF_OUTPUTS, "it is too large to split; join its outputs into one in the source model")

    def mend() -> None:
        site.scene.copied_nodes += copies
        results = []
        for at in range(count):
            narrowed = {name: _with_one_output(site, branch, at) for name, branch in branches.items()}
            results.append(site.op("If", site.input(0), **narrowed))
        site.replace(*results)

    return Fault(facts.IF_OUTPUTS, "gives each output an If of its own", mend)


def _ends_in_order(branch: ir.Graph) -> bool:
    ends = [node.outputs[0] for node in branch if node.outputs[0].is_graph_output() and not node.outputs[0].uses()]
    return ends == list(branch.outputs)


def _with_one_output(site: Site, branch: ir.Graph, at: int) -> ir.Graph:
    """The sweep drops the nodes that this leaves unread."""
    copy = branch.clone(allow_outer_scope_values=True)
    copy.outputs[:] = [copy.outputs[at]]
    site.scene.rename_all(copy)
    return copy


@rule(facts.IF_NAMES, "If")
def _branch_names(site: Site) -> Fault | None:
    nodes = [node for branch in subgraphs(site.node) for node in branch.all_nodes() if node.name]
    names = sorted({str(node.name) for node in nodes})
    if stored(site.input(0)) is not None or not any(later.startswith(name) for name, later in pairwise(names)):
        return None

    def mend() -> None:
        for node in nodes:
            node.meta.setdefault(ORIGIN, node.name)
            node.name = f"<{str(node.name).replace('>', ')')}>"

    return Fault(facts.IF_NAMES, "puts each name in angle brackets", mend)
