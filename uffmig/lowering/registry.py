"""The table of op handlers."""

from __future__ import annotations

import importlib
from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from uffmig.lowering.tensor import Tensor

# Called as handler(builder, node, *inputs). Its parameters say how many inputs the op takes.
Handler = Callable[..., Tensor | Sequence[Tensor]]

_Handler = TypeVar("_Handler", bound=Handler)

_SELDOM_NEEDED = ("ops.suppression", "public_plugins", "rcnn", "ssd")


class _Table(UserDict[str, Handler]):
    """The handlers of detectors and plugins are imported once an op is not among the others."""

    def __contains__(self, op: object) -> bool:
        return op in self.data or op in self._whole()

    def __missing__(self, op: str) -> Handler:
        return self._whole()[op]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole())

    def _whole(self) -> dict[str, Handler]:
        for family in _SELDOM_NEEDED:
            importlib.import_module(f"uffmig.lowering.{family}")
        return self.data


HANDLERS = _Table()


def lowers(*ops: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        taken = HANDLERS.data.keys() & ops
        if taken:
            raise ValueError(f"two handlers for {sorted(taken)}")
        HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register
