"""Turn a SavedModel into a frozen graph, whose inputs and outputs bear the signature's names."""

from __future__ import annotations

import json
import os
from pathlib import Path

import numpy as np

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.core.tensors import Port
from uffmig.formats import model_files as formats
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.reading.graphdef import type_code
from uffmig.frontend.reading.saved_model import SavedModel, read_saved_model
from uffmig.runtimes.base import RunError
from uffmig.runtimes.tf_process import INSTALL_TF, is_installed, worked


def original_graph(path: Path) -> tuple[pb.GraphDef, str]:
    """A frozen graph or a SavedModel, as a GraphDef and its format."""
    file = formats.open_model(path) if path.is_dir() else formats.open_frozen_graph(path)
    is_saved = file.format == formats.SAVED_MODEL
    return freeze(file.path, read_saved_model(file)) if is_saved else file.parse(pb.GraphDef), file.format


def freeze(folder: Path, saved: SavedModel) -> pb.GraphDef:
    if not is_installed("tensorflow", "tf2onnx"):
        raise MissingComponentError(f"{folder} is a SavedModel, which needs TensorFlow and tf2onnx: {INSTALL_TF}.")
    if both := {entry.name for entry in saved.inputs} & {entry.name for entry in saved.outputs}:
        raise InputError(f"{folder} has an input and an output named {min(both)}. Save it with distinct names.")
    try:
        with worked({"task": "freeze", "model": os.fspath(folder), "signature": saved.signature}) as done:
            proto = pb.GraphDef.FromString((done / "graph.pb").read_bytes())
            fed, fetched = json.loads((done / "tensors.json").read_text())
    except RunError as error:
        if "VarHandleOp" in saved.ops or "VariableV2" in saved.ops:
            _require_variables(folder)
        raise InputError(f"TensorFlow cannot load and freeze the SavedModel {folder}: {error}") from error

    names = {key: f"{key}/in_the_graph" for key in (*fed, *fetched)}  # the keys come first
    names |= {Port.parse(tensor).node: key for key, tensor in fed.items()}
    for node in proto.node:
        node.name = names.get(node.name, node.name)
        node.input[:] = [_renamed(text, names) for text in node.input]
        node.attr.pop("_class", None)
    for entry in saved.outputs:
        dtype = pb.AttrValue(type=type_code(np.dtype(entry.dtype)) if entry.dtype else pb.DT_STRING)
        proto.node.add(name=entry.name, op="Identity", input=[_renamed(fetched[entry.name], names)], attr={"T": dtype})
    return proto


def _require_variables(folder: Path) -> None:
    for pattern in ("variables/variables.index", "variables/variables.data-*"):
        if not any(folder.glob(pattern)):
            raise InputError(f"The SavedModel {folder} lacks its weights, {pattern}. Copy the whole folder.")


def _renamed(text: str, names: dict[str, str]) -> str:
    node = Port.parse(text.lstrip("^")).node
    return text.replace(node, names.get(node, node), 1)
