"""Chains that TensorFlow writes for one op, turned back into that op: dilated convolutions, and softmaxes."""

from __future__ import annotations

import numpy as np
import onnx_ir as ir

from uffmig.formats.onnx_graphs import inputs, producer
from uffmig.frontend.graph import Graph, attr, constant_of, name_of, new_node, readers, spec_of

_CONVOLUTIONS = ("Conv2D", "Conv3D", "DepthwiseConv2dNative")


def fuse_dilations(graph: Graph) -> None:
    """Of SpaceToBatchND, convolution, BatchToSpaceND. Chains of any other form stay, and are lowered op by op."""
    nodes = graph.live_nodes()
    chains = list(filter(None, map(_chain, nodes)))
    if not chains:
        return
    private = _read_once(graph, nodes)
    for chain in chains:
        if all(link.outputs[0] in private for link in chain[:-1]):
            _fuse(graph, chain)


def _read_once(graph: Graph, nodes: list[ir.Node]) -> set[ir.Value]:
    """The tensors that have one reader, and are no output."""
    return {value for value, users in readers(nodes).items() if len(users) == 1} - {value for _, value in graph.outputs}


def _chain(last: ir.Node) -> list[ir.Node] | None:
    """A 1-D convolution has an ExpandDims before it and a Squeeze after it."""
    if last.op_type != "BatchToSpaceND" or len(last.inputs) != 3:
        return None
    chain = [last]
    while len(chain) < 5 and chain[0].inputs and chain[0].op_type != "SpaceToBatchND":
        chain.insert(0, producer(inputs(chain[0])[0]))
    middle = ["Conv" if link.op_type in _CONVOLUTIONS else link.op_type for link in chain[1:-1]]
    if chain[0].op_type != "SpaceToBatchND" or len(chain[0].inputs) != 3:
        return None
    return chain if middle in (["Conv"], ["ExpandDims", "Conv", "Squeeze"]) else None


def _fuse(graph: Graph, chain: list[ir.Node]) -> None:
    first, conv, last = chain[0], chain[len(chain) // 2], chain[-1]
    (data, block, paddings), (result, block_back, crops) = inputs(first), inputs(last)
    rates, rates_back = constant_of(block), constant_of(block_back)
    strides = attr(conv, "strides", [])
    is_plain = attr(conv, "padding", "") == "VALID" and {*strides, *attr(conv, "dilations", [])} == {1}
    if rates is None or rates_back is None or not np.array_equal(rates, rates_back) or not is_plain:
        return
    dilations = [1, *rates.ravel().tolist()]
    is_expanded = chain[1].op_type == "ExpandDims"
    rank = len(strides) - 1 if is_expanded else len(strides)
    dilations += [1] * (rank - len(dilations))
    if is_expanded:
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


def unwrap_softmaxes(graph: Graph) -> None:
    """TensorFlow up to 1.10 reshaped around every Softmax of rank above 2, with a Slice that the UFF parser lacks."""
    nodes = graph.live_nodes()
    if not any(node.op_type == "Softmax" for node in nodes):
        return
    private = _read_once(graph, nodes)
    for outer in nodes:
        x = _wrapped_input(outer)
        if x is not None and inputs(outer)[0] in private:
            result = inputs(outer)[0]
            producer(result).replace_input_with(0, x)
            graph.reroute({outer.outputs[0]: new_node(name_of(outer), "Identity", [result])})


def _wrapped_input(outer: ir.Node) -> ir.Value | None:
    """The x of reshape(softmax(reshape(x, [-1, shape(x)[rank - 1]])), shape(x))."""
    try:
        result, old_shape = _arguments(outer.outputs[0], "Reshape")
        (flat,) = _arguments(result, "Softmax")
        x, target = _arguments(flat, "Reshape")
        rows, columns, _ = _arguments(target, "ConcatV2")
        shape, begin, _ = _arguments(columns, "Slice")
        (last,) = _arguments(begin, "Pack")
        _, one = _arguments(last, "Sub")
    except ValueError:
        return None
    numbers = [array.ravel().tolist() for array in map(constant_of, (rows, one)) if array is not None]
    is_its_own = _arguments(shape, "Shape") == [x] == _arguments(old_shape, "Shape")
    return x if is_its_own and numbers == [[-1], [1]] else None


def _arguments(value: ir.Value, op: str) -> list[ir.Value]:
    return inputs(producer(value)) if producer(value).op_type == op else []
