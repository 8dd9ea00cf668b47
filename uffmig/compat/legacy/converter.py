"""The two functions of NVIDIA's `uff` package."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from uffmig.core.errors import InputError, suggest
from uffmig.core.files import AnyPath, atomic, check_destination
from uffmig.core.findings import Finding
from uffmig.formats.model_files import GRAPHDEF, GRAPHDEF_TEXT, open_model
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.formats.schema import uff_pb2
from uffmig.formats.uff_fields import MARKER
from uffmig.frontend.maps import records
from uffmig.frontend.maps.edges import read_nodes, source
from uffmig.frontend.maps.graphs import DynamicGraph
from uffmig.frontend.maps.nodes import Nodes, create_node, names_of, type_inputs
from uffmig.frontend.maps.plugin_maps import map_file
from uffmig.frontend.maps.stand_ins import as_edited
from uffmig.lowering.uff.conversion import WrittenUff, graphdef_to_uff

_LONGEST_BLOB_SHOWN = 32
_INPUT_NODE = re.compile(r"([^,]+),([^,]*),(?:tf\.|np\.)?(\w+)((?:,-?\d+)*)")


@dataclass
class Converted:
    graph: pb.GraphDef  # after every edit
    outputs: list[str]
    source: Path | None
    content: bytes | None = None  # None if the graph was refused
    markers: dict[str, str] = field(default_factory=dict)  # the tensor that each MarkOutput node stands for
    written: Path | None = None


@dataclass
class Converter:
    """`script` is the file that calls, if any. `conversions` lists its work so far."""

    apply_map: Callable[[pb.GraphDef, AnyPath], tuple[pb.GraphDef, list[Finding]]]
    script: Path | None = None
    conversions: list[Converted] = field(default_factory=list)

    @property
    def written(self) -> list[Path]:
        return [conversion.written for conversion in self.conversions if conversion.written]

    def from_tensorflow_frozen_model(
        self, frozen_file: AnyPath, output_nodes: Nodes | None = (), preprocessor: AnyPath | None = None, **options: Any
    ) -> Any:
        return self.from_tensorflow(Path(frozen_file), output_nodes, preprocessor, **options)

    def from_tensorflow(
        self,
        graphdef: Any,
        output_nodes: Nodes | None = (),
        preprocessor: AnyPath | None = None,
        *,
        output_filename: AnyPath | None = None,
        input_node: Sequence[str] | str | None = (),
        text: bool = False,
        write_preprocessed: bool = False,
        list_nodes: bool = False,
        quiet: bool = False,
        debug_mode: bool = False,
        return_graph_info: bool = False,
        **unknown: Any,
    ) -> Any:
        """The UFF as bytes; with `return_graph_info`, also the input and the output nodes; with `list_nodes`, None."""
        graph = DynamicGraph(as_edited(graphdef))
        sources = [graph._path, self.script, map_file(preprocessor) if preprocessor else None]
        out = Path(output_filename) if output_filename else None
        if out and not list_nodes:
            _check_uff_destination(out, sources)

        def tell(notes: Sequence[object]) -> None:
            if not quiet:
                sys.stderr.writelines(f"note: {remark}\n" for remark in notes)

        # The original took any keyword, so scripts are full of ones that never did anything.
        tell([f"from_tensorflow has no keyword {key}, and ignores it." for key in unknown])
        if (text or write_preprocessed) and not out:
            tell(["`text` and `write_preprocessed` write nothing without `output_filename`."])
        if preprocessor:
            graph._internal_graphdef, findings = self.apply_map(graph.as_graph_def(), preprocessor)
            tell(findings)
        for description in names_of(input_node or ()):
            _cut_at(graph, description)
        proto = graph.as_graph_def()
        type_inputs(proto.node)
        records.finish(proto)
        if write_preprocessed and out:
            # Before converting, since it is most wanted when that fails.
            preprocessed = out.with_name(f"{out.stem}_preprocessed.pb")
            check_destination(preprocessed, *sources)
            graph.write(preprocessed)
        if list_nodes:
            for number, node in enumerate(proto.node, 1):
                print(f'{number} {node.op}: "{node.name}"')
            return None

        wanted = names_of(output_nodes or ())
        conversion = Converted(proto, wanted, graph._path.absolute() if graph._path else None)
        self.conversions.append(conversion)
        result = graphdef_to_uff(proto, graph._path or Path("the graph"), wanted)
        tell(result.notes)
        meta = result.meta
        content = meta.SerializeToString(deterministic=True)
        conversion.content, conversion.markers = content, _markers(meta, wanted)
        paths = []
        if out:
            with atomic(out) as scratch:
                scratch.write_bytes(content)
            paths.append(out)
            conversion.written = out
            if text:
                paths.append(_save_text(meta, out, sources))
        if not quiet:
            _report(result, paths, debug_mode)
        if not return_graph_info:
            return content
        inputs, outputs = ([binding.name for binding in side] for side in (result.inputs, result.outputs))
        return content, _nodes(graph, inputs), _nodes(graph, wanted or outputs)


def _cut_at(graph: DynamicGraph, description: str) -> None:
    """Put a new input in the place of a node, and drop what only that node needed."""
    found = _INPUT_NODE.fullmatch(description.replace(" ", ""))
    if not found:
        raise InputError(
            f"Cannot read the input node {description}. Write name,new_name,dtype and the sizes, "
            "as in Preprocessor/sub,Input,float32,1,300,300,3."
        )
    tensor, new_name, dtype, sizes = found.groups()
    name, nodes = source(tensor).node, graph.node_map
    new_name = new_name or name
    if name not in nodes:
        raise InputError(f"There is no node {name} to replace by the input {new_name}.{suggest(name, nodes)}")
    shape = [int(size) for size in sizes.split(",")[1:]] or None
    feeding = [source(text).node for text in nodes[name].input]
    inside = [other for other in nodes if other.startswith(f"{name}/")]
    graph.collapse_namespaces({tensor: create_node(new_name, "Placeholder", dtype=dtype, shape=shape)}, inside)
    read = read_nodes(graph.as_graph_def()) | {new_name}
    unread = [other for other in (name, *feeding) if other not in read and other in graph]
    graph.remove(unread, remove_exclusive_dependencies=True)


def _markers(meta: uff_pb2.MetaGraph, wanted: Sequence[str]) -> dict[str, str]:
    """A marker may read a node that only the UFF file has, such as one that picks a port."""
    marked = {node.id: node.inputs[0] for node in meta.graphs[0].nodes if node.operation == MARKER}
    if len(marked) == len(wanted):
        return dict(zip(marked, wanted, strict=True))
    return marked


def _nodes(graph: DynamicGraph, names: Sequence[str]) -> list[pb.NodeDef]:
    """The nodes behind tensors, which are spelled `node`, `node:1` or `node_1`."""
    nodes = graph.node_map
    found = {}
    for tensor in names:
        name = source(tensor).node
        if name not in nodes:
            name = tensor.rpartition("_")[0]
        if name in nodes:
            found[name] = nodes[name]
    return list(found.values())


def _report(result: WrittenUff, paths: Sequence[Path], every_node: bool) -> None:
    if every_node:
        for node in result.meta.graphs[0].nodes:
            print(f"{node.id} = {node.operation}({', '.join(node.inputs)})")
    for side, bindings in (("Input", result.inputs), ("Output", result.outputs)):
        for binding in bindings:
            shape = "" if binding.shape is None else f"[{', '.join(map(str, binding.shape))}]"
            print(" ".join(filter(None, (side, binding.name, binding.dtype, shape))))
    for call in result.calls:
        print(call)
    for path in paths:
        print(f"Wrote {path}")


def _check_uff_destination(path: Path, sources: Sequence[Path | None]) -> None:
    check_destination(path, *sources)
    # A script that read the graph itself does not tell us from which file.
    if _is_graphdef(path):
        raise InputError(f"The output {path} would overwrite a TensorFlow graph. Choose another name.")


def _save_text(meta: uff_pb2.MetaGraph, uff_path: Path, sources: Sequence[Path | None]) -> Path:
    """Write model.pbtxt beside model.uff, or model.uff.pbtxt if that name is a TensorFlow graph's."""
    path = uff_path.with_suffix(".pbtxt")
    if path == uff_path or _is_graphdef(path):
        path = uff_path.with_name(f"{uff_path.name}.pbtxt")
    _check_uff_destination(path, sources)
    shown = uff_pb2.MetaGraph()
    shown.CopyFrom(meta)
    fields = [data for graph in shown.graphs for node in graph.nodes for data in node.fields.values()]
    for data in fields + [entry.value for entry in shown.referenced_data]:
        if len(data.blob) > _LONGEST_BLOB_SHOWN:
            data.blob = f"(...{len(data.blob)} bytes skipped...)".encode()
    with atomic(path) as scratch:
        scratch.write_text(text_format.MessageToString(shown), encoding="utf-8")
    return path


def _is_graphdef(path: Path) -> bool:
    try:
        return path.is_file() and open_model(path).format in (GRAPHDEF, GRAPHDEF_TEXT)
    except InputError:
        return False
