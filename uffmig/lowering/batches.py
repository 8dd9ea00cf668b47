"""The one free size that most networks have: the batch, or a multiple of it.

sympy takes longer to import than such a network takes to convert, so it enters only with other arithmetic.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def symbol(name: str, *, positive: bool | None = True) -> Any:
    import sympy

    return sympy.Symbol(name, positive=positive, integer=True)


def expression(size: Any) -> Any:
    """Any size as sympy has it."""
    import sympy

    return sympy.sympify(size)


def _by_sympy(compute: Callable[..., Any]) -> Callable[..., Any]:
    return lambda size, *others: compute(expression(size), *others)


def _reflected(compute: Callable[..., Any]) -> Callable[..., Any]:
    return lambda size, other: compute(other, expression(size))


@dataclass(frozen=True, slots=True, repr=False)
class Batches:
    """`count` times the batch size. It prints and computes as sympy's expression for that does."""

    count: int

    def __repr__(self) -> str:
        return "batch" if self.count == 1 else f"{self.count}*batch"

    def _sympy_(self) -> Any:
        return self.count * batch_symbol()

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int) and other == 0:
            return self
        return expression(self) + other

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, int) and other > 0:
            return Batches(self.count * other)
        return expression(self) * other

    def __truediv__(self, other: Any) -> Any:
        if isinstance(other, Batches) and self.count % other.count == 0:
            return self.count // other.count
        if isinstance(other, int) and other > 0 and self.count % other == 0:
            return Batches(self.count // other)
        return expression(self) / other

    __radd__, __rmul__, __rtruediv__ = __add__, __mul__, _reflected(operator.truediv)
    __sub__, __rsub__ = _by_sympy(operator.sub), _reflected(operator.sub)
    __floordiv__, __rfloordiv__ = _by_sympy(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _by_sympy(operator.mod), _reflected(operator.mod)
    __neg__, __pow__ = _by_sympy(operator.neg), _by_sympy(operator.pow)
    __lt__, __le__, __gt__, __ge__ = map(_by_sympy, (operator.lt, operator.le, operator.gt, operator.ge))


@functools.cache
def batch_symbol() -> Any:
    return symbol("batch")
