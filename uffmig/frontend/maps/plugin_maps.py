"""Apply a plugin map: `config.py`, `config.py:function` or a TOML file."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from uffmig.core.errors import InputError, suspecting
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps import records, stand_ins
from uffmig.frontend.maps.graphs import DynamicGraph, StaticGraph
from uffmig.frontend.maps.libraries import plugin_libraries
from uffmig.frontend.maps.nodes import is_message, type_inputs
from uffmig.frontend.maps.notes import collecting
from uffmig.frontend.maps.toml_map import apply_toml
from uffmig.frontend.maps.user_code import executed

_DEFAULT_FUNCTION = "preprocess"
_MODULE_NAME = "uffmig_plugin_map"
_USE_RUN = "A plugin map only edits the graph; run a whole conversion script with `uffmig run`."


def map_file(plugin_map: AnyPath) -> Path:
    """The file of a map, without any `:function`."""
    return _parts(plugin_map)[0]


def apply_map(proto: pb.GraphDef, plugin_map: AnyPath) -> tuple[pb.GraphDef, list[Finding]]:
    """The edited graph, which may be `proto` itself, and remarks on the map."""
    modules = (
        stand_ins.graphsurgeon()
        | stand_ins.tensorflow(_USE_RUN)
        | stand_ins.tensorrt(_refuse)
        | stand_ins.inert({"uff": {}}, _refuse)
    )
    with stand_ins.installed(modules), plugin_libraries(), contextlib.redirect_stdout(sys.stderr):
        return apply_map_here(proto, plugin_map)


def apply_map_here(proto: pb.GraphDef, plugin_map: AnyPath) -> tuple[pb.GraphDef, list[Finding]]:
    """As `apply_map`, for a caller that has installed the stand-in modules itself."""
    path, function = _parts(plugin_map)
    graph = DynamicGraph()
    graph._internal_graphdef = proto
    own_inputs = {node.name for node in graph.graph_inputs}
    with collecting() as findings, suspecting(findings.copy):
        if path.suffix.lower() == ".py":
            proto = _apply_python(graph, path, function or _DEFAULT_FUNCTION)
        elif path.suffix.lower() == ".toml" and not function:
            apply_toml(graph, path)
        else:
            raise InputError(f"{plugin_map} is not a plugin map. Give config.py, config.py:function or map.toml.")
    if not proto.node:
        raise InputError(f"{path} leaves no node in the graph. Check what it removes.")
    type_inputs(node for node in proto.node if node.name not in own_inputs or records.has_record(node))
    try:
        records.finish(proto)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return proto, findings


def _parts(plugin_map: AnyPath) -> tuple[Path, str | None]:
    text = os.fspath(plugin_map)
    file, _, function = text.rpartition(":")
    if Path(file).suffix and function.isidentifier():
        return Path(file), function
    return Path(text), None


def _refuse(name: str) -> InputError:
    return InputError(f"{name} cannot be called here. {_USE_RUN}")


def _apply_python(graph: DynamicGraph, path: Path, function: str) -> pb.GraphDef:
    # A map that is also a script may parse its command line, which must not be ours.
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        with executed(path, _MODULE_NAME) as module:
            result = _function(module, function, path)(graph)
    except SystemExit as stop:
        raise InputError(f"{path} exited ({stop.code}) before it had edited the graph. {_USE_RUN}") from None
    finally:
        sys.argv = arguments
    if is_message(result, pb.GraphDef):
        result = StaticGraph(result)
    if isinstance(result, StaticGraph):
        return result.as_graph_def()
    return graph.as_graph_def()


def _function(module: ModuleType, name: str, path: Path) -> Any:
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            key for key, item in vars(module).items() if inspect.isfunction(item) and item.__module__ == _MODULE_NAME
        ]
        if own:
            raise InputError(f"there is no function {name}. Name one of {', '.join(own)}, as in {path}:{own[0]}.")
        raise InputError(f"there is no function {name}. Define {name}(dynamic_graph).")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise InputError(
            f"{name}{inspect.signature(function)} must take the graph alone. "
            f"Add a function {_DEFAULT_FUNCTION}(graph) that calls it with the other arguments."
        ) from None
    return function
