"""Constants, and operations on each element. None of them looks at a tag."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from uffmig.core.tensors import Array
from uffmig.frontend.old_parser.network import Tensor, add_layer, constant, require, require_float, require_map
from uffmig.frontend.old_parser.nodes import Node, dtype_of
from uffmig.frontend.old_parser.tags import Parsed, parses

_FOLDED_BINARY: dict[str, Any] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "min": np.minimum,
    "max": np.maximum,
}
_FOLDED_UNARY: dict[str, Any] = {
    "neg": np.negative,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    **{name: getattr(np, name) for name in ("exp", "log", "abs", "sqrt", "square")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}


@parses("Const")
def _const(node: Node) -> Parsed:
    dtype, shape, values = dtype_of(node), node.fields["shape"], node.get("values", b"")
    if isinstance(values, bytes):
        require(len(values) == math.prod(shape) * dtype.itemsize, f"finds {len(values)} bytes for the shape {shape}")
        values = np.frombuffer(values, dtype).reshape(shape)
    array = values.astype(np.float32) if dtype == np.float16 else values
    return Parsed((constant(array),), value=array)


@parses("Identity")
def _identity(node: Node, x: Parsed) -> Parsed:
    """Of a Const too, which is no constant to the parser afterwards."""
    return x.holding(add_layer("identity", [x.tensor], x.tensor.known_dims))


@parses("Activation", "LeakyRelu")
def _activation(node: Node, x: Parsed) -> Parsed:
    if node.operation == "LeakyRelu":
        return _function(x, "leaky_relu", alpha=node.fields["alpha"])
    return _function(x, node.fields["func"])


@parses("Unary")
def _unary(node: Node, x: Parsed) -> Parsed:
    func = node.fields["func"]
    if x.value is None:
        return _function(x, func)
    require(func in _FOLDED_UNARY, f"cannot take {func} of a constant")
    with np.errstate(all="ignore"):
        return Parsed(value=np.asarray(_FOLDED_UNARY[func](x.value)).astype(x.value.dtype))


def _function(x: Parsed, func: str, **settings: Any) -> Parsed:
    if func != "square":  # which is a product
        require_float(x.tensor)
    return x.holding(add_layer("function", [x.tensor], x.tensor.known_dims, func=func, **settings))


@parses("Binary")
def _binary(node: Node, left: Parsed, right: Parsed) -> Parsed:
    func = node.fields["func"]
    if left.value is not None and right.value is not None:
        return Parsed(value=_fold(func, left.value, right.value))
    if left.value is None and right.value is None:
        require(func != "pow", "has pow with a constant exponent only")
        return left.holding(_elementwise(func, left.tensor, right.tensor))
    require(func not in ("min", "max"), f"has no {func} with a constant")
    if right.value is not None:
        return left.holding(scale(left.tensor, [(func, right.value)]))
    require(func in ("add", "mul"), f"has no {func} with the constant on the left")
    result = right.holding(scale(right.tensor, [(func, left.constant("it is"))]))
    result.has_constant_first = True
    return result


def _fold(func: str, left: Array, right: Array) -> Array:
    require(func in _FOLDED_BINARY, f"cannot take {func} of two constants")
    require(left.dtype == right.dtype, "cannot combine constants of two types")
    if left.shape != right.shape:
        require(1 in (left.size, right.size), f"cannot broadcast constants of shapes {left.shape} and {right.shape}")
        if right.size == 1:
            right = right.reshape(())
        else:
            left = left.reshape(())
    with np.errstate(all="ignore"):
        return np.asarray(_FOLDED_BINARY[func](left, right)).astype(left.dtype)


def _elementwise(func: str, left: Tensor, right: Tensor) -> Tensor:
    require(left.is_int == right.is_int, "cannot combine integers with floats")
    pairs = list(zip(left.dims, right.dims, strict=False))
    fits = len(left.dims) == len(right.dims) and all(a == b or 1 in (a, b) for a, b in pairs)
    require(fits, f"combines the inputs as they lie, which is {list(left.dims)} and {list(right.dims)}")
    return add_layer("elementwise", [left, right], [max(pair) for pair in pairs], func=func)


def scale(x: Tensor, steps: list[tuple[str, Array]]) -> Tensor:
    """Apply each function with its constant. The number of values, not their shape, tells how they are spread."""
    require_float(x)
    require_map(x)
    count = steps[0][1].size
    if count == 1:
        shape: tuple[int, ...] = ()
    elif count == x.dims[-3]:
        shape = (count, 1, 1)
    else:
        shape = x.dims[-3:]
        require(
            count == math.prod(x.dims) == math.prod(shape),
            f"spreads a constant over {list(x.dims)} only if it has 1, {x.dims[-3]} or all values, and it has {count}",
        )
    spread = [(func, values.reshape(shape).astype(np.float32, copy=False)) for func, values in steps]
    return add_layer("scale", [x], x.dims, steps=spread)
