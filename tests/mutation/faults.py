"""One fault at a time, at every place of a network where it can be."""

import functools

import numpy as np
import onnx
from onnx import helper, numpy_helper

import uffmig

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm")
_NORMS = ("BatchNormalization", "InstanceNormalization")
_NMS_FAULTS = {
    "confidenceThreshold": (0.5, 0.75),
    "nmsThreshold": (0.2, 0.6),
    "keepTopK": (5,),
    "topK": (4,),
    "backgroundLabelId": (2,),
    "confSigmoid": (0,),
}


def mutants(network):
    """Each fault's name, with a function that writes the network with it to a path."""
    model = onnx.load(network.path)
    for at, node in enumerate(model.graph.node):
        if network.uff is None or node.op_type in _WEIGHTED:
            for kind, edit in _edits(node):
                yield f"{kind} in {node.output[0]}", functools.partial(_edited, network.path, at, edit)
    for name, values in _NMS_FAULTS.items() if network.uff else ():
        for value in values:
            options = {f"NMS.{name}": value}
            yield f"wrong {name} of {value}", functools.partial(uffmig.convert, network.uff, plugin_options=options)


def _edited(source, at, edit, path):
    model = onnx.load(source)
    edit(model.graph.node[at], model.graph)
    model.graph.ClearField("value_info")
    for size in model.graph.output[0].type.tensor_type.shape.dim[1:]:
        size.Clear()
    onnx.save(onnx.shape_inference.infer_shapes(model), path)


def _edits(node):
    op, has = node.op_type, {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if op == "Split":
        yield "swapped ports", lambda node, _: node.output.reverse()
        yield "lost port", _read_port_zero
    if op in ("Concat", "Sub"):
        yield "swapped inputs", lambda node, _: node.input.reverse()
    if op in _WEIGHTED:
        yield "swapped output channels", _constant(1, lambda weights: _swapped(weights, 0))
        yield "swapped input channels", _constant(1, lambda weights: _swapped(weights, 1))
    if op in (*_WEIGHTED, *_NORMS) and len(node.input) > 2:
        yield "dropped bias", _constant(2, np.zeros_like)
    if op in _NORMS:
        yield "smaller epsilon", _attribute("epsilon", 1e-5)
        yield "larger epsilon", _attribute("epsilon", 1e-2)
    if op in ("Conv", "ConvTranspose"):
        yield "swapped kernel axes", _constant(1, lambda weights: weights.swapaxes(2, 3))
    if op == "Softmax":
        yield "first axis", _attribute("axis", 0)
        yield "last axis", _attribute("axis", -1)
    if any(has.get("pads", ())):
        yield "pad at the end", _attribute("pads", [0, 0, 2, 2])
        yield "pad at one side", _attribute("pads", [1, 2, 1, 0])
    if op == "AveragePool":
        yield "pad counted", _attribute("count_include_pad", 1)
    if "strides" in has:
        yield "wrong stride", _attribute("strides", [3 - has["strides"][0], has["strides"][1]])
    if op == "Clip":
        yield "higher clip threshold", _constant(2, lambda top: top * 10)
        yield "lower clip threshold", _constant(2, lambda top: top - 2)
        yield "clip threshold below zero", _constant(1, lambda bottom: bottom - 6)
    if op == "LeakyRelu":
        yield "wrong slope", _attribute("alpha", 0.2)


def _read_port_zero(split, graph):
    for node in graph.node:
        node.input[:] = [split.output[0] if name == split.output[1] else name for name in node.input]


def _swapped(array, axis):
    return array.take([1, 0, *range(2, array.shape[axis])], axis)


def _constant(port, change):
    def edit(node, graph):
        (tensor,) = (each for each in graph.initializer if each.name == node.input[port])
        array = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(np.array(change(array), array.dtype), tensor.name))

    return edit


def _attribute(name, value):
    def edit(node, _):
        others = [each for each in node.attribute if each.name != name]
        node.ClearField("attribute")
        node.attribute.extend([*others, helper.make_attribute(name, value)])

    return edit
