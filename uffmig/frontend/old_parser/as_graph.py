"""Say the parser's layers in TensorFlow's ops, so that the usual handlers lower what the old engine computed.

Every tensor is the data as it lay, with a batch axis in front. Constants have a batch of one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.registry import Registry
from uffmig.core.stock import GRID_ANCHORS
from uffmig.core.walks import inputs_first
from uffmig.formats.onnx_graphs import producer
from uffmig.frontend.graph import Graph, new_multi_node, new_node, spec_of
from uffmig.frontend.old_parser.meanings import Placement
from uffmig.frontend.old_parser.network import Layer, Tensor
from uffmig.frontend.old_parser.prediction import Prediction
from uffmig.frontend.old_parser.rules.windows import Window
from uffmig.frontend.reading.uff_ops import BINARY
from uffmig.frontend.surgery.layouts import TO_CHANNELS_FIRST, TO_CHANNELS_LAST

_LAYERS: Registry[Callable[..., ir.Value]] = Registry()
_says = _LAYERS.register


class EngineGraph:
    """`source` is the file as TensorFlow's graph. It lends its plugin nodes, and what is known of them."""

    def __init__(self, prediction: Prediction, source: Graph) -> None:
        self.prediction, self.source = prediction, source
        self.inputs: dict[str, ir.Value] = {}  # in the layout that is registered
        self.nodes: dict[str, ir.Node] = {}
        self.scope = ""
        self.constants: set[Tensor] = set()  # no input reaches these
        self._values: dict[Tensor, ir.Value] = {}
        self._shaped: dict[Tensor, ir.Value] = {}
        self._owners = {tensor: name for name, step in reversed(list(prediction.steps.items())) for tensor in step.made}

    def value(self, wanted: Tensor) -> ir.Value:
        """A plugin's output has the shape that its handler gives."""

        def lacking(tensors: Sequence[Tensor]) -> list[Layer]:
            return [x.layer for x in reversed(tensors) if x not in self._values]

        for layer in inputs_first(lacking([wanted]), lambda layer: lacking(_read_by(layer))):
            self._add(layer)
        return self._values[wanted]

    def _add(self, layer: Layer) -> None:
        first = layer.outputs[0]
        self.scope = self._owners.get(first, self.scope)
        if layer.kind == "input":
            results: Sequence[ir.Value] = [self.reshape(self.inputs[first.name], first.dims)]
        elif layer.kind == "plugin":
            results = _plugin(self, layer)
        else:
            results = [_LAYERS[layer.kind](self, layer, *map(self.data, layer.inputs))]
        self._values |= dict(zip(layer.outputs, results, strict=True))
        if layer.kind != "input" and self.constants.issuperset(_read_by(layer)):
            self.constants.update(layer.outputs)
        if first in self._owners and layer.kind not in ("input", "plugin"):
            results[0].name = self._owners[first]

    def data(self, tensor: Tensor) -> ir.Value:
        """In the parser's own shape."""
        if tensor.layer.kind != "plugin":
            return self._values[tensor]
        if tensor not in self._shaped:
            self._shaped[tensor] = self.reshape(self._values[tensor], tensor.dims)
        return self._shaped[tensor]

    def op(self, op: str, *arguments: ir.Value, **attrs: Any) -> ir.Value:
        value = new_node(f"{self.scope}/{op}_{len(self.nodes)}", op, arguments, **attrs)
        spec = spec_of(producer(value))
        spec.is_as_it_lay, self.nodes[spec.name] = True, producer(value)
        return value

    def const(self, values: Any, dtype: Any = None) -> ir.Value:
        return self.op("Const", value=np.asarray(values, dtype))

    def ints(self, values: Any) -> ir.Value:
        return self.const(values, np.int32)

    def reshape(self, x: ir.Value, dims: Sequence[int]) -> ir.Value:
        return self.op("Reshape", x, self.ints([-1, *dims]))

    def transpose(self, x: ir.Value, permutation: Sequence[int]) -> ir.Value:
        return self.op("Transpose", x, self.ints(permutation))

    def batch_of(self, x: ir.Value, dims: Sequence[int]) -> ir.Value:
        """The shape of as many items of these sizes as `x` has."""
        batch = self.op("Slice", self.op("Shape", x), self.ints([0]), self.ints([1]))
        return self.op("ConcatV2", batch, self.ints(dims), self.ints(0))


def _read_by(layer: Layer) -> Sequence[Tensor]:
    if layer.kind == "plugin" and layer.settings["node"].plugin in GRID_ANCHORS:
        return ()
    return layer.inputs


def _plugin(g: EngineGraph, layer: Layer) -> Sequence[ir.Value]:
    """A stock plugin's handler takes data as it lay. All that is known of a private one is in the graph's terms."""
    name = layer.settings["node"].id
    original, step = spec_of(g.source.nodes[name]), g.prediction.steps[name]
    arguments = [g.data(x) for x in _read_by(layer)]
    if original.op == "CropAndResize":
        arguments[1] = _first_boxes(g, arguments[1], layer.inputs[1].dims)
    if not original.is_stock:
        arguments = [_in_graph_terms(g, x, lies) for x, lies in zip(arguments, step.arrived, strict=True)]
    node = new_multi_node(name, original.op, arguments, len(layer.outputs))
    node.spec = replace(original, attrs=dict(original.attrs), refusal=None, is_as_it_lay=True)
    if original.op == "PyramidROIAlign_TRT":
        spec_of(node).attrs["legacy"] = 1  # the plugin's own default is 0, but not behind the UFF parser
    g.nodes[name] = node
    if original.is_stock:
        return node.outputs
    return [_as_it_lies(g, x, step.made.get(tensor)) for x, tensor in zip(node.outputs, layer.outputs, strict=True)]


def _first_boxes(g: EngineGraph, boxes: ir.Value, dims: Sequence[int]) -> ir.Value:
    """The plugin counts the boxes on the first axis, and reads four numbers for each from the start of the batch."""
    if math.prod(dims[1:]) == 4:
        return boxes
    sizes = g.batch_of(boxes, [dims[0], 4])
    return g.op("Slice", g.reshape(boxes, [dims[0], 4]), g.ints([0, 0, 0]), sizes)


def _is_planar(placement: Placement | None) -> bool:
    if placement is None or not (placement.is_in_order or placement.is_planar):
        raise NodeError("nothing tells how the data of its private plugins lay. Give --source and -p")
    return not placement.is_in_order


def _in_graph_terms(g: EngineGraph, x: ir.Value, placement: Placement | None) -> ir.Value:
    if _is_planar(placement):
        result = g.transpose(x, TO_CHANNELS_LAST)
        spec_of(producer(result)).is_as_it_lay = False
        return result
    assert placement is not None
    return g.reshape(x, placement.shape[1:])


def _as_it_lies(g: EngineGraph, x: ir.Value, placement: Placement | None) -> ir.Value:
    return g.transpose(x, TO_CHANNELS_FIRST) if _is_planar(placement) else x


@_says("constant")
def _constant(g: EngineGraph, layer: Layer) -> ir.Value:
    return g.const(layer.settings["value"][None])


@_says("identity")
def _identity(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    return g.op("Identity", x)


@_says("transpose")
def _transpose(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    return g.transpose(x, [0, *(axis + 1 for axis in layer.settings["permutation"])])


@_says("reshape")
def _reshape(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    return g.reshape(x, layer.outputs[0].dims)


@_says("function")
def _function(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    if layer.settings["func"] == "leaky_relu":
        return g.op("LeakyRelu", x, alpha=layer.settings["alpha"])
    return g.op(layer.settings["func"].capitalize(), x)


@_says("elementwise")
def _elementwise(g: EngineGraph, layer: Layer, left: ir.Value, right: ir.Value) -> ir.Value:
    return g.op(BINARY[layer.settings["func"]], left, right)


@_says("scale")
def _scale(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    for func, values in layer.settings["steps"]:
        x = g.op(BINARY[func], x, g.const(values))
    return x


@_says("softmax")
def _softmax(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    return g.op("Softmax", x, axis=layer.settings["axis"] + 1)


@_says("reduce")
def _reduce(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    axes = g.ints([axis + 1 for axis in layer.settings["axes"]])
    return g.op(layer.settings["func"].capitalize(), x, axes, keep_dims=True)


@_says("arg_extreme")
def _arg_extreme(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    found = g.op(layer.settings["op"], x, g.ints(layer.settings["axis"] + 1), output_type=np.dtype("int32"))
    return g.reshape(found, layer.outputs[0].dims)


@_says("concat")
def _concat(g: EngineGraph, layer: Layer, *parts: ir.Value) -> ir.Value:
    joined = list(parts)
    live = [x for tensor, x in zip(layer.inputs, parts, strict=True) if tensor not in g.constants]
    for at, tensor in enumerate(layer.inputs):
        if live and tensor in g.constants:
            joined[at] = g.op("BroadcastTo", parts[at], g.batch_of(live[0], tensor.dims))
    return g.op("ConcatV2", *joined, g.ints(layer.settings["axis"] + 1))


@_says("slice")
def _slice(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    rows = [(0, 0, 1), *((each.start, each.stop, each.step) for each in layer.settings["ranges"])]
    to_the_front = sum((stop < 0) << at for at, (_, stop, _) in enumerate(rows))
    return g.op("StridedSlice", x, *map(g.ints, zip(*rows, strict=True)), begin_mask=1, end_mask=1 | to_the_front)


@_says("pad")
def _pad(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    dims, rows = layer.outputs[0].dims, np.array(layer.settings["rows"])
    rows = np.pad(rows, [(len(dims) - 1, 0), (0, 0)])
    x = g.op("Pad", x, g.ints(rows.clip(0)))
    if rows.min() >= 0:
        return x
    return g.op("Slice", x, g.ints((-rows[:, 0]).clip(0)), g.ints([-1, *dims]))


@_says("gather")
def _gather(g: EngineGraph, layer: Layer, x: ir.Value, indices: ir.Value) -> ir.Value:
    (table, chosen), axis = layer.inputs, layer.settings["axis"]
    if chosen in g.constants:
        return g.op("GatherV2", x, g.op("Reshape", indices, g.ints(chosen.dims)), g.ints(axis + 1))
    if table not in g.constants:
        return g.op("GatherV2", x, indices, g.ints(axis + 1), batch_dims=1)
    found = g.op("GatherV2", g.op("Reshape", x, g.ints(table.dims)), indices, g.ints(axis))
    return g.transpose(found, [axis, *range(axis), *range(axis + 1, len(layer.outputs[0].dims) + 1)])


@_says("dense")
def _dense(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    matrix = layer.settings["matrix"]
    product = g.op("MatMul", g.reshape(x, [matrix.shape[1]]), g.const(matrix), transpose_b=True)
    return g.reshape(product, layer.outputs[0].dims)


def _on_maps(g: EngineGraph, layer: Layer, x: ir.Value, compute: Callable[[ir.Value], ir.Value]) -> ir.Value:
    """Axes before the last three count as more batch."""
    dims = layer.inputs[0].dims
    if len(dims) == 3:
        return compute(x)
    return g.reshape(compute(g.reshape(x, dims[-3:])), layer.outputs[0].dims)


def _window_attrs(window: Window) -> dict[str, Any]:
    amounts = [0, 0, 0, 0, *(amount for amount in window.padding for _ in range(2))]
    return {
        "data_format": "NCHW",
        "strides": [1, 1, *window.strides],
        "dilations": [1, 1, *window.dilation],
        "padding": "SAME" if window.is_same else "EXPLICIT",
        "explicit_paddings": amounts,
    }


@_says("conv")
def _conv(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    kernel, attrs = g.const(layer.settings["kernel"].transpose(2, 3, 1, 0)), _window_attrs(layer.settings["window"])
    return _on_maps(g, layer, x, lambda maps: g.op("Conv2D", maps, kernel, groups=layer.settings["groups"], **attrs))


@_says("deconv")
def _deconv(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    kernel, attrs = g.const(layer.settings["kernel"].transpose(2, 3, 0, 1)), _window_attrs(layer.settings["window"])
    shape = g.ints([-1, *layer.outputs[0].dims[-3:]])
    return _on_maps(g, layer, x, lambda maps: g.op("Conv2DBackpropInput", shape, kernel, maps, **attrs))


@_says("pool")
def _pool(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    window, func = layer.settings["window"], layer.settings["func"]

    def compute(maps: ir.Value) -> ir.Value:
        attrs = _window_attrs(window) | {"ksize": [1, 1, *window.size]}
        if func == "avg" and any(window.padding):  # the zeros count
            maps = g.op("Pad", maps, g.ints(np.reshape(attrs["explicit_paddings"], (4, 2))))
            attrs["padding"] = "VALID"
        return g.op(f"{func.capitalize()}Pool", maps, **attrs)

    return _on_maps(g, layer, x, compute)


@_says("lrn")
def _lrn(g: EngineGraph, layer: Layer, x: ir.Value) -> ir.Value:
    width, alpha, beta, bias = (layer.settings[name] for name in ("width", "alpha", "beta", "k"))

    def compute(maps: ir.Value) -> ir.Value:
        attrs = {"depth_radius": width // 2, "alpha": alpha / width, "beta": beta, "bias": bias}
        return g.transpose(g.op("LRN", g.transpose(maps, TO_CHANNELS_LAST), **attrs), TO_CHANNELS_FIRST)

    return _on_maps(g, layer, x, compute)
