"""What a parser makes of a generated file, in a form that the real one and our model share."""

from tests.support.samples import ROOT
from uffmig.formats.schema import uff_pb2
from uffmig.frontend.old_parser.nodes import nodes_of
from uffmig.frontend.old_parser.prediction import predict
from uffmig.frontend.old_parser.registration import Registration

STORED = ROOT / "tests/stored/old-parser-8.5.json"
RECORDED_SEEDS = range(400)


def registrations(graph):
    """Planar first, then kNHWC."""
    name, item = graph.input.name, graph.input.item
    if graph.is_image:
        return [{name: ((item[2], *item[:2]), "NCHW")}, {name: (item, "NHWC")}]
    if len(item) == 3:
        return [{name: (item, "NCHW")}]
    return [{name: ((*item, 1, 1)[:3] if len(item) == 1 else item, "NCHW")}, {name: ((1, 1, *item)[-3:], "NHWC")}]


def prediction_for(path, registered):
    nodes = nodes_of(uff_pb2.MetaGraph.FromString(path.read_bytes()))
    return predict(nodes, {name: Registration(*call) for name, call in registered.items()}, {})


def predicted(prediction):
    return "refused" if prediction.refusals else summary_of(tensor.dims for tensor in prediction.outputs())


def summary_of(shapes):
    return " ".join("x".join(map(str, dims)) for dims in sorted(shapes))
