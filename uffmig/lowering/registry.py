"""The table of op handlers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from uffmig.lowering.tensor import Tensor

# Called as handler(builder, node, *inputs). Its parameters say how many inputs the op takes.
Handler = Callable[..., Tensor | Sequence[Tensor]]

_Handler = TypeVar("_Handler", bound=Handler)

HANDLERS: dict[str, Handler] = {}


def lowers(*ops: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        taken = HANDLERS.keys() & ops
        if taken:
            raise ValueError(f"two handlers for {sorted(taken)}")
        HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register
