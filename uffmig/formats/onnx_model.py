"""Read an ONNX file, and refuse one that is unsound. External data stays on disk until it is used."""

from __future__ import annotations

import contextlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import Message

from uffmig.core.errors import InputError, UffmigError
from uffmig.core.files import check_destination
from uffmig.core.findings import group_findings
from uffmig.core.limits import MAX_FILE_BYTES
from uffmig.core.workspace import once
from uffmig.formats import onnx_forms as forms
from uffmig.formats.lookalikes import lfs_pointer
from uffmig.formats.model_files import ONNX, ModelFile, open_shared
from uffmig.formats.onnx_graphs import is_plugin
from uffmig.formats.onnx_native import crashing_node
from uffmig.formats.oversized import without_weights

Body = onnx.GraphProto | onnx.FunctionProto
Scopes = tuple[set[str], ...]  # the names that a body and those around it define
Fault = tuple[str, str]

_FIRST_WITH_OPSETS = 3  # the IR version
_TENSOR_TEXTS = ("name", "doc_string", "external_data", "metadata_props")


def read_onnx(file: ModelFile, *destinations: Path) -> ir.Model:
    """`destinations` are files that the command will write. One that holds the model's external data is refused."""
    if len(file.content) > MAX_FILE_BYTES:
        file.content = without_weights(file.content, file.path.name)
    proto, folder = file.parse(onnx.ModelProto), file.path.absolute().parent
    if not proto.HasField("graph") or (proto.ir_version >= _FIRST_WITH_OPSETS and not proto.opset_import):
        lacks = "opset, which follows the graph" if proto.HasField("graph") else "graph"
        raise InputError(f"{file.path} is an ONNX model that was cut off: it has no {lacks}. Copy it again.")
    garbled = _garbled_text(proto)
    if garbled:
        raise InputError(f"{file.path} is a damaged ONNX model: its {garbled} is no UTF-8 text. Copy it again.")
    bodies = list(_bodies(proto))
    tensors = [tensor for body, _ in bodies for tensor in _tensors(body)]
    faults = [fault for body, scopes in bodies for fault in _name_faults(body, scopes)]
    faults += _found((tensor.name or "a constant", _size_fault(tensor)) for tensor in tensors)
    faults += [("the graph", "it has no outputs")] * (not proto.graph.output)
    broken = (each for body, _ in bodies for each in _attributes(body) if _is_valueless(each))
    faults += [(attribute.name, "this attribute lacks its type or its value") for attribute in broken]
    faults += forms.opset_faults(proto) or [f for body, _ in bodies for f in _form_faults(body, forms.opset_of(proto))]
    if faults:
        raise InputError(f"{file.path} is a damaged ONNX model. Export it again.", group_findings(faults))
    sparse = [each.values.name for body, _ in bodies for each in getattr(body, "sparse_initializer", ())]
    if sparse:
        raise InputError(
            f"{file.path} has sparse initializers, such as {sparse[0]}, which TensorRT does not read. "
            "Export it with dense ones."
        )
    faults = list(_external_faults(tensors, folder))
    if faults:
        raise InputError(f"Cannot read the external data of {file.path}:", group_findings(faults))
    for value in (value for body, _ in bodies for value in _values(body)):
        forms.free_negative_sizes(value)
    try:
        model = ir.serde.deserialize_model(proto)
        model.graph.sort()  # TensorRT takes nodes in any order; a cycle raises
        for function in model.functions.values():
            function.sort()
    except (ir.serde.SerdeError, ValueError, RecursionError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise InputError(f"{file.path} is a damaged ONNX model ({cause}). Export it again.") from error
    node = crashing_node(proto, tensors)
    if node:
        name = node.name or ", ".join(node.output)
        raise InputError(
            f"{file.path}: onnx's shape inference crashes on the {node.op_type} node {name}. "
            "Check its attributes and the ranks of its inputs, and export it again. If they are sound, upgrade onnx."
        )
    for tensor in _external_tensors(model):
        tensor.base_dir = folder
    for path in destinations:
        check_destination(path, *data_files(model))
    return model


def data_files(model: ir.Model) -> set[Path]:
    """The files that hold a model's external data. No output may replace them."""
    return {Path(tensor.path) for tensor in _external_tensors(model)}


def data_files_of(path: Path) -> set[Path]:
    """Those of the file, if it is a sound ONNX model. Whatever is wrong with it, reading it in earnest reports."""
    with contextlib.suppress(UffmigError):
        file = open_shared(path)
        if file.format == ONNX:
            return once(("data files", path), lambda: data_files(read_onnx(file)))
    return set()


def every_node(model: ir.Model) -> list[ir.Node]:
    """Those in subgraphs and functions too."""
    return [*model.graph.all_nodes(), *(node for body in model.functions.values() for node in body.all_nodes())]


def plugin_nodes(model: ir.Model) -> list[ir.Node]:
    """The nodes that neither ONNX nor the model itself defines, which TensorRT looks up among its plugins."""
    return [node for node in every_node(model) if is_plugin(model, node)]


def _external_tensors(model: ir.Model) -> Iterator[ir.ExternalTensor]:
    owners: list[ir.Node | ir.Function] = [*every_node(model), *model.functions.values()]
    values = [attribute.value for owner in owners for attribute in owner.attributes.values()]
    held = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    graphs = [model.graph, *(item for item in held if isinstance(item, ir.Graph))]
    held += [value.const_value for graph in graphs for value in graph.initializers.values()]
    return (item for item in held if isinstance(item, ir.ExternalTensor))


def _garbled_text(model: onnx.ModelProto) -> str | None:
    """Protobuf gives such a string as bytes. Comments may be in any encoding, and are dropped."""
    pending: list[Any] = [model]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):  # listing its fields would copy its data
            held = [(message.DESCRIPTOR.fields_by_name[name], getattr(message, name)) for name in _TENSOR_TEXTS]
        else:
            held = message.ListFields()
        for field, value in held:
            if field.type not in (field.TYPE_MESSAGE, field.TYPE_STRING):
                continue
            items = [value] if isinstance(value, Message | str | bytes) else value
            if field.type == field.TYPE_MESSAGE:
                pending += items
            elif any(isinstance(item, bytes) for item in items):
                if field.name != "doc_string":
                    return f"{message.DESCRIPTOR.name}.{field.name}"
                message.ClearField(field.name)
    return None


def _bodies(model: onnx.ModelProto) -> Iterator[tuple[Body, Scopes]]:
    tops: list[Body] = [model.graph, *model.functions]
    tops += [graph for step in model.training_info for graph in (step.initialization, step.algorithm)]
    pending: list[tuple[Body, Scopes]] = [(body, ()) for body in tops]
    while pending:
        body, outer = pending.pop()
        scopes = (set(_defined(body)), *outer)
        yield body, scopes
        for attribute in _attributes(body):
            pending += [(graph, scopes) for graph in (*attribute.graphs, *[attribute.g] * attribute.HasField("g"))]


def _attributes(body: Body) -> Iterator[onnx.AttributeProto]:
    yield from (attribute for node in body.node for attribute in node.attribute)
    if isinstance(body, onnx.FunctionProto):
        yield from body.attribute_proto


def _values(body: Body) -> list[onnx.ValueInfoProto]:
    return [*body.input, *body.output, *body.value_info] if isinstance(body, onnx.GraphProto) else []


def _found(verdicts: Iterable[tuple[str, str | None]]) -> list[Fault]:
    return [(name, fault) for name, fault in verdicts if fault]


def _form_faults(body: Body, opset: int) -> Iterator[Fault]:
    yield from _found((value.name, forms.value_fault(value)) for value in _values(body))
    yield from ((node.name or node.op_type, fault) for node in body.node for fault in forms.node_faults(node, opset))


def _is_valueless(attribute: onnx.AttributeProto) -> bool:
    if attribute.type == attribute.TENSOR and not attribute.ref_attr_name:
        return not attribute.HasField("t")
    return attribute.type == attribute.UNDEFINED


def _tensors(body: Body) -> Iterator[onnx.TensorProto]:
    sparse: list[onnx.SparseTensorProto] = []
    if isinstance(body, onnx.GraphProto):
        yield from body.initializer
        sparse += body.sparse_initializer
    for attribute in _attributes(body):
        yield from (*attribute.tensors, *[attribute.t] * attribute.HasField("t"))
        sparse += [*attribute.sparse_tensors, *[attribute.sparse_tensor] * attribute.HasField("sparse_tensor")]
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def _defined(body: Body) -> list[str]:
    """An initializer may share its name with an input, whose default it then is."""
    computed = [name for node in body.node for name in node.output if name]
    if isinstance(body, onnx.FunctionProto):
        return [*body.input, *computed]
    constants = [tensor.name for tensor in body.initializer] + [each.values.name for each in body.sparse_initializer]
    return [*constants, *(Counter(value.name for value in body.input) - Counter(constants)).elements(), *computed]


def _name_faults(body: Body, scopes: Scopes) -> Iterator[Fault]:
    yield from ((name, "two tensors have this name") for name, count in Counter(_defined(body)).items() if count > 1)
    reads = [(node.name or node.op_type, name) for node in body.node for name in node.input if name]
    reads += [("the outputs", value if isinstance(value, str) else value.name) for value in body.output]
    for reader, name in reads:
        if not any(name in scope for scope in scopes):
            yield reader, f"reads {name}, which is not in the file"


def _byte_count(tensor: onnx.TensorProto) -> int:
    return (math.prod(tensor.dims) * ir.DataType(tensor.data_type).bitwidth + 7) // 8


def _size_fault(tensor: onnx.TensorProto) -> str | None:
    shape = list(tensor.dims)
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes() or any(size < 0 for size in shape):
        return f"the constant has the impossible type {tensor.data_type} or shape {shape}"
    is_external, raw_size = tensor.data_location == tensor.EXTERNAL, len(tensor.raw_data)
    if tensor.data_type == tensor.STRING:
        needed, held, unit = math.prod(shape), 0 if is_external else len(tensor.string_data), "strings"
    elif is_external:
        return None
    elif raw_size:
        needed, held, unit = _byte_count(tensor), raw_size, "bytes"
    else:
        dtype, unit = ir.DataType(tensor.data_type), "values"
        held = len(getattr(tensor, onnx.helper.tensor_dtype_to_field(tensor.data_type)))
        count = math.prod(shape) * (2 if dtype.name.startswith("COMPLEX") else 1)
        needed = _byte_count(tensor) if dtype.bitwidth in (2, 4) else count  # these are packed
    if held == needed:
        return None
    return f"the constant of shape {shape} needs {needed} {unit} and has {held}"


def _external_faults(tensors: list[onnx.TensorProto], folder: Path) -> Iterator[Fault]:
    stored: dict[str, list[tuple[str, int]]] = {}  # by location: each tensor's name, and where it ends
    for tensor in tensors:
        if tensor.data_location == tensor.EXTERNAL:
            entries, name = {entry.key: entry.value for entry in tensor.external_data}, tensor.name or "a constant"
            offset, needed = entries.get("offset", "0"), _byte_count(tensor)
            if not (offset.isdecimal() and len(offset) < 20) or entries.get("length", str(needed)) != str(needed):
                yield name, f"its offset or length does not fit the {needed} bytes of its shape. Export it again."
            else:
                stored.setdefault(entries.get("location", ""), []).append((name, int(offset) + needed))
    for location, ends in stored.items():
        fault = _file_fault(folder, location, max(end for _, end in ends))
        if fault:
            yield from ((name, fault) for name, _ in ends)


def _file_fault(folder: Path, location: str, needed: int) -> str | None:
    try:
        path = Path(os.path.realpath(folder / location))
        if Path(location).is_absolute() or not path.is_relative_to(folder.resolve()):
            return f"{location} leads out of the model's folder, and is not read. Put the data itself beside the model."
        if not path.is_file():
            return f"the file {location} is missing. Copy it into {folder}, beside the model."
        with path.open("rb") as data:
            pointer, size = lfs_pointer(data.read(1024)), path.stat().st_size
    except (OSError, ValueError) as error:
        return f"{location!r} cannot be read ({getattr(error, 'strerror', error)})."
    if pointer:
        return f"{location} is {pointer}"
    if size < needed:
        return f"{location} was cut off: it needs {needed} bytes and has {size}. Copy it again."
    return None
