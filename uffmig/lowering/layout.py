"""Cancel the transposes that handlers put around channels-first ops.

One sweep moves each Transpose forward past every op that does not care about the layout, until it
meets its inverse or an op that needs the original order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from uffmig.core.tensors import Array, without_ones
from uffmig.lowering.tensor import constant_value, shared_shape, written_sizes

Perm = list[int]
Dims = list[Any]

_ELEMENTWISE = {
    *("Abs", "Acos", "Acosh", "Add", "And", "Asin", "Asinh", "Atan", "Atanh", "Cast", "Ceil", "Clip", "Cos", "Cosh"),
    *("Div", "Elu", "Equal", "Erf", "Exp", "Floor", "Greater", "GreaterOrEqual", "IsNaN", "LeakyRelu", "Less"),
    *("LessOrEqual", "Log", "Max", "Min", "Mul", "Neg", "Not", "Or", "Pow", "Reciprocal", "Relu", "Round", "Selu"),
    *("Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Sub", "Tan", "Tanh", "Where"),
}


def sink_transposes(nodes: Sequence[ir.Node], outputs: Sequence[ir.Value]) -> tuple[list[ir.Node], list[ir.Value]]:
    """Returns the new nodes in order, and the values that now are the outputs."""
    sweep = _Sweep()
    for node in nodes:
        sweep.visit(node)
    return sweep.nodes, [sweep.settled(sweep.as_meant(value)) for value in outputs]


def _dims(value: ir.Value) -> Dims:
    assert value.shape is not None
    return list(value.shape.dims)


def _inverse(perm: Perm) -> Perm:
    return sorted(range(len(perm)), key=perm.__getitem__)


def _array(value: ir.Value | None) -> Array | None:
    return None if value is None or value.const_value is None else value.const_value.numpy()


def _reshape_target(old: Dims, new: Dims) -> list[int] | None:
    """A constant that takes one shape to the other: 0 copies a free size, and one -1 is allowed."""
    target = written_sizes(old, new)
    return target if target.count(-1) <= 1 and 0 not in new else None


def _only_ones_move(value: ir.Value, order: Perm) -> bool:
    """Whether a Transpose would leave the elements where they are. Missing leading axes count as 1."""
    dims = [1] * (len(order) - len(_dims(value))) + _dims(value)
    moved = [axis for axis in order if dims[axis] != 1]
    return moved == sorted(moved)


class _Sweep:
    def __init__(self) -> None:
        self.nodes: list[ir.Node] = []
        # Values that are not computed as such: each is Transpose(base, perm), done only when someone needs it.
        self._deferred: dict[ir.Value, tuple[ir.Value, Perm]] = {}
        # For each result that now comes in another order: the deferred value that its readers mean.
        self._meant: dict[ir.Value, ir.Value] = {}
        self._transposed: dict[tuple[ir.Value, tuple[int, ...]], ir.Value] = {}

    def visit(self, node: ir.Node) -> None:
        data, op = self._input(node, 0), node.op_type
        chosen: dict[int, ir.Value] = {}  # the inputs that the node takes in another order
        if node.domain:  # a plugin may share an op's name
            pass
        elif op == "Transpose":
            base, perm = self._view(data)
            self._deferred[node.outputs[0]] = (base, [perm[axis] for axis in node.attributes["perm"].as_ints()])
            return
        elif op in _ELEMENTWISE or op == "Concat":
            chosen = self._move_past_joint(node)
        elif self._is_permuted(data):
            base, perm = self._deferred[data]
            if op == "Shape":
                self._read_shape_through(node, base, perm)
                return
            if op in ("Reshape", "Squeeze", "Unsqueeze") and self._move_past_reshape(data, node.outputs[0]):
                return
            chosen = self._move_past_rule(node, base, perm)
        self._emit(node, chosen)

    def as_meant(self, value: ir.Value) -> ir.Value:
        return self._meant.get(value, value)

    def _input(self, node: ir.Node, index: int) -> ir.Value:
        value = node.inputs[index]
        assert value is not None
        return self.as_meant(value)

    def settled(self, value: ir.Value) -> ir.Value:
        """The value in its own axis order."""
        if value in self._deferred:
            return self._arranged(value, list(range(len(_dims(value)))))
        return value

    def _view(self, value: ir.Value) -> tuple[ir.Value, Perm]:
        return self._deferred.get(value) or (value, list(range(len(_dims(value)))))

    def _is_permuted(self, value: ir.Value) -> bool:
        return value in self._deferred and self._deferred[value][1] != sorted(self._deferred[value][1])

    def _emit(self, node: ir.Node, chosen: dict[int, ir.Value]) -> None:
        for index, value in enumerate(node.inputs):
            if value is None:
                continue
            wanted = chosen[index] if index in chosen else self.settled(self.as_meant(value))
            if wanted is not value:
                node.replace_input_with(index, wanted)
        self.nodes.append(node)

    def _add(self, op: str, inputs: Sequence[ir.Value | None], outputs: Sequence[ir.Value], attrs: Any = None) -> None:
        self.nodes.append(ir.node(op, inputs, attrs, outputs=outputs))

    def _like(self, value: ir.Value, dims: Dims, suffix: str = "") -> ir.Value:
        return ir.Value(name=f"{value.name}{suffix}", shape=shared_shape(tuple(dims)), type=value.type)

    def _defer_outputs(self, node: ir.Node, perm: Perm) -> None:
        """The node now computes its outputs in another order. They keep their names."""
        for value in node.outputs:
            dims = _dims(value)
            self._meant[value] = ir.Value(name=value.name, shape=value.shape, type=value.type)
            self._deferred[self._meant[value]] = (value, perm)
            value.shape = shared_shape(tuple(dims[axis] for axis in _inverse(perm)))

    def _arranged(self, value: ir.Value, order: Perm) -> ir.Value:
        """Transpose(value, order), at the least cost. A value of lower rank is first extended as broadcasting does."""
        base, perm = self._view(value)
        missing = len(order) - len(perm)
        if missing:
            base = self._reshaped(base, [1] * missing + _dims(base))
            perm = [*range(missing), *(axis + missing for axis in perm)]
        total = [perm[axis] for axis in order]
        if total == sorted(total):
            return base
        array = _array(base)
        if array is not None:
            return constant_value(array.transpose(total), base.name)
        key = (base, tuple(total))
        if key not in self._transposed:
            self._transposed[key] = self._transpose(base, total)
        return self._transposed[key]

    def _transpose(self, value: ir.Value, order: Perm) -> ir.Value:
        dims = [_dims(value)[axis] for axis in order]
        if _only_ones_move(value, order):
            return self._reshaped(value, dims)
        result = self._remade(value, order)
        if result is None:
            result = self._like(value, dims, "/Transpose")
            self._add("Transpose", [value], [result], {"perm": order})
        return result

    def _remade(self, value: ir.Value, order: Perm) -> ir.Value | None:
        """A broadcast or a stack of thin tensors can just as well be made in the wanted order."""
        node = value.producer()
        if node is None or node.op_type not in ("Concat", "Expand"):
            return None
        parts = [part for part in node.inputs[: 1 if node.op_type == "Expand" else None] if part is not None]
        if not all(part.const_value is not None or _only_ones_move(part, order) for part in parts):
            return None
        result = self._like(value, [_dims(value)[axis] for axis in order])
        parts = [self._arranged(part, order) for part in parts]
        if node.op_type == "Expand":
            self._add("Expand", [*parts, self._reordered(node.inputs[1], order)], [result])
        else:
            self._add("Concat", parts, [result], {"axis": order.index(node.attributes["axis"].as_int())})
        return result

    def _reordered(self, vector: ir.Value | None, order: Perm) -> ir.Value:
        """For a vector with an entry for each axis, or several such in a row."""
        assert vector is not None
        places = np.arange(_dims(vector)[0], dtype=np.int64).reshape(-1, len(order))[:, order].ravel()
        array = _array(vector)
        if array is not None:
            return constant_value(array[places], vector.name)
        result = self._like(vector, _dims(vector))
        self._add("Gather", [self.settled(vector), constant_value(places, f"{vector.name}/order")], [result])
        return result

    def _reshaped(self, value: ir.Value, dims: Dims, named_as: ir.Value | None = None) -> ir.Value:
        old, array = _dims(value), _array(value)
        if array is not None:
            return constant_value(array.reshape(dims), value.name)
        if dims == old:
            return value
        result = self._like(named_as, dims) if named_as else self._like(value, dims, "/Reshape")
        target = _reshape_target(old, dims)
        if target is not None:
            steps = [("Reshape", target, result)]
        else:  # several free sizes shift, because axes of size 1 come or go
            dropped, added = ([axis for axis, size in enumerate(sizes) if size == 1] for sizes in (old, dims))
            bare = self._like(value, without_ones(old), "/Squeeze") if added else result
            steps = [("Squeeze", dropped, bare), ("Unsqueeze", added, result)]
        for op, argument, output in steps:
            if argument or op == "Reshape":
                self._add(op, [value, constant_value(np.array(argument, np.int64), f"{result.name}/shape")], [output])
                value = output
        return result

    def _move_past_joint(self, node: ir.Node) -> dict[int, ir.Value]:
        """Bring all inputs of an elementwise op or a Concat into the order of its largest permuted one."""
        rank = len(_dims(node.outputs[0]))
        given = {index: self.as_meant(value) for index, value in enumerate(node.inputs) if value is not None}
        permuted = [value for value in given.values() if self._is_permuted(value) and len(_dims(value)) == rank]
        if not permuted:
            return {}
        perm = self._deferred[min(permuted, key=lambda value: _dims(value).count(1))][1]
        if node.op_type == "Concat":
            _along_axis(node, perm)
        self._defer_outputs(node, perm)
        order = _inverse(perm)
        return {index: self._arranged(value, order) for index, value in given.items() if _dims(value)}

    def _move_past_rule(self, node: ir.Node, base: ir.Value, perm: Perm) -> dict[int, ir.Value]:
        if node.op_type in ("Pad", "Tile"):
            self._defer_outputs(node, perm)
            return {0: base, 1: self._reordered(self._input(node, 1), _inverse(perm))}
        result_perm = _RULES[node.op_type](node, perm) if node.op_type in _RULES else None
        if result_perm is None:
            return {}
        self._defer_outputs(node, result_perm)
        return {0: base}

    def _move_past_reshape(self, data: ir.Value, result: ir.Value) -> bool:
        """Possible when each run of axes that is merged or split lies together in the base too."""
        base, perm = self._deferred[data]
        old, new = _dims(data), _dims(result)
        groups = _reshape_groups(old, new)
        stored = sorted((axis for axis, size in enumerate(old) if size != 1), key=perm.__getitem__)
        if groups is None:
            return False
        groups.sort(key=lambda group: perm[group[0][0]])
        if [axis for sources, _ in groups for axis in sorted(sources, key=perm.__getitem__)] != stored:
            return False
        wanted = [axis for sources, _ in groups for axis in sources]
        if wanted != stored:
            # A channel shuffle: its own transpose is done here, and the trunk's stays deferred.
            swaps = dict(zip(stored, wanted, strict=True))
            base = self._arranged(data, [swaps.get(axis, axis) for axis in _inverse(perm)])
        order = [axis for _, targets in groups for axis in targets]
        for axis, size in enumerate(new):
            if size == 1:  # may go anywhere: next to its left neighbour disturbs least
                order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
        dims = [new[axis] for axis in order]
        if _reshape_target(_dims(base), dims) is None and without_ones(_dims(base)) != without_ones(dims):
            return False
        self._deferred[result] = (self._reshaped(base, dims, named_as=result), _inverse(order))
        return True

    def _read_shape_through(self, node: ir.Node, base: ir.Value, perm: Perm) -> None:
        result = node.outputs[0]
        stored = self._like(result, _dims(result))
        self._add("Shape", [base], [stored])
        self._deferred[result] = (self._reordered(stored, perm), [0])


def _reshape_groups(old: Dims, new: Dims) -> list[tuple[list[int], list[int]]] | None:
    """Pair up the runs of axes that hold the same elements, leaving out axes of size 1."""
    sources, targets = ([axis for axis, size in enumerate(dims) if size != 1] for dims in (old, new))
    groups = []
    while sources and targets:
        group = [sources.pop(0)], [targets.pop(0)]
        have, want = old[group[0][0]], new[group[1][0]]
        while have != want:
            if not (isinstance(have, int) and isinstance(want, int)):
                return None
            rest, dims, run = (sources, old, group[0]) if have < want else (targets, new, group[1])
            if not rest or not isinstance(dims[rest[0]], int):
                return None
            size = dims[rest[0]]
            run.append(rest.pop(0))
            have, want = (have * size, want) if have < want else (have, want * size)
        groups.append(group)
    return None if sources or targets else groups


# A rule adapts a node to read the base of a transposed input. It returns the permutation that its
# results then need, or None to decline.


def _rewrite_constant(node: ir.Node, index: int, rewrite: Callable[[Array], Any]) -> bool:
    value = node.inputs[index] if index < len(node.inputs) else None
    array = _array(value)
    if value is None or array is None:
        return False
    node.replace_input_with(index, constant_value(np.array(rewrite(array), np.int64), value.name))
    return True


def _along_axis(node: ir.Node, perm: Perm) -> Perm:
    node.attributes["axis"] = ir.AttrInt64("axis", perm[node.attributes["axis"].as_int()])
    return perm


def _without(perm: Perm, axes: Sequence[int]) -> Perm:
    kept = [stored for axis, stored in enumerate(perm) if axis not in axes]
    return [sorted(kept).index(stored) for stored in kept]


def _reduce(node: ir.Node, perm: Perm) -> Perm:
    if "axis" in node.attributes:
        axes = [node.attributes["axis"].as_int()]
        _along_axis(node, perm)
    elif "axes" in node.attributes:
        axes = list(node.attributes["axes"].as_ints())
        node.attributes["axes"] = ir.AttrInt64s("axes", sorted(perm[axis] for axis in axes))
    else:
        axes = np.ravel(np.asarray(_array(node.inputs[1]))).tolist()
        _rewrite_constant(node, 1, lambda old: sorted(perm[axis] for axis in old))
    return perm if node.attributes.get_int("keepdims", 1) else _without(perm, axes)


def _gather(node: ir.Node, perm: Perm) -> Perm | None:
    indices = node.inputs[1]
    if indices is None or len(_dims(indices)) > 1:
        return None
    axis = node.attributes["axis"].as_int()
    return _without(_along_axis(node, perm), [] if _dims(indices) else [axis])


def _slice(node: ir.Node, perm: Perm) -> Perm | None:
    return perm if _rewrite_constant(node, 3, lambda axes: [perm[axis] for axis in axes]) else None


_RULES: dict[str, Callable[[ir.Node, Perm], Perm | None]] = {
    **dict.fromkeys(("LogSoftmax", "Softmax", "Split"), _along_axis),
    **dict.fromkeys(("ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"), _reduce),
    "Gather": _gather,
    "Slice": _slice,
}
