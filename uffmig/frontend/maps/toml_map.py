"""A plugin map as data, for those who would rather not run code."""

from __future__ import annotations

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from uffmig.core.errors import InputError, suggest
from uffmig.core.text import oddity, printable, read_text
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.graphs import DynamicGraph
from uffmig.frontend.maps.nodes import create_node
from uffmig.frontend.maps.ports import TENSORFLOW_OPS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

VERSION = 1
# These are arguments of create_node or update_node, and so cannot be attributes.
_RESERVED = {"node", "name", "op", "inputs", "trt_plugin", "_do_suffix"}


def apply_toml(graph: DynamicGraph, path: Path) -> None:
    text = read_text(path)
    try:
        document = tomllib.loads(printable(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.{oddity(text)}") from error
    try:
        _apply(graph, document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _apply(graph: DynamicGraph, document: dict[str, Any]) -> None:
    version = document.get("version")
    if isinstance(version, str):
        raise InputError(f"Write `version = {VERSION}` as a number, without quotes.")
    if type(version) is not int or version < 1:
        raise InputError(f"The map must begin with `version = {VERSION}`.")
    if version > VERSION:
        raise InputError(f"The map has version {version}, from a newer uffmig. Upgrade uffmig to use it.")
    _check_keys(document, ("version", "remove", "forward", "plugin"), "The map")
    tables = document.get("plugin", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("Begin each plugin with [[plugin]], in double brackets.")
    plugins: dict[str, pb.NodeDef] = {}
    outputs: dict[str, list[str]] = {}
    names: set[str] = set()
    for number, table in enumerate(tables, 1):
        where = f"Plugin {table.get('name') or number}"
        node = _node(table, where)
        if node.name in names:
            raise InputError(f"Two plugins are named {node.name}. Give each its own name.")
        names.add(node.name)
        for key in _names(table, "replaces", where):
            if plugins.setdefault(key, node) is not node:
                raise InputError(f"Both {plugins[key].name} and {node.name} replace {key}. Keep it in one of them.")
        if "outputs" in table:
            outputs[node.name] = _names(table, "outputs", where)
    graph.remove(_names(document, "remove", "The map"))
    graph.forward_inputs(_names(document, "forward", "The map"))
    graph.collapse_namespaces(plugins, outputs=outputs)


def _node(table: dict[str, Any], where: str) -> pb.NodeDef:
    _check_keys(table, ("name", "op", "replaces", "outputs", "attributes"), where)
    for key in ("name", "op"):
        if not isinstance(table.get(key), str) or not table[key]:
            raise InputError(f'{where} needs `{key} = "..."`.')
    if not table.get("replaces"):
        raise InputError(f'{where} needs `replaces = ["..."]`, with the nodes or namespaces that it stands for.')
    attributes = table.get("attributes", {})
    if not isinstance(attributes, dict):
        raise InputError(f"{where}: write its attributes as a table, such as `attributes = {{ axis = 3 }}`.")
    reserved = _RESERVED & attributes.keys()
    if reserved:
        raise InputError(f"{where} cannot have an attribute named {min(reserved)}. Rename or remove it.")
    return create_node(table["name"], table["op"], table["op"] not in TENSORFLOW_OPS, **attributes)


def _check_keys(table: dict[str, Any], known: Collection[str], where: str) -> None:
    for key in table:
        if key not in known:
            raise InputError(f"{where} has the unknown key {key}.{suggest(key, known)} It takes {', '.join(known)}.")


def _names(table: dict[str, Any], key: str, where: str) -> list[str]:
    names = table.get(key, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{where}: `{key}` must be a list of names, such as ["split"].')
    return names
