"""Say each built-in UFF operation in TensorFlow's terms."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uffmig.core.errors import NodeError
from uffmig.core.tensors import Port
from uffmig.formats.uff_fields import expand_order
from uffmig.formats.uff_names import PLANAR
from uffmig.frontend.graph import Spec
from uffmig.frontend.reading.values import array_from_bytes, check_shape

_SKIPPED_BLOB = re.compile(rb"\(\.\.\.\d+ bytes skipped\.\.\.\)")
_USE_THE_SOURCE = "Convert the frozen graph instead."

BINARY = {"add": "AddV2", "sub": "Sub", "mul": "Mul", "div": "Div", "min": "Minimum", "max": "Maximum", "pow": "Pow"}
UNARY = "neg exp log abs sqrt rsqrt square sin cos tan sinh cosh asin acos atan asinh acosh atanh ceil floor"
ACTIVATIONS = "relu relu6 sigmoid tanh elu selu softsign softplus"
FUNCTIONS = {
    "Activation": ACTIVATIONS.split(),
    "Binary": list(BINARY),
    "Pool": ["max", "avg"],
    "Reduce": ["sum", "prod", "max", "min", "mean"],
    "Unary": UNARY.split(),
}


@dataclass
class UffNode:
    """One node on its way to TensorFlow's terms. `spec` starts with the UFF's operation and inputs."""

    spec: Spec
    fields: dict[str, Any]
    constant_shapes: dict[str, list[int]] = field(default_factory=dict)
    helpers: list[Spec] = field(default_factory=list)
    lacks_weights: bool = False

    def __getitem__(self, name: str) -> Any:
        if self.fields.get(name) is None:
            raise NodeError(f"{self.spec.op} lacks its field `{name}`. {_USE_THE_SOURCE}")
        return self.fields[name]

    def get(self, name: str, default: Any) -> Any:
        return default if self.fields.get(name) is None else self.fields[name]

    def becomes(self, op: str, *extra_inputs: Port, **attrs: Any) -> None:
        self.spec.op, self.spec.attrs = op, attrs
        self.spec.inputs += extra_inputs

    def helper(self, op: str, *inputs: Port, **attrs: Any) -> Port:
        self.helpers.append(Spec(f"{self.spec.name}/uffmig_{op}_{len(self.helpers)}", op, list(inputs), attrs))
        return Port(self.helpers[-1].name)

    def ints(self, values: Any) -> Port:
        return self.helper("Const", value=np.array(values, np.int32))

    def func(self) -> str:
        if self["func"] not in FUNCTIONS[self.spec.op]:
            raise NodeError(f"{self.spec.op} has the unknown function `{self['func']}`. {_USE_THE_SOURCE}")
        return str(self["func"])

    def order(self, index: int, rank: int) -> list[int]:
        orders = self.get("inputs_orders", [])
        return expand_order(orders[index], rank) if index < len(orders) else list(range(rank))

    def data_format(self, rank: int = 4) -> str:
        order = self.order(0, rank)
        if order not in (list(range(rank)), [0, *range(2, rank), 1]):
            raise NodeError(f"the data order {order} is neither channels-first nor channels-last. {_USE_THE_SOURCE}")
        return "NCHW" if order[1] == 1 else "NHWC"

    def per_axis(self, spatial: list[int], other: int) -> list[int]:
        """Spread values for the spatial axes over all axes, as TensorFlow's attributes have them."""
        channels_first = self.data_format(len(spatial) + 2) == "NCHW"
        return [other, other, *spatial] if channels_first else [other, *spatial, other]


Translator = Callable[[UffNode], None]
# The count is how many inputs carry data. Any further ones were control edges in TensorFlow.
TRANSLATORS: dict[str, tuple[int | None, Translator]] = {}


def translates(*operations: str, inputs: int | None) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(operations, (inputs, translator)))
        return translator

    return register


@translates("Input", inputs=0)
def _input(node: UffNode) -> None:
    # The converter writes an empty shape for "unknown" too.
    shape = tuple(node.get("shape", ())) or None
    node.becomes("Placeholder", dtype=node.fields.get("dtype", np.dtype("float32")), shape=shape)


@translates("Const", inputs=0)
def _const(node: UffNode) -> None:
    raw, shape = node.get("values", b""), node.get("shape", [])
    dtype = node.fields.get("dtype", np.dtype("float32"))
    if not raw and dtype not in (np.float32, np.int32):
        raise NodeError(f"the UFF converter wrote this constant without its value. {_USE_THE_SOURCE}")
    if dtype is None:  # bool, uint8, float64 or string: the size tells enough
        if len(raw) == 8 * math.prod(shape):
            dtype = np.dtype("float64")
        else:
            dtype = np.dtype("bool" if raw in (b"\0", b"\1") else "uint8")
    if _SKIPPED_BLOB.fullmatch(raw):
        check_shape(shape, dtype)
        node.lacks_weights = True
        node.becomes("Const", value=np.broadcast_to(dtype.type(1), shape))
    else:
        node.becomes("Const", value=array_from_bytes(raw, shape, dtype))


@translates("Identity", "Shape", "LeakyRelu", inputs=1)
@translates("Reshape", "Pad", "Gather", inputs=2)
@translates("StridedSlice", inputs=4)
def _unchanged(node: UffNode) -> None:
    node.becomes(node.spec.op, **node.fields)


@translates("Binary", inputs=2)
def _binary(node: UffNode) -> None:
    node.becomes(BINARY[node.func()])


@translates("Activation", "Unary", inputs=1)
def _function(node: UffNode) -> None:
    if node.spec.op == "Unary" and node["func"] == "pow":
        raise NodeError(f"the UFF converter wrote Pow without its exponent. {_USE_THE_SOURCE}")
    node.becomes(node.func().capitalize())


@translates("Reduce", inputs=1)
def _reduce(node: UffNode) -> None:
    # Early converters wrote no keepdims, and the parser always kept the axes.
    keep = node.get("keepdims", True)
    if node.fields.get("keepdims") is None:
        node.spec.notes.append("The file does not state keepdims. The axes are kept with size 1, as the parser did.")
    node.becomes(node.func().capitalize(), node.ints(node["axes"]), keep_dims=keep)


@translates("ArgMax", "ArgMin", inputs=1)
def _arg_extreme(node: UffNode) -> None:
    node.becomes(node.spec.op, node.ints(node["axis"]))


@translates("ExpandDims", inputs=1)
@translates("GatherV2", inputs=2)
def _axis_as_input(node: UffNode) -> None:
    node.becomes(node.spec.op, node.ints(node.get("axis", 0)))


@translates("Concat", inputs=None)
def _concat(node: UffNode) -> None:
    node.becomes("ConcatV2", node.ints(node["axis"]))


@translates("Stack", inputs=None)
def _stack(node: UffNode) -> None:
    node.becomes("Pack", axis=node.get("axis", 0))


@translates("Squeeze", inputs=1)
def _squeeze(node: UffNode) -> None:
    node.becomes("Squeeze", squeeze_dims=node.get("axes", []))


@translates("Transpose", inputs=1)
def _transpose(node: UffNode) -> None:
    node.becomes("Transpose", node.ints(node["permutation"]))


@translates("Flatten", inputs=1)
def _flatten(node: UffNode) -> None:
    if not re.search(r"(?i)(^|/)flatten[_\d]*(/Reshape)?$", node.spec.name):
        node.spec.notes.append(
            'The UFF converter writes any Reshape in a scope with "flatten" in its name as Flatten, and drops its '
            "target shape. If TensorFlow's result was not [batch, rest], convert the frozen graph."
        )
    node.becomes("Flatten")


@translates("Softmax", inputs=1)
def _softmax(node: UffNode) -> None:
    # Axis 0 with channels last is a filler: TensorFlow's op always works on the last axis.
    axis = node.get("axis", 0)
    if not axis:
        axis = 1 if node.get("inputs_orders", []) and node.data_format() == "NCHW" else -1
    node.becomes("Softmax", axis=axis)


@translates("LRN", inputs=1)
def _lrn(node: UffNode) -> None:
    node.becomes("LRN", depth_radius=node["window_size"], alpha=node["alpha"], beta=node["beta"], bias=node["k"])


@translates("BatchNorm", inputs=5)
def _batch_norm(node: UffNode) -> None:
    # The training flag is not stored, but only that mode has no moving mean.
    is_training = node.constant_shapes.get(node.spec.inputs[3].node) == [0]
    node.becomes("FusedBatchNorm", epsilon=node["epsilon"], data_format=node.data_format(), is_training=is_training)


@translates("FullyConnected", inputs=2)
def _fully_connected(node: UffNode) -> None:
    node.becomes("MatMul", transpose_a=node.order(0, 2) == [1, 0], transpose_b=node.order(1, 2) == [0, 1])


def _window(node: UffNode, spatial: int) -> dict[str, Any]:
    """The attributes that convolutions and pools share."""
    return {
        "data_format": node.data_format(spatial + 2),
        "strides": node.per_axis(node.get("strides", [1] * spatial), 1),
        "dilations": node.per_axis(node.get("dilation", [1] * spatial), 1),
        "padding": "SAME" if node.get("implicit_padding", "") == "same" else "VALID",
    }


def _even_padding(node: UffNode) -> list[list[int]] | None:
    padding = node.get("padding", [])
    return [[amount, amount] for amount in node.per_axis(padding, 0)] if any(padding) else None


def _unfold_pad(node: UffNode) -> bool:
    """Put back the Pad that the converter folded into the `padding` field."""
    padding = _even_padding(node)
    if padding:
        node.spec.inputs[0] = node.helper("Pad", node.spec.inputs[0], node.ints(padding))
    return bool(padding)


def _arrange_weights(node: UffNode, wanted: list[int]) -> None:
    order = node.order(1, len(wanted))
    if order != wanted:
        node.spec.inputs[1] = node.helper("Transpose", node.spec.inputs[1], node.ints([order.index(a) for a in wanted]))


@translates("Conv", inputs=2)
def _conv(node: UffNode) -> None:
    spatial = len(node.get("strides", [1, 1]))
    layout = [*range(2, spatial + 2), 1, 0]
    groups, shape = node.get("number_groups", 1), node.constant_shapes.get(node.spec.inputs[1].node)
    is_as_in_tensorflow = node.order(1, spatial + 2) == layout
    # A depthwise kernel keeps TensorFlow's (H, W, C, M), where a grouped one has C / groups.
    is_depthwise = groups > 1 and is_as_in_tensorflow and (not shape or shape[-2] == groups)
    attrs = _window(node, spatial)
    if not _unfold_pad(node) and attrs["padding"] == "VALID" and shape and is_as_in_tensorflow:
        reaches = [(size - 1) * rate for size, rate in zip(shape, node.get("dilation", []), strict=False) if rate > 1]
        if any(reach % 2 for reach in reaches):
            node.spec.notes.append(
                "This dilated convolution has no padding. If it was SAME in TensorFlow, the UFF converter dropped its "
                "uneven padding, and only the frozen graph gives TensorFlow's result."
            )
    _arrange_weights(node, layout)
    node.becomes("DepthwiseConv2dNative" if is_depthwise else f"Conv{spatial}D", groups=groups, **attrs)


@translates("ConvTranspose", inputs=3)
def _conv_transpose(node: UffNode) -> None:
    attrs = _window(node, 2)
    padding = _even_padding(node)
    if padding:
        attrs |= {"padding": "EXPLICIT", "explicit_paddings": [amount for pair in padding for amount in pair]}
    _arrange_weights(node, [2, 3, 0, 1])
    node.spec.inputs.reverse()
    node.becomes("Conv2DBackpropInput", **attrs)


@translates("Pool", inputs=1)
def _pool(node: UffNode) -> None:
    kernel = node["kernel"]
    _unfold_pad(node)
    if set(kernel) | set(node.get("strides", [])) == {1} and not node.spec.name.rstrip("_").endswith(PLANAR):
        node.spec.notes.append(
            "This 1x1 pool does nothing. The UFF converter writes a pool over channels that way; "
            "if it was one, only the frozen graph gives TensorFlow's result."
        )
    node.becomes(f"{node.func().capitalize()}Pool", ksize=node.per_axis(kernel, 1), **_window(node, len(kernel)))
