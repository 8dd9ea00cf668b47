"""One entry point for both kinds of source model."""

from __future__ import annotations

from uffmig.errors import InputError
from uffmig.graph import Graph
from uffmig.reading import formats
from uffmig.reading.graphdef import read_graphdef
from uffmig.reading.uff import read_uff
from uffmig.schema import graphdef_pb2


def read_source(file: formats.ModelFile) -> Graph:
    if file.format in (formats.UFF, formats.UFF_TEXT):
        return read_uff(file)
    if file.format == formats.ONNX:
        raise InputError(f"{file.path} is an ONNX model already. `uffmig build` makes an engine from it.")
    return read_graphdef(file.parse(graphdef_pb2.GraphDef), file.path, file.format)
