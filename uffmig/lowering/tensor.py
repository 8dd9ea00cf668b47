"""What lowering knows about a tensor: its type, its shape, and as much of its value as is known."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir

from uffmig.core.errors import NodeError, UnsupportedError
from uffmig.core.limits import MAX_PORTS
from uffmig.core.tensors import Array
from uffmig.lowering.batches import Batches, batch_symbol

Dim: TypeAlias = Any  # an int, Batches, or a sympy expression over the free sizes
BATCH: Dim = Batches(1)


def plain(size: Dim) -> Dim:
    """A size in its simplest type, so that equal ones are alike."""
    if type(size) is int or isinstance(size, Batches):
        return size
    if getattr(size, "is_Integer", True):  # NumPy's numbers too
        return int(size)
    count, rest = size.as_coeff_Mul()
    if rest == batch_symbol() and count.is_Integer and count > 0:
        return Batches(int(count))
    return size


def is_static(sizes: Iterable[Dim]) -> bool:
    return all(isinstance(size, int) for size in sizes)


def has_batch(size: Dim) -> bool:
    if isinstance(size, int):
        return False
    return isinstance(size, Batches) or size.has(batch_symbol())


def whole_ratio(size: Dim, divisor: Dim) -> int | None:
    """None unless it is one whole number, whatever the free sizes are."""
    if not is_static([size, divisor]):
        ratio = plain(size / divisor)
        return ratio if isinstance(ratio, int) else None
    return size // divisor if divisor and size % divisor == 0 else None


def written_sizes(old: Sequence[Any], new: Sequence[Any]) -> list[int]:
    """The target of a Reshape. For a free size, 0 copies that of the input, and -1 leaves it to be worked out."""
    written = []
    for axis, size in enumerate(new):
        if isinstance(size, int):
            written.append(size)
        elif axis < len(old) and old[axis] == size:
            written.append(0)
        else:
            written.append(-1)
    return written


def show(sizes: Iterable[Dim]) -> str:
    return f"[{', '.join(map(printed, sizes))}]"


@functools.lru_cache(maxsize=1024, typed=True)
def printed(size: Dim) -> str:
    """sympy is slow to print."""
    return str(size)


@functools.lru_cache(maxsize=4096)
def shared_shape(sizes: tuple[int | str | ir.SymbolicDim, ...]) -> ir.Shape:
    """A network has few shapes and many tensors."""
    return ir.Shape(sizes, frozen=True)


@functools.cache
def data_type(dtype: np.dtype[Any]) -> ir.DataType:
    return ir.DataType.from_numpy(dtype)


def constant_value(array: Array, name: str | None) -> ir.Value:
    shape, dtype = shared_shape(array.shape), data_type(array.dtype)
    return ir.Value(name=name, shape=shape, type=ir.TensorType(dtype), const_value=ir.Tensor(array, dtype, shape=shape))


@dataclass(eq=False, slots=True)
class Tensor:
    value: ir.Value
    dtype: np.dtype[Any]
    shape: tuple[Dim, ...]
    const: Array | None = None
    # Shape arithmetic on free sizes: an object array of Dims.
    symbolic: Array | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def known(self) -> Array | None:
        return self.symbolic if self.const is None else self.const

    def resized(self, shape: Iterable[Dim]) -> Tensor:
        """For its type and shape alone."""
        return Tensor(self.value, self.dtype, tuple(shape))

    def axis(self, axis: int, extra: int = 0) -> int:
        """Count an axis from the front. `extra` is how many axes the op adds."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise NodeError(f"axis {axis} does not exist in a tensor of shape {show(self.shape)}. Check --shape.")
        return axis % rank

    def require_rank(self, *ranks: int) -> None:
        if self.rank not in ranks:
            wanted = " or ".join(map(str, ranks))
            raise NodeError(f"needs a tensor of rank {wanted} and gets {show(self.shape)}. Check --shape.")

    def ints(self, what: str) -> list[int]:
        if self.const is None:
            remedy = "Fix the free sizes with --shape" if self.symbolic is not None else "End the graph earlier with -O"
            raise UnsupportedError(f"its {what} must be constant, but is computed at run time. {remedy}.")
        if self.const.size > MAX_PORTS:
            raise NodeError(f"its {what} has {self.const.size} numbers, and the limit is {MAX_PORTS}. Export it again.")
        return [int(item) for item in self.const.ravel()]

    def integer(self, what: str) -> int:
        values = self.ints(what)
        if len(values) != 1:
            raise NodeError(f"its {what} must be one number, not {len(values)}. Export the graph again.")
        return values[0]

    def sizes(self) -> list[Dim] | None:
        """The elements as sizes, if each is a number or an expression over the free sizes."""
        if self.known is None or self.known.size > MAX_PORTS:
            return None
        return [plain(item) for item in self.known.ravel()]
