"""Saving a UFF file and its text dump."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from google.protobuf import text_format

from uffmig.core.errors import InputError
from uffmig.core.files import atomic, check_destination
from uffmig.formats.model_files import GRAPHDEF, GRAPHDEF_TEXT, open_model
from uffmig.formats.schema import uff_pb2 as pb

_LONGEST_BLOB_SHOWN = 32


def check_uff_destination(path: Path, sources: Sequence[Path | None]) -> None:
    check_destination(path, *sources)
    # A script that read the graph itself does not tell us from which file.
    if _is_graphdef(path):
        raise InputError(f"The output {path} would overwrite a TensorFlow graph. Choose another name.")


def save_uff(content: bytes, path: Path) -> Path:
    with atomic(path) as scratch:
        scratch.write_bytes(content)
    return path


def save_text(meta: pb.MetaGraph, uff_path: Path, sources: Sequence[Path | None]) -> Path:
    """Write model.pbtxt beside model.uff, or model.uff.pbtxt if that name is a TensorFlow graph's."""
    path = uff_path.with_suffix(".pbtxt")
    if path == uff_path or _is_graphdef(path):
        path = uff_path.with_name(f"{uff_path.name}.pbtxt")
    check_uff_destination(path, sources)
    shown = pb.MetaGraph()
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
