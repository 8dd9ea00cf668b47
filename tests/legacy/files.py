"""Reading back what the converter wrote."""

from pathlib import Path

import uffmig
from tests.support.models import run_onnx
from uffmig.formats.schema import uff_pb2


def uff_nodes(path):
    return {node.id: node for node in uff_pb2.MetaGraph.FromString(Path(path).read_bytes()).graphs[0].nodes}


def run_uff(path, **feed):
    uffmig.convert(path, "converted.onnx")
    return run_onnx("converted.onnx", feed)
