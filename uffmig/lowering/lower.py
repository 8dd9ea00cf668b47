"""Lower a whole source graph, collecting every blocker on the way."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field

import onnx_ir as ir

import uffmig.lowering.ops  # noqa: F401  (registers the handlers)
from uffmig.core.errors import SLIPS, NodeError, UnsupportedError
from uffmig.core.stock import STOCK_PLUGINS
from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.formats.uff_names import INDEX_ATTR
from uffmig.frontend.failures import explain_failure
from uffmig.frontend.graph import Graph, attr, name_of, port_of, spec_of
from uffmig.frontend.surgery.control_flow import BRANCH, LOOP, Region
from uffmig.frontend.surgery.cut_proposals import is_control_flow, reads_training_data
from uffmig.frontend.surgery.inputs import Input
from uffmig.frontend.surgery.plugins import is_private_plugin
from uffmig.frontend.user_plugins import USER_LOWERINGS
from uffmig.lowering.assembly import Parts
from uffmig.lowering.attributes import every_attribute_read
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.control_flow import Tensors, lower_branch, lower_loop
from uffmig.lowering.ops.plugins import PLUGIN_DOMAIN, lower_by_user
from uffmig.lowering.registry import HANDLERS, Handler
from uffmig.lowering.spare_rows import SpareRows, follow_spare_rows
from uffmig.lowering.tensor import BATCH, Tensor

_HAVE_REGIONS: dict[str, Handler] = {LOOP: lower_loop, BRANCH: lower_branch}
VARIABLES = ("Variable", "VarHandleOp", "ReadVariableOp")
_END_EARLIER = "End the graph before it with -O."


class _BlockedInsideError(Exception):
    """A loop or a branch has blockers, which are recorded under their own names."""


@dataclass
class Lowering:
    """One pass over the graph. `tensors` lacks whatever lies behind a blocker."""

    graph: Graph
    builder: Builder
    tensors: dict[ir.Value, Tensor] = field(default_factory=dict)
    blockers: list[tuple[str, str]] = field(default_factory=list)
    spare_rows: dict[ir.Value, SpareRows] = field(default_factory=dict)
    unsupported: list[ir.Node] = field(default_factory=list)  # those blockers that are sound, but beyond the table

    def keeps_plugins(self) -> bool:
        return any(node.domain == PLUGIN_DOMAIN for node in self.builder.nodes)

    def uses_half(self) -> bool:
        return any(tensor.dtype == "float16" and tensor.const is None for tensor in self.tensors.values())

    def padded_outputs(self, bound: Sequence[Input]) -> dict[str, tuple[SpareRows, str]]:
        """The outputs that have spare rows, each with the name of the added output that counts its true ones."""
        named, padded = output_names(self.graph, bound), {}
        for name, value in named.items():
            rows = self.spare_rows.get(value)
            if rows:
                count = f"{rows.selector}_count"
                while count in named:
                    count += "_count"
                padded[name] = rows, count
        return padded

    def parts(self, bound: Sequence[Input]) -> Parts:
        outputs = {name: self.tensors[value].value for name, value in output_names(self.graph, bound).items()}
        outputs |= {count: rows.count.value for rows, count in self.padded_outputs(bound).values()}
        domains = [PLUGIN_DOMAIN] if self.keeps_plugins() else []
        return Parts(self.builder.nodes, [self.tensors[entry.value].value for entry in bound], outputs, domains)


def output_names(graph: Graph, bound: Sequence[Input]) -> dict[str, ir.Value]:
    """Output k of a node is `name_k`, as on TensorRT, unless a real node's binding has that name."""
    taken = {entry.name for entry in bound} | {port.node for port, _ in graph.outputs if not port.number}
    named = {}
    for port, value in graph.outputs:
        if port.number and port.tensor_name in taken:
            named[f"{port.node}:{port.number}"] = value
        else:
            named[port.tensor_name] = value
    return named


def lower(graph: Graph, bound: Sequence[Input]) -> Lowering:
    """Lower with a free batch axis if the graph allows one, and else with the batch size that it is written for."""
    nodes, batch = graph.live_nodes(), _declared_batch(bound)
    if batch is None:
        try:
            return _attempt(graph, nodes, bound, Builder())
        except BatchIsFixedError as fixed:
            batch = fixed.size
    try:
        freed = _attempt(graph, nodes, bound, Builder(freed_batch=batch))
        if not freed.blockers and all(freed.tensors[value].shape[:1] == (BATCH,) for _, value in graph.outputs):
            message = f"The graph is written for batch {batch}, but treats each item alone, so the batch axis is free."
            freed.builder.notes += [(entry.name, message) for entry in bound]
            return freed
    except BatchIsFixedError:
        pass
    result = _attempt(graph, nodes, bound, Builder(), fixed_batch=batch)
    if not result.blockers:
        result.builder.notes += [(entry.name, f"The graph works for a first axis of {batch} only.") for entry in bound]
    return result


def _declared_batch(bound: Sequence[Input]) -> int | None:
    """The leading size that the file gives every input, unless the user has stated one."""
    leading = set()
    for entry in bound:
        if entry.batch_is_stated or not entry.shape or len(entry.shape) < 2 or entry.shape[0] < 1:
            return None
        leading.add(entry.shape[0])
    return leading.pop() if len(leading) == 1 else None


def _attempt(
    graph: Graph, nodes: list[ir.Node], bound: Sequence[Input], b: Builder, fixed_batch: int | None = None
) -> Lowering:
    result = Lowering(graph, b)
    for entry in bound:
        if entry.shape is not None and entry.dtype is not None and not spec_of(producer(entry.value)).refusal:
            b.scope = entry.name
            shape = b.freed(entry.shape, BATCH)
            if shape and (shape[0] is BATCH or (shape[0] == b.freed_batch and not entry.batch_is_stated)):
                shape[0] = fixed_batch or BATCH
            try:
                result.tensors[entry.value] = b.tensor(b.storable(entry.dtype), shape, entry.name)
            except NodeError as error:
                spec_of(producer(entry.value)).refusal = str(error)
    _walk(result, nodes)
    _follow_spare_rows(result, nodes)
    for port, value in graph.outputs:
        if any(entry.name == port.node for entry in bound):
            result.blockers.append((port.node, "this input is also the output. Name a computed tensor with -O."))
        elif value not in result.tensors and not result.blockers:
            result.blockers.append((port.node, _no_such_output(value)))
            result.unsupported.append(producer(value))
    return result


def _walk(result: Lowering, nodes: Sequence[ir.Node]) -> None:
    b, named = result.builder, {tensor.value for tensor in result.tensors.values()}
    for node in nodes:
        b.scope = name_of(node)
        b.notes += [(b.scope, note) for note in spec_of(node).notes]
        try:
            for value, tensor in zip(node.outputs, _lower_node(result, node), strict=False):
                result.tensors[value] = tensor
                _give_name(b, tensor.value, value.name, named)
        except _BlockedInsideError:
            continue
        except NodeError as error:
            result.blockers.append((name_of(node), str(error)))
            if isinstance(error, UnsupportedError) or spec_of(node).has_foreign_type:
                result.unsupported.append(node)


def _walk_region(outer: Lowering, region: Region, given: Tensors) -> Tensors:
    inner, scope = Lowering(outer.graph, outer.builder, given), outer.builder.scope
    _walk(inner, region.nodes)
    _follow_spare_rows(inner, region.nodes)
    outer.builder.scope = scope
    outer.blockers += inner.blockers
    outer.unsupported += inner.unsupported
    if inner.blockers:
        raise _BlockedInsideError
    missing = [value for value in region.results if value not in inner.tensors]
    if missing:
        raise UnsupportedError(_no_such_output(missing[0]))
    padded = [inner.spare_rows[value] for value in region.results if value in inner.spare_rows]
    if padded:
        raise UnsupportedError(
            f"it passes on as many rows as {padded[0].selector} selects, which has no fixed shape. "
            "End the graph before it with -O."
        )
    return inner.tensors


def _follow_spare_rows(result: Lowering, nodes: Sequence[ir.Node]) -> None:
    if not result.builder.row_counts:
        return
    result.spare_rows, misled = follow_spare_rows(nodes, result.tensors, result.builder.row_counts)
    result.blockers += misled
    selectors = dict(misled)
    result.unsupported += [node for node in nodes if name_of(node) in selectors]


def _lower_node(result: Lowering, node: ir.Node) -> Sequence[Tensor]:
    """Nothing comes back for an input, or for a node behind an earlier blocker."""
    refusal = spec_of(node).refusal
    if refusal:
        raise NodeError(refusal)
    if node.outputs[0] in result.tensors:
        return []
    handler = _handler_for(node)
    for value in inputs(node):
        if value not in result.tensors:
            if producer(value).outputs[0] in result.tensors:
                raise UnsupportedError(f"reads a missing tensor: {_no_such_output(value)}")
            return []
    least, most = _input_counts(handler)
    if not least <= len(node.inputs) <= (len(node.inputs) if most is None else most):
        raise NodeError(f"{node.op_type} takes {least} inputs and has {len(node.inputs)}. Export the graph again.")
    given = [result.tensors[value] for value in inputs(node)]
    if node.op_type in _HAVE_REGIONS:
        handler = functools.partial(handler, walk=functools.partial(_walk_region, result))
    try:
        with contextlib.nullcontext() if handler is lower_by_user else every_attribute_read(node):
            lowered = handler(result.builder, node, *given)
    except SLIPS as error:  # a blocker, so that the walk goes on to the other nodes
        spec = spec_of(node)
        raise NodeError(explain_failure(error, spec.attrs, is_plugin=spec.plugin)) from error
    results = [lowered] if isinstance(lowered, Tensor) else lowered
    index = attr(node, INDEX_ATTR, None)
    return results[index : index + 1] if isinstance(index, int) and len(results) > 1 else results


def _handler_for(node: ir.Node) -> Handler:
    """A private plugin that shares its name with a TensorFlow op need not share its meaning."""
    if node.op_type in _HAVE_REGIONS and "regions" in node.meta:
        return _HAVE_REGIONS[node.op_type]
    is_private = is_private_plugin(node, HANDLERS)
    if is_private and node.op_type in USER_LOWERINGS:
        return lower_by_user
    if node.op_type == "CropAndResize" and not spec_of(node).plugin and len(node.inputs) == 4:
        raise UnsupportedError(
            f"TensorFlow's CropAndResize is not supported, only TensorRT's plugin of that name. {_END_EARLIER}"
        )
    if is_private or node.op_type not in HANDLERS:
        raise UnsupportedError(_unsupported(node))
    return HANDLERS[node.op_type]


@functools.cache
def _input_counts(handler: Handler) -> tuple[int, int | None]:
    parameters = list(inspect.signature(handler).parameters.values())[2:]
    parameters = [parameter for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY]
    single = [parameter for parameter in parameters if parameter.kind != parameter.VAR_POSITIONAL]
    return sum(p.default is p.empty for p in single), len(single) if single == parameters else None


def _give_name(b: Builder, value: ir.Value, name: str | None, named: set[ir.Value]) -> None:
    """The name goes to the tensor that outlives the layout pass. Through an Identity, the first name stays."""
    if value in b.restored_layouts and value.producer() is not None:
        value = inputs(producer(value))[0]
    if value not in named:
        value.name = name
        named.add(value)


def _no_such_output(value: ir.Value) -> str:
    port = port_of(value)
    return f"output {port.number} of {port.node} does not exist, or serves only training. Choose outputs with -O."


def _unsupported(node: ir.Node) -> str:
    op = node.op_type
    if op.startswith(VARIABLES):
        return "the graph is not frozen: this variable's values are in a checkpoint. Freeze the graph first."
    if reads_training_data(node) and not spec_of(node).plugin:
        return f"{op} reads or decodes data for TensorFlow. Name a tensor after it as the input, with --shape."
    if is_control_flow(op):
        return f"{op} belongs to a loop, a branch or a list of a form that is not supported. {_END_EARLIER}"
    if op in STOCK_PLUGINS:
        return f"TensorRT's plugin {op} has no ONNX form here. End the graph before it with -O, or see --lowerings."
    if spec_of(node).plugin:
        return (
            f"nothing says what the plugin {op} computes. Give the frozen graph and its map with --source and -p, "
            "a function of your own with --lowerings, or keep it as a plugin with --keep-plugins."
        )
    return f"the op {op} is not supported. End the graph before it with -O, or give its ONNX form with --lowerings."
