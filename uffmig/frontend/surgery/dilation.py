"""Turn SpaceToBatchND, convolution, BatchToSpaceND back into the dilated convolution that it spells."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, attr, constant_of, name_of, new_node, readers, spec_of

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def fuse_dilations(graph: Graph) -> None:
    """Chains of any other form stay, and are lowered op by op."""
    nodes = graph.live_nodes()
    if not any(node.op_type == "BatchToSpaceND" for node in nodes):
        return
    users = readers(nodes)
    outputs = {value for _, value in graph.outputs}
    for last in nodes:
        chain = _chain(last)
        if chain and all(len(users[link.outputs[0]]) == 1 and link.outputs[0] not in outputs for link in chain[:-1]):
            _fuse(graph, chain)


def _chain(last: ir.Node) -> list[ir.Node] | None:
    """A 1-D convolution has an ExpandDims before it and a Squeeze after it."""
    if last.op_type != "BatchToSpaceND" or len(last.inputs) != 3:
        return None
    chain = [last]
    while len(chain) < 5 and chain[0].inputs and chain[0].op_type != "SpaceToBatchND":
        chain.insert(0, producer(inputs(chain[0])[0]))
    middle = ["Conv" if link.op_type in _CONVOLUTIONS else link.op_type for link in chain[1:-1]]
    starts_well = chain[0].op_type == "SpaceToBatchND" and len(chain[0].inputs) == 3
    return chain if starts_well and middle in (["Conv"], ["ExpandDims", "Conv", "Squeeze"]) else None


def _fuse(graph: Graph, chain: list[ir.Node]) -> None:
    first, conv, last = chain[0], chain[len(chain) // 2], chain[-1]
    (data, block, paddings), (result, block_back, crops) = inputs(first), inputs(last)
    rates, rates_back = constant_of(block), constant_of(block_back)
    strides = attr(conv, "strides", [])
    is_plain = attr(conv, "padding", "") == "VALID" and {*strides, *attr(conv, "dilations", [])} == {1}
    if rates is None or rates_back is None or not np.array_equal(rates, rates_back) or not is_plain:
        return
    dilations = [1, *rates.ravel().tolist()]
    dilations += [1] * (len(strides) - len(dilations) - (len(chain) == 5))
    if len(chain) == 5:
        axis = constant_of(inputs(chain[1])[-1])
        if axis is None or axis.size != 1:
            return
        dilations.insert(int(axis.item()) % len(strides), 1)
    if dilations[1 if attr(conv, "data_format", "NHWC").startswith("NC") else -1] != 1:
        return
    spec = spec_of(conv)
    spec.attrs["dilations"] = dilations
    spec.stored_attrs = spec.stored_attrs | {"dilations": dilations}  # which a custom node of a UFF file gets
    # What BatchToSpaceND crops is the padding that only served to fill the last block.
    amounts = new_node(f"{name_of(first)}/amounts", "Sub", [paddings, crops])
    padded = new_node(name_of(first), "PadSpace", [data, amounts])
    graph.reroute({first.outputs[0]: padded, last.outputs[0]: new_node(name_of(last), "Identity", [result])})
