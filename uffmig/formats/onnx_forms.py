"""What ONNX's definitions rule out whatever the target: unknown types, and nodes that do not fit their op."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import onnx

from uffmig.core.limits import MAX_RANK

_MAX_OPSET = 1000  # ONNX adds two or three a year
_TYPES = frozenset(onnx.TensorProto.DataType.values())


def opset_of(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 1)


def opset_faults(model: onnx.ModelProto) -> list[tuple[str, str]]:
    entries = [entry for owner in (model, *model.functions) for entry in owner.opset_import]  # type: ignore[attr-defined]
    limits = {"": _MAX_OPSET, "ai.onnx": _MAX_OPSET}
    wrong = (entry for entry in entries if not 0 <= entry.version < limits.get(entry.domain, 2**31))
    return [("the opset", f"its version is {entry.version}") for entry in wrong]


def value_fault(value: onnx.ValueInfoProto) -> str | None:
    held = value.type
    kind = held.WhichOneof("value")
    while kind in ("sequence_type", "optional_type"):
        held = getattr(held, kind).elem_type
        kind = held.WhichOneof("value")
    if kind == "opaque_type":
        return "its type is opaque, and no runtime has such values"
    stated = held.tensor_type
    if stated.elem_type not in _TYPES:
        return f"its type has the unknown number {stated.elem_type}"
    if len(stated.shape.dim) > MAX_RANK:
        return f"it has {len(stated.shape.dim)} axes, and the limit is {MAX_RANK}"
    return None


def free_negative_sizes(value: onnx.ValueInfoProto) -> None:
    """Some exporters write -1 for a free size, and runtimes read it so."""
    for size in value.type.tensor_type.shape.dim:
        if size.dim_value < 0:
            size.ClearField("dim_value")


def node_faults(node: onnx.NodeProto, opset: int) -> Iterator[str]:
    """A parser would read an attribute of the wrong type as 0, in silence."""
    if not node.op_type or any(not each.configuration_id for each in getattr(node, "device_configurations", ())):
        yield "a node lacks its op, or the name of its device configuration"
    form = None if node.domain else _form(node.op_type, opset)
    if form is None:
        return
    least_inputs, types = form
    if len(node.input) < least_inputs or not node.output:
        yield f"{node.op_type} lacks an input or an output"
    for attribute in node.attribute:
        due = types.get(attribute.name, attribute.type)
        if attribute.type and attribute.type != due:
            found, due_name = map(onnx.AttributeProto.AttributeType.Name, (attribute.type, due))
            yield f"its attribute {attribute.name} is {found}, and must be {due_name}"
        elif attribute.HasField("g") and not _fits(node, attribute.g):
            yield f"its {attribute.name} has other numbers of inputs or outputs than it has itself"


def _fits(node: onnx.NodeProto, body: onnx.GraphProto) -> bool:
    """TensorRT's parser crashes on a body that does not."""
    if node.op_type == "If":
        return len(body.output) == len(node.output)
    if node.op_type == "Loop":
        return len(body.input) == max(len(node.input), 2) <= len(body.output) + 1 == len(node.output) + 2
    return True


@functools.cache
def _form(op: str, opset: int) -> tuple[int, dict[str, int]] | None:
    """The fewest inputs, and the attributes' types. Exporters mix opsets, so any version's inputs will do."""
    versions = _versions().get(op)
    if not versions:
        return None
    stated = next((schema for schema in reversed(versions) if schema.since_version <= opset), versions[-1])
    types = {name: int(attribute.type) for name, attribute in stated.attributes.items()}  # type: ignore[call-overload]
    return min(schema.min_input for schema in versions), types


@functools.cache
def _versions() -> dict[str, list[onnx.defs.OpSchema]]:
    found: dict[str, list[onnx.defs.OpSchema]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain:
            found.setdefault(schema.name, []).append(schema)
    return found
