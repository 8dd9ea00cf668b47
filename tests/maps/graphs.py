"""Small GraphDefs, written one node a line."""

from uffmig.formats.replaced import Replaced
from uffmig.formats.schema import graphdef_pb2 as pb
from uffmig.frontend.maps.graphs import DynamicGraph
from uffmig.frontend.maps.nodes import create_node

SPLIT = """
    x Placeholder
    split/split_dim Const
    split Split split/split_dim x num_split=3
    a Relu split:2
    b Add split:0 split:2
"""


def graphdef(text):
    """Each line is a name, an op, inputs, and integer attributes as key=value."""
    proto = pb.GraphDef()
    for name, op, *rest in map(str.split, text.strip().splitlines()):
        attributes = {key: int(value) for key, value in (word.split("=") for word in rest if "=" in word)}
        proto.node.append(create_node(name, op, inputs=[word for word in rest if "=" not in word], **attributes))
    return proto


def graph(text):
    return DynamicGraph(graphdef(text))


def wiring(source):
    proto = source if isinstance(source, pb.GraphDef) else source.as_graph_def()
    return {node.name: list(node.input) for node in proto.node}


def record(source, name):
    proto = source if isinstance(source, pb.GraphDef) else source.as_graph_def()
    return Replaced.load(next(node for node in proto.node if node.name == name))


def names(nodes):
    return [node.name for node in nodes]
