"""Nodes that are none of ONNX's standard ops, which the parser looks up among its plugins."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path

from uffmig.repair import facts
from uffmig.repair.editing import Fault, Site
from uffmig.stock import STOCK_PLUGINS

_PARSERS_OWN = ("ImageScaler", "ParametricSoftplus", "ScaledTanh", "Upsample")
_PORT_IT = "derive its class from IPluginV2DynamicExt, or convert the source model with --lowerings"
_WITHOUT_PLUGINS = "convert the source model without plugins, as --nms exact does"


def foreign_operator(site: Site) -> Iterator[Fault]:
    node, scene = site.node, site.scene
    if node.op_type in _PARSERS_OWN or node.op_type.startswith("TRT_"):
        return
    is_stock = node.op_type in STOCK_PLUGINS or node.op_type.endswith("_TRT")
    is_plugin = node.domain.startswith(("trt", "tensorrt")) or "plugin_version" in node.attributes
    if scene.plugin_libs:
        if not is_stock and (old := old_interface(scene.plugin_libs)):
            yield old
        yield Fault(facts.PLUGIN, "load it on the target too")
    elif not (is_plugin or is_stock):
        yield Fault(facts.UNKNOWN_OPERATOR, "load its library with --plugin-lib, or export the model in standard ops")
    elif scene.target.version is None:
        yield Fault(facts.PLUGIN_ON_RTX, "use TensorRT itself, or convert the source model without plugins")
    elif node.op_type in facts.OLD_PLUGINS:
        yield Fault(facts.OLD_PLUGIN, _WITHOUT_PLUGINS, detail=f"{node.op_type} is a plain IPluginV2")
    else:
        yield from (Fault(fact, _WITHOUT_PLUGINS) for fact in facts.PLUGIN_GAPS.get(node.op_type, ()))
        remedy = "check that the target has it"
        if not is_stock:
            remedy += ", as an IPluginV2Ext or newer; `uffmig check --plugin-lib` looks"
        yield Fault(facts.PLUGIN, remedy)


def old_interface(libraries: Sequence[Path]) -> Fault | None:
    """A fault if the libraries' C++ names show plugins, and all of the oldest kind. Nothing is loaded."""
    found = set()
    for path in libraries:
        # One that cannot be read is reported when it is loaded.
        with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            found |= {name for name in (b"9IPluginV2E", b"IPluginV2Ext", b"IPluginV3") if content.find(name) >= 0}
            content.close()
    if found != {b"9IPluginV2E"}:
        return None
    return Fault(facts.OLD_PLUGIN, _PORT_IT, detail=f"{', '.join(path.name for path in libraries)} has none")
