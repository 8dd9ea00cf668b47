"""A source file that is read once, with its plugin map applied once, and its frozen graph.

What only a UFF file or a map needs is imported when there is one.
"""

from __future__ import annotations

import copy
import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from uffmig.core.errors import InputError, suspecting
from uffmig.core.files import AnyPath
from uffmig.core.findings import Finding, group_findings
from uffmig.core.options import ModelOptions, check_options
from uffmig.core.progress import Progress
from uffmig.core.tensors import Port
from uffmig.core.workspace import once
from uffmig.formats import model_files as formats
from uffmig.formats.schema import graphdef_pb2, uff_pb2
from uffmig.formats.uff_fields import FieldDecoder
from uffmig.frontend.functions import BRANCHES, LOOPS, function_names, inline_calls
from uffmig.frontend.graph import Graph
from uffmig.frontend.reading.graphdef import read_graphdef
from uffmig.frontend.reference.original_graph import OriginalGraph, original_graph
from uffmig.frontend.surgery.cuts import cut_at_inputs
from uffmig.frontend.surgery.plugins import is_private_plugin
from uffmig.frontend.user_plugins import USER_LOWERINGS
from uffmig.lowering.registry import HANDLERS

if TYPE_CHECKING:
    from uffmig.frontend.old_parser.nodes import Node
    from uffmig.lowering.ssd.map_differences import OriginalSsd

_P = ParamSpec("_P")
_R = TypeVar("_R")


@dataclass
class SourceModel:
    """A decoded file. A frozen graph has its plugin map applied."""

    path: Path
    format: str
    proto: graphdef_pb2.GraphDef | uff_pb2.MetaGraph
    options: ModelOptions
    source: Graph | None = None
    notes: list[Finding] = field(default_factory=list)
    trusts_source_ports: bool = True
    original: OriginalGraph | None = None  # `frozen` before its map
    is_etlt: bool = False
    map_remarks: list[Finding] = field(default_factory=list)  # those of the notes that applying the map gave
    functional: graphdef_pb2.GraphDef | None = None  # `proto` before its If and While became switches
    _stored_inputs: list[list[str]] = field(default_factory=list)

    def read(self) -> Graph:
        """A new graph each time, since surgery edits it."""
        graph = self._as_stored()
        names = [*(self.options.get("shapes") or ()), *(self.options.get("uff_inputs") or ())]
        if self.options.get("keep_plugins"):  # then --shape also tells the shapes of a plugin's outputs
            names = [name for name in names if not _may_be_plugin(graph, name)]
        return cut_at_inputs(graph, names)

    def _as_stored(self) -> Graph:
        if isinstance(self.proto, graphdef_pb2.GraphDef):
            return read_graphdef(self.proto, self.path, self.format)
        from uffmig.frontend.reading.uff import read_uff
        from uffmig.frontend.reading.uff_numbering import PortHints

        self._reset_inputs(self.proto)
        hints = PortHints(self.source if self.trusts_source_ports else None, self.options.get("ports") or {})
        return read_uff(self.proto, self._decoder, self.path, self.format, self.source, hints, self._stated_counts())

    def stored_nodes(self) -> list[Node]:
        """Of a UFF file, as the old parser sees them."""
        from uffmig.frontend.old_parser.nodes import nodes_of

        assert isinstance(self.proto, uff_pb2.MetaGraph)
        self._reset_inputs(self.proto)
        return nodes_of(self.proto, decoder=self._decoder)

    @functools.cached_property
    def _decoder(self) -> FieldDecoder:
        """Every reading of a UFF file shares one copy of its weights."""
        assert isinstance(self.proto, uff_pb2.MetaGraph)
        return FieldDecoder(self.proto)

    def _reset_inputs(self, meta: uff_pb2.MetaGraph) -> None:
        """Reading numbers the inputs in place, so each time starts from those of the file."""
        nodes = [node for graph in meta.graphs for node in graph.nodes]
        self._stored_inputs = self._stored_inputs or [list(node.inputs) for node in nodes]
        for node, stored in zip(nodes, self._stored_inputs, strict=True):
            node.inputs[:] = stored

    @functools.cached_property
    def frozen(self) -> Graph | None:
        """The frozen graph with its map applied, if there is one. It is shared, so nobody may edit it."""
        return self.read() if isinstance(self.proto, graphdef_pb2.GraphDef) else self.source

    @functools.cached_property
    def original_ssd(self) -> OriginalSsd | None:
        """The frozen graph without its map, if there is one and it is an SSD export."""
        if self.original is None or self.original.saved:
            return None
        if self.source is None and not self.options.get("plugin_map"):
            return None
        from uffmig.lowering.ssd.map_differences import original_ssd

        return original_ssd(self.original)

    def suspects(self) -> list[Finding]:
        """What a refusal should say of the plugin map."""
        if not self.options.get("plugin_map") or self.original_ssd is None:
            return self.map_remarks
        way_out = f"{self.original_ssd.path.name} is an SSD export, which also converts without a map."
        return [*self.map_remarks, Finding(message=way_out)]

    def _stated_counts(self) -> dict[str, int]:
        """The shapes given for a kept plugin's outputs also tell how many it has."""
        shapes = (self.options.get("shapes") or {}) if self.options.get("keep_plugins") else {}
        numbered = filter(None, (re.fullmatch(r"(.+)_(\d{1,3})", name) for name in shapes))
        return {name: count for count, name in sorted((int(m[2]) + 1, m[1]) for m in numbered if m[1] in shapes)}


def suspects_the_map(step: Callable[Concatenate[SourceModel, _P], _R]) -> Callable[Concatenate[SourceModel, _P], _R]:
    """A refusal by this step also lists the remarks on the model's map, such as the keys that matched nothing."""

    @functools.wraps(step)
    def run(model: SourceModel, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        with suspecting(model.suspects):
            return step(model, *args, **kwargs)

    return run


def _may_be_plugin(graph: Graph, name: str) -> bool:
    node = graph.nodes.get(Port.parse(name).node)
    return node is not None and (node.op_type not in HANDLERS or is_private_plugin(node, HANDLERS))


def load(file: formats.ModelFile, options: ModelOptions, progress: Progress) -> SourceModel:
    check_options(options)
    progress(f"Reading {file.path}")
    if file.format == formats.ONNX:
        raise InputError(f"{file.path} is an ONNX model, and this takes a UFF file or a TensorFlow model.")
    lowerings = options.get("lowerings")
    if lowerings:
        once(("lowerings", Path(lowerings)), lambda: _register(Path(lowerings)))
    source = options.get("source")
    if file.format in (formats.GRAPHDEF, formats.GRAPHDEF_TEXT, formats.SAVED_MODEL):
        if source or options.get("ports"):
            raise InputError(f"--source and --port are for UFF files, and {file.path} is none. Leave them out.")
        return _frozen(file, options)
    if options.get("via") == "tf2onnx":
        raise InputError(f"tf2onnx cannot read {file.path}, which is UFF. Name its frozen graph, or leave --via out.")
    model = SourceModel(
        file.path, file.format, file.parse(uff_pb2.MetaGraph), options, notes=list(file.notes_given(options))
    )
    model.is_etlt = file.encrypted
    if source:
        frozen = _frozen(formats.open_frozen_graph(Path(source)), options | {"key": None})
        if not options.get("plugin_map"):
            from uffmig.frontend.source_plugins import record_plugins

            assert isinstance(frozen.proto, graphdef_pb2.GraphDef) and isinstance(model.proto, uff_pb2.MetaGraph)
            frozen.proto = copy.deepcopy(frozen.proto)
            model.notes += group_findings(record_plugins(frozen.proto, model.proto))
        with suspecting(frozen.suspects):
            model.source, model.map_remarks = frozen.read(), frozen.map_remarks
        model.original = frozen.original
        model.notes += frozen.notes
    elif options.get("plugin_map"):
        raise InputError(f"A plugin map edits a frozen graph, and {file.path} is a UFF file. Add --source MODEL.pb.")
    return model


def _register(lowerings: Path) -> None:
    from uffmig.frontend.maps.user_code import executed

    with executed(lowerings, "uffmig_lowerings"):
        pass  # its decorators have registered the functions
    USER_LOWERINGS.keep_imported()


def _frozen(file: formats.ModelFile, options: ModelOptions) -> SourceModel:
    original = original_graph(file)
    if original.saved and not options.get("outputs"):
        options = options | {"outputs": [entry.name for entry in original.saved.outputs]}
    model = SourceModel(file.path, file.format, original.proto, options, original=original)
    plugin_map = options.get("plugin_map")
    if plugin_map:
        if not file.is_shared and not original.has_detections():
            model.original = None  # no stage will ask for it, so the map may edit it in place
        edited = original.copy if model.original else lambda: original.proto
        key = ("map", file.path, os.fspath(plugin_map))
        model.proto, model.map_remarks = once(key, lambda: _mapped(edited(), plugin_map))
    model.notes = [*file.notes_given(options), *model.map_remarks]
    proto = model.proto
    assert isinstance(proto, graphdef_pb2.GraphDef)
    if proto.library.function:
        _inline_functions(model, copy.deepcopy(proto))
    return model


def _mapped(proto: graphdef_pb2.GraphDef, plugin_map: AnyPath) -> tuple[graphdef_pb2.GraphDef, list[Finding]]:
    from uffmig.frontend.maps.plugin_maps import apply_map

    mapped = apply_map(proto, plugin_map)
    USER_LOWERINGS.keep_imported()
    return mapped


def _inline_functions(model: SourceModel, proto: graphdef_pb2.GraphDef) -> None:
    kept = function_names(proto) if model.options.get("keep_plugins") else set(USER_LOWERINGS)
    inline_calls(proto, model.path, {*kept, *BRANCHES, *LOOPS})
    if any(node.op in (*BRANCHES, *LOOPS) for node in proto.node):
        model.functional = copy.deepcopy(proto)
        inline_calls(proto, model.path, kept)
    model.proto = proto
