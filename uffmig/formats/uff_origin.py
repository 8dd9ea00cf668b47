"""Tell a UFF file that uffmig wrote. Its first release left no mark but the order and the names of the nodes."""

from __future__ import annotations

import itertools

from uffmig.formats.schema import uff_pb2 as pb
from uffmig.formats.uff_fields import MARKER, main_graph
from uffmig.formats.uff_names import INDEX_ATTR


def is_written_by_uffmig(meta: pb.MetaGraph) -> bool:
    """NVIDIA's converter starts at an output, and a file made by hand at its inputs, and goes on in order.

    uffmig writes the inputs, and then goes back from an output. A file that it mended has its slices or its copies.
    """
    nodes = list(main_graph(meta).nodes)
    for node in nodes:
        bounds = [f"{node.id}/{what}" for what in ("begin", "end", "strides")]
        if (node.operation == "StridedSlice" and node.inputs[1:] == bounds) or f"{INDEX_ATTR}_u_int" in node.fields:
            return True
    others = list(itertools.dropwhile(lambda node: node.operation == "Input", nodes))
    if not others or len(others) == len(nodes) or others[0].operation == MARKER:
        return False
    return not {node.id for node in others}.isdisjoint(others[0].inputs)
