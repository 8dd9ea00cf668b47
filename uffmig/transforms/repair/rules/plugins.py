"""Nodes that are none of ONNX's standard ops, which the parser looks up among its plugins."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx_ir as ir

from uffmig.core.stock import MASK_RCNN_FIELDS, STOCK_PLUGINS
from uffmig.transforms.repair import facts
from uffmig.transforms.repair.sites import Fault, Site

_PARSERS_OWN = ("ImageScaler", "ParametricSoftplus", "ScaledTanh", "Upsample")
_PLAIN, _EXTENDED, _DYNAMIC = b"9IPluginV2E", b"IPluginV2Ext", (b"IPluginV2DynamicExt", b"IPluginV3")
_FIX_SIZES = "give every size, the batch too, with --shape"
_PORT_IT = "derive its class from IPluginV2DynamicExt, or convert the source model with --lowerings"
_WITHOUT_PLUGINS = "convert the source model without plugins, as --nms exact does"


def foreign_operator(site: Site) -> Iterator[Fault]:
    node, scene = site.node, site.scene
    if node.op_type in _PARSERS_OWN or node.op_type.startswith("TRT_"):
        return
    is_stock = node.op_type in STOCK_PLUGINS or node.op_type.endswith("_TRT")
    is_plugin = node.domain.startswith(("trt", "tensorrt")) or "plugin_version" in node.attributes
    has_free_size = scene.has_free_sizes and any(value.shape and not value.shape.is_static() for value in site.inputs)
    if scene.plugin_libs:
        if not is_stock and (old := old_interface(scene.plugin_libs, has_free_size)):
            yield old
        yield Fault(facts.PLUGIN, "load it on the target too")
    elif not (is_plugin or is_stock):
        yield Fault(facts.UNKNOWN_OPERATOR, "load its library with --plugin-lib, or export the model in standard ops")
    elif scene.target.version is None:
        yield Fault(facts.PLUGIN_ON_RTX, "use TensorRT itself, or convert the source model without plugins")
    elif node.op_type in facts.OLD_PLUGINS:
        yield Fault(facts.OLD_PLUGIN, _WITHOUT_PLUGINS, detail=f"{node.op_type} is a plain IPluginV2")
    else:
        yield from (Fault(fact, _WITHOUT_PLUGINS) for fact in facts.plugin_gaps(node.op_type))
        if has_free_size and node.op_type in facts.STATIC_PLUGINS:
            yield Fault(facts.STATIC_PLUGIN, _FIX_SIZES)
        if node.op_type in MASK_RCNN_FIELDS and any(map(_has_several_items, site.inputs)):
            yield Fault(facts.ONE_ITEM_PLUGIN, f"give it a batch of 1, or {_WITHOUT_PLUGINS}")
        remedy = "check that the target has it"
        if not is_stock:
            remedy += ", as an IPluginV2Ext or newer; `uffmig check --plugin-lib` looks"
        yield Fault(facts.PLUGIN, remedy)


def _has_several_items(value: ir.Value) -> bool:
    return bool(value.shape and isinstance(value.shape[0], int) and value.shape[0] > 1)


def old_interface(libraries: Sequence[Path], has_free_size: bool) -> Fault | None:
    """A fault if the libraries' C++ names show plugins, and all too old. Nothing is loaded."""
    found: set[bytes] = set()
    for path in libraries:
        # One that cannot be read is reported when it is loaded.
        with (
            contextlib.suppress(OSError, ValueError),
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            found |= {name for name in (_PLAIN, _EXTENDED, *_DYNAMIC) if content.find(name) >= 0}
    detail = f"{', '.join(path.name for path in libraries)} has none"
    if found == {_PLAIN}:
        return Fault(facts.OLD_PLUGIN, _PORT_IT, detail=detail)
    if found and found.isdisjoint(_DYNAMIC) and has_free_size:
        return Fault(facts.STATIC_PLUGIN, _FIX_SIZES, detail=detail)
    return None
