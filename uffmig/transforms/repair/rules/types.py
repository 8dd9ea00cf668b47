"""Element types that TensorRT lacks, or has only at the bindings."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from uffmig.formats.onnx_editor import Writer, label_of
from uffmig.formats.onnx_graphs import is_plugin
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.constants import stored
from uffmig.transforms.repair.sites import FLOAT, INT8, INT32, INT64, QDQ, UINT8, Fault, Scene, Site, model_rule

_DOUBLE = ir.DataType.DOUBLE
_WIDER = {ir.DataType.INT16: INT32, ir.DataType.UINT16: INT32, ir.DataType.UINT32: INT64}
_KNOWN = ("BOOL", "DOUBLE", "FLOAT", "FLOAT16", "INT8", "INT32", "INT64", "UINT8", "UNDEFINED")
_MAX_RANK = 8
# These neither wrap around nor round, so a wider type gives the same numbers.
_KEEP_VALUES = frozenset(
    (
        *("ArgMax", "ArgMin", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "DepthToSpace", "Equal"),
        *("Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Greater", "GreaterOrEqual", "Identity", "If"),
        *("Less", "LessOrEqual", "Loop", "Max", "MaxPool", "Min", "Pad", "ReduceMax", "ReduceMin", "Reshape", "Scan"),
        *("Shape", "Size", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "TopK", "Transpose", "Unsqueeze"),
        "Where",
    )
)


def _bindings(scene: Scene) -> list[ir.Value]:
    graph = scene.graph
    return [*(value for value in graph.inputs if not value.is_initializer()), *graph.outputs]


def _of_type(scene: Scene, dtype: ir.DataType) -> list[ir.Value]:
    return [value for value in scene.values() if value.dtype == dtype]


def _obstacle(values: list[ir.Value]) -> str | None:
    for node in (node for value in values for node in (*value.consumers(), value.producer()) if node):
        is_nearest = node.op_type == "Resize" and node.attributes.get_string("mode", "nearest") == "nearest"
        if node.op_type in QDQ:
            return "quantize the model again, symmetrically and to INT8"
        if node.op_type not in _KEEP_VALUES and not is_nearest:
            culprit = f"{label_of(node)} ({node.op_type})"
            return f"{culprit} would wrap or round otherwise; cast before it in the source model"
    return None


@model_rule
def _bytes(scene: Scene) -> Iterator[Fault]:
    values = _of_type(scene, UINT8)
    bound, keeps_bindings = set(_bindings(scene)), not facts.UINT8_BINDING.binds(scene.target)
    obstacle = _obstacle(values)
    mend = None if obstacle else functools.partial(_retype, scene, UINT8, FLOAT, keeps_bindings)
    for value in values:
        name = value.name or ""
        if value in bound and not keeps_bindings:
            yield Fault(facts.UINT8_BINDING, obstacle or "makes it float32, from 0 to 255", mend, subject=name)
        elif not _is_only_cast(value, value in bound) or (value in bound and _skips_floats(scene, value)):
            yield Fault(facts.UINT8_INSIDE, obstacle or "carries the bytes as float32", mend, subject=name)


def _is_only_cast(value: ir.Value, is_bound: bool) -> bool:
    """Bytes may come in, or be stored, to be cast; and may be cast to go out."""
    producer = value.producer()
    if producer is None or producer.op_type == "Constant":
        if value.is_graph_output() and stored(value) is not None:
            return False
        is_source = is_bound or value.is_initializer() or producer is not None
        return is_source and all(node.op_type == "Cast" for node in value.consumers())
    return is_bound and producer.op_type == "Cast" and not value.consumers()


def _skips_floats(scene: Scene, value: ir.Value) -> bool:
    """TensorRT itself casts a UINT8 binding only to and from floats."""
    producer = value.producer()
    others = producer.inputs if producer else [node.outputs[0] for node in value.consumers()]
    is_direct = any(other and other.dtype not in (FLOAT, ir.DataType.FLOAT16, _DOUBLE, None) for other in others)
    return is_direct and scene.target.version is not None


@model_rule
def _small_integers(scene: Scene) -> Iterator[Fault]:
    """To TensorRT, INT8 is a quantized float, whose range the builder asks for."""
    values = _of_type(scene, INT8)
    plain = [value for value in values if not _is_quantized(value)]
    fact = facts.INT8_INSIDE
    if scene.target.version is None:
        fact, plain = facts.INT8_STORED, [value for value in plain if stored(value) is not None]
    obstacle = _obstacle(values)
    mend = None if obstacle else functools.partial(_retype, scene, INT8, INT32)
    yield from (Fault(fact, obstacle or "makes it INT32", mend, subject=value.name or "") for value in plain)


def _is_quantized(value: ir.Value) -> bool:
    neighbours = [node for node in (value.producer(), *value.consumers()) if node and node.op_type != "Constant"]
    is_unused = not neighbours and not value.is_graph_output()
    return is_unused or any(node.op_type in QDQ or node.domain for node in neighbours)


@model_rule
def _unknown_types(scene: Scene) -> Iterator[Fault]:
    for value in scene.values():
        if value.type is not None and not isinstance(value.type, ir.TensorType):
            remedy = "use plain tensors in the source model"
            yield Fault(facts.UNKNOWN_TYPE, remedy, detail="a sequence or an optional", subject=value.name or "")
    for dtype in sorted({value.dtype for value in scene.values() if value.dtype and value.dtype.name not in _KNOWN}):
        values, wider = _of_type(scene, dtype), _WIDER.get(dtype)
        fact = facts.LATER_TYPES.get(dtype.name, facts.UNKNOWN_TYPE)
        if wider == INT64 and scene.target.is_before((9, 0)):
            wider = None
        mend, remedy = None, "no type there holds all its values; change it in the source model"
        obstacle = _obstacle(values)
        if wider and obstacle:
            remedy = obstacle
        elif wider:
            mend, remedy = functools.partial(_retype, scene, dtype, wider), f"makes it {wider.name}"
        yield from (Fault(fact, remedy, mend, dtype.name, subject=value.name or "") for value in values)


@model_rule
def _doubles(scene: Scene) -> Iterator[Fault]:
    fact = facts.DOUBLE_REFUSED if facts.DOUBLE_REFUSED.binds(scene.target) else facts.DOUBLE_NARROWS
    mend = functools.partial(_retype, scene, _DOUBLE, FLOAT)
    for value in _of_type(scene, _DOUBLE):
        yield Fault(fact, "makes it float32", mend, caveat="float32 keeps 7 digits", subject=value.name or "")


@model_rule
def _long_bindings(scene: Scene) -> Iterator[Fault]:
    """The engine's binding is INT32 either way. The file should say so, since buffers are sized from it."""
    for value in dict.fromkeys(_bindings(scene)):
        if value.dtype == INT64 and (value.producer() or not value.is_graph_output()):
            mend = functools.partial(_rebind, scene, value, INT32)
            yield Fault(facts.INT64_BINDING, "declares INT32", mend, subject=value.name or "")


@model_rule
def _ranks(scene: Scene) -> Iterator[Fault]:
    for value in scene.values():
        if value.shape is not None and len(value.shape) > _MAX_RANK:
            remedy = "merge axes in the source model"
            yield Fault(facts.RANK, remedy, detail=f"it has {len(value.shape)}", subject=value.name or "")


def _retype(scene: Scene, old: ir.DataType, new: ir.DataType, keeps_bindings: bool = False) -> None:
    bound = [value for value in dict.fromkeys(_bindings(scene)) if value.dtype == old]
    for node in list(scene.graph.all_nodes()):
        if is_plugin(scene.model, node):  # its attributes mean what its author likes
            continue
        tensor = node.attributes.get_tensor("value")
        if tensor is not None and tensor.dtype == old:
            node.attributes["value"] = ir.AttrTensor("value", _converted(tensor, new))
        if node.attributes.get_int("dtype") == old:
            node.attributes["dtype"] = ir.AttrInt64("dtype", int(new))
        if node.op_type == "Cast" and node.attributes.get_int("to") == old:
            if old.is_integer() and node.inputs[0] and node.inputs[0].dtype != old:
                node.replace_input_with(0, _wrapped(Site(scene, node), old, new))
            node.attributes["to"] = ir.AttrInt64("to", int(new))
    for value in _of_type(scene, old):
        value.type = ir.TensorType(new)
        if value.const_value is not None:
            value.const_value = _converted(value.const_value, new)
    if keeps_bindings:
        for value in bound:
            _rebind(scene, value, old)


def _converted(tensor: ir.TensorProtocol, dtype: ir.DataType) -> ir.TensorProtocol:
    array = tensor.numpy()
    if tensor.dtype == _DOUBLE:  # as TensorRT does: a large finite number stays finite
        array = np.where(np.isinf(array), array, array.clip(FLOAT.min, FLOAT.max))
    return ir.Tensor(np.asarray(array, dtype.numpy()), name=tensor.name)


def _wrapped(site: Site, old: ir.DataType, new: ir.DataType) -> ir.Value:
    """What a cast to a narrow integer does: it drops the fraction and the high bits."""
    source, whole = site.input(0), INT64 if new == INT64 else INT32
    x = site.cast(source, whole)
    if source.dtype is None or not source.dtype.is_integer():
        return x  # ONNX leaves a float out of range undefined
    span, low = site.const(2**old.bitwidth, whole), site.const(old.min, whole)
    x = site.op("Sub", x, low)
    x = site.op("Sub", x, site.op("Mul", site.op("Div", x, span), span))
    x = site.op("Where", site.op("Less", x, site.const(0, whole)), site.op("Add", x, span), x)
    return site.op("Add", x, low)


def _rebind(scene: Scene, value: ir.Value, dtype: ir.DataType) -> None:
    """Give a binding another type, with a cast between it and the graph."""
    graph, name, inner = scene.graph, value.name or "", value.dtype or dtype
    if value.producer() is None:
        uses = list(value.uses())
        value.type = ir.TensorType(dtype)
        cast = Writer(scene, graph, next(iter(graph), None), name).cast(value, inner)
        for node, at in uses:
            node.replace_input_with(at, cast)
        return
    cast = Writer(scene, graph, None, name).cast(value, dtype)
    value.name, cast.name = cast.name, name
    graph.outputs[:] = [cast if output is value else output for output in graph.outputs]
