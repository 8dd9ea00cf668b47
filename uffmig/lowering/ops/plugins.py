"""TensorRT plugins: the simple stock ones, those that the user lowers, and those that stay plugins."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from uffmig.core.errors import NodeError
from uffmig.core.limits import check_table
from uffmig.core.tensors import Port
from uffmig.core.text import shell_word
from uffmig.frontend.graph import attr, name_of, spec_of
from uffmig.frontend.user_plugins import USER_LOWERINGS
from uffmig.lowering.builder import BatchIsFixedError, Builder
from uffmig.lowering.folding import OPSET
from uffmig.lowering.idioms import channels_first, transpose
from uffmig.lowering.registry import lowers
from uffmig.lowering.tensor import Dim, Tensor, is_static

PLUGIN_DOMAIN = "trt.plugins"
_Kinds = Sequence[tuple[Any, Sequence[int]]]


@lowers("LReLU_TRT")
def leaky_relu_plugin(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("LeakyRelu", x, alpha=float(attr(node, "negSlope")))


@lowers("Clip_TRT", "CustomClipPlugin")
def clip(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    return b.op("Clip", x, b.const(attr(node, "clipMin"), x.dtype), b.const(attr(node, "clipMax"), x.dtype))


@lowers("ResizeNearest_TRT")
def resize_nearest(b: Builder, node: ir.Node, x: Tensor) -> Tensor:
    x.require_rank(4)
    scale = np.float32(attr(node, "scale"))
    if not 0 < scale < 2**10:
        raise NodeError(f"its scale {scale} is out of range. Correct the plugin map.")

    def compute(t: Tensor) -> Tensor:
        if scale.is_integer():
            return repeat_pixels(b, t, int(scale))
        if not is_static(t.shape[2:]):
            raise NodeError("a fractional scale needs a fixed input size. Give it with --shape.")
        for axis in (2, 3):  # the plugin's own float32 arithmetic, which a Resize need not share
            check_table(int(t.shape[axis] * float(scale)))
            positions = np.arange(int(np.float32(t.shape[axis]) * scale), dtype=np.float32)
            t = b.op("Gather", t, b.ints(np.floor(positions / scale)), axis=axis)
        return t

    return channels_first(b, x, attr(node, "channels_last"), compute)


def repeat_pixels(b: Builder, maps: Tensor, times: int) -> Tensor:
    shape = [*maps.shape[:2], *(size * times for size in maps.shape[2:])]
    modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.multi_op("Resize", 1, maps, None, b.const([1, 1, times, times], np.float32), shape=shape, **modes)[0]


@lowers("KeptPlugin")
def keep_plugin(b: Builder, node: ir.Node, *tensors: Tensor) -> list[Tensor]:
    """Our own op. After the plugin's inputs come the results of its subgraph, if that is known."""
    count, op = attr(node, "input_count"), attr(node, "plugin")
    arguments, models = tensors[:count], tensors[count:]
    if not arguments:
        raise NodeError(f"the plugin {op} has no input, which ONNX plugin nodes need. Lower it with --lowerings.")
    b.note(
        f"This stays a node of the plugin {op}. It runs only on a TensorRT that has loaded the plugin's library "
        "(--plugin-lib), and not in ONNX Runtime."
    )
    planar = attr(node, "channels_last") and arguments[0].rank == 4
    if planar:
        b.note("Feature maps reach and leave this plugin channels-first, as they did under the UFF parser.")

    def stored(shape: Sequence[Dim]) -> list[Dim]:
        return [shape[axis] for axis in (0, 3, 1, 2)] if planar and len(shape) == 4 else list(shape)

    results = [
        b.tensor(dtype, stored(shape), Port(name_of(node), number).tensor_name)
        for number, (dtype, shape) in enumerate(_kept_results(b, node, arguments[0], models))
    ]
    values = [(transpose(b, x, [0, 3, 1, 2]) if planar and x.rank == 4 else x).value for x in arguments]
    stated = sorted(attr(node, "fields").items())  # protobuf gives them in a new order each time
    fields = {key: v for key, v in stated if isinstance(v, int | float | str | list) and v != []}
    b.nodes.append(ir.node(op, values, fields, domain=PLUGIN_DOMAIN, outputs=[result.value for result in results]))
    return [transpose(b, x, [0, 2, 3, 1]) if planar and x.rank == 4 else x for x in results]


def _kept_results(b: Builder, node: ir.Node, first: Tensor, models: Sequence[Tensor]) -> list[tuple[Any, list[Dim]]]:
    stated = attr(node, "shapes")
    if models:
        return [(model.dtype, list(model.shape)) for model in models]
    if stated == [None]:
        b.note(
            f"Taken to have one output, shaped as its input. If not, give --shape {shell_word(name_of(node))}:SIZES."
        )
        return [(first.dtype, list(first.shape))]
    if None in stated:
        names = [Port(name_of(node), number).tensor_name for number in range(len(stated))]
        flags = " ".join(f"--shape {shell_word(name)}:SIZES" for name in names)
        raise NodeError(f"the shapes of the plugin's outputs are unknown. Give --source, or {flags}.")
    batch = first.shape[0] if first.rank else b.free_size()
    return [(first.dtype, b.freed(shape, batch)) for shape in stated]


def add_plugin(b: Builder, op: str, given: Sequence[Tensor], fields: Mapping[str, Any], kinds: _Kinds) -> list[Tensor]:
    """A node of a stock plugin. `kinds` has each output's type, and its shape for one item."""
    results = [b.tensor(dtype, [given[0].shape[0], *shape], f"{b.scope}/{op}") for dtype, shape in kinds]
    values, made = [x.value for x in given], [x.value for x in results]
    b.nodes.append(ir.node(op, values, {"plugin_version": "1", **fields}, domain=PLUGIN_DOMAIN, outputs=made))
    return results


def lower_by_user(b: Builder, node: ir.Node, *tensors: Tensor) -> list[Tensor]:
    function = USER_LOWERINGS[node.op_type].function
    parameters = inspect.signature(function).parameters
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    attrs = {key: value for key, value in spec_of(node).attrs.items() if takes_all or key in parameters}

    def op(name: str, *arguments: Any, outputs: int | None = None, **attributes: Any) -> Tensor | list[Tensor]:
        results = _user_op(b, name, arguments, outputs or 1, attributes)
        return results if outputs else results[0]

    try:
        returned = function(op, *tensors, **attrs)
    except BatchIsFixedError:
        raise
    except Exception as error:
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == function.__code__.co_filename]
        where = f" at {own[-1].filename}:{own[-1].lineno}" if own else ""
        raise NodeError(f"{function.__name__} failed{where}: {error} Correct that function.") from error
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) < len(node.outputs) or not all(isinstance(result, Tensor) for result in results):
        raise NodeError(f"{function.__name__} must return {len(node.outputs)} tensors made by `op`. Correct it.")
    return results


def _user_op(b: Builder, name: str, arguments: Sequence[Any], count: int, attrs: dict[str, Any]) -> list[Tensor]:
    if not onnx.defs.has(name, OPSET, "") or not arguments:
        raise NodeError(f"{name} is no ONNX op with inputs in opset {OPSET}.")
    first = next((x for x in arguments if isinstance(x, Tensor)), None)
    float_type = first.dtype if first is not None and first.dtype.kind == "f" else np.float32
    operands = []
    for x in arguments:
        if x is None or isinstance(x, Tensor):
            operands.append(x)
        else:
            operands.append(b.const(x, float_type if np.asarray(x).dtype.kind == "f" else None))
    # The layout pass and the folder read these, where ONNX lets them be left out.
    declared = onnx.defs.get_schema(name, OPSET).attributes
    defaults = {key: declared[key].default_value for key in ("axis", "keepdims") if key in declared}
    attrs = {key: default.i for key, default in defaults.items() if default.HasField("i")} | attrs
    data = operands[0]
    assert data is not None
    if "axis" in attrs and name != "Flatten":
        attrs["axis"] = data.axis(attrs["axis"], extra=int(name == "OneHot"))
    if name == "Transpose":
        attrs.setdefault("perm", list(range(data.rank))[::-1])
    elif name == "ReduceSum":
        axes = operands[1].ints("axes") if len(operands) > 1 and operands[1] else range(data.rank)
        operands = [data, b.ints([data.axis(axis) for axis in axes])]
    elif name.startswith("Reduce"):
        attrs["axes"] = [data.axis(axis) for axis in attrs.get("axes", range(data.rank))]
    return b.multi_op(name, count, *operands, **attrs)
