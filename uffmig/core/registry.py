"""A table that functions enter by a decorator."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function")


class Registry(dict[str, Function]):
    def register(self, *names: str) -> Callable[[Function], Function]:
        def enter(function: Function) -> Function:
            self.update(dict.fromkeys(names, function))
            return function

        return enter
