"""A TensorFlow model as it was before any plugin map. A SavedModel is frozen, and keeps its signature's names."""

from __future__ import annotations

import copy
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.stock import DETECTIONS
from uffmig.core.tensors import Port
from uffmig.core.workspace import once
from uffmig.formats import model_files as formats
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.functions import inline_calls
from uffmig.frontend.maps.edges import source
from uffmig.frontend.reading.graphdef import type_code
from uffmig.frontend.reading.saved_model import SavedModel, read_saved_model
from uffmig.runtimes.base import RunError
from uffmig.runtimes.tf_process import INSTALL_TF, is_installed, worked


@dataclass(frozen=True)
class OriginalGraph:
    """All stages of a command share `proto`, so they edit a copy."""

    path: Path
    format: str
    proto: pb.GraphDef
    saved: SavedModel | None  # the signature, if this was a SavedModel

    def copy(self) -> pb.GraphDef:
        return copy.deepcopy(self.proto)

    def has_detections(self) -> bool:
        return set(DETECTIONS) <= {node.name for node in self.proto.node}

    def inlined(self) -> pb.GraphDef:
        """With each call replaced by the function's nodes. That is `proto` itself if it has no functions."""
        if not self.proto.library.function:
            return self.proto
        proto = self.copy()
        inline_calls(proto, self.path)
        return proto


def original_graph(file: formats.ModelFile) -> OriginalGraph:
    return once(("graph", file.path), lambda: _decoded(file))


def _decoded(file: formats.ModelFile) -> OriginalGraph:
    if file.format == formats.SAVED_MODEL:
        saved = read_saved_model(file)
        return OriginalGraph(file.path, file.format, freeze(file.path, saved), saved)
    proto = file.parse(pb.GraphDef)
    file.content = b""  # from here on, the graph is what is shared
    return OriginalGraph(file.path, file.format, proto, None)


def freeze(folder: Path, saved: SavedModel) -> pb.GraphDef:
    if not is_installed("tensorflow", "tf2onnx"):
        raise MissingComponentError(f"{folder} is a SavedModel, which needs TensorFlow and tf2onnx: {INSTALL_TF}.")
    both = {_node_for(entry.name) for entry in saved.inputs} & {_node_for(entry.name) for entry in saved.outputs}
    if both:
        raise InputError(f"{folder} has an input and an output named {min(both)}. Save it with distinct names.")
    try:
        with worked({"task": "freeze", "model": os.fspath(folder), "signature": saved.signature}) as done:
            proto = pb.GraphDef.FromString((done / "graph.pb").read_bytes())
            fed, fetched = json.loads((done / "tensors.json").read_text())
    except RunError as error:
        if "VarHandleOp" in saved.ops or "VariableV2" in saved.ops:
            _require_variables(folder)
        raise InputError(f"TensorFlow cannot load and freeze the SavedModel {folder}: {error}") from error

    names = {name: f"{name}/in_the_graph" for name in map(_node_for, (*fed, *fetched))}  # the keys come first
    names |= {Port.parse(tensor).node: _node_for(key) for key, tensor in fed.items()}
    for node in proto.node:
        node.name = names.get(node.name, node.name)
        node.input[:] = [_renamed(text, names) for text in node.input]
        node.attr.pop("_class", None)
    for entry in saved.outputs:
        dtype = pb.AttrValue(type=type_code(np.dtype(entry.dtype)) if entry.dtype else pb.DT_STRING)
        result = _renamed(fetched[entry.name], names)
        proto.node.add(name=_node_for(entry.name), op="Identity", input=[result], attr={"T": dtype})
    return proto


def _node_for(key: str) -> str:
    """Signatures often have the names of tensors as their keys."""
    return key.removesuffix(":0")


def _require_variables(folder: Path) -> None:
    for pattern in ("variables/variables.index", "variables/variables.data-*"):
        if not any(folder.glob(pattern)):
            raise InputError(f"The SavedModel {folder} lacks its weights, {pattern}. Copy the whole folder.")


def _renamed(text: str, names: dict[str, str]) -> str:
    node = source(text).node
    return text.replace(node, names.get(node, node), 1)
