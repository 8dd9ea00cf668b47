"""Functions of the user's that say in ONNX what a private plugin computes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from uffmig.core.workspace import in_workspace, once

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class UserLowering:
    function: Callable[..., Any]
    outputs: int | str
    importing: str | None = None  # the module whose import registered it

    def port_count(self, attrs: Mapping[str, Any]) -> int:
        count = attrs.get(self.outputs) if isinstance(self.outputs, str) else self.outputs
        return count if isinstance(count, int) and count > 0 else 1


class _Lowerings(Mapping[str, UserLowering]):
    """Those of the running command, and behind them those of the program that calls uffmig."""

    def __init__(self) -> None:
        self.of_program: dict[str, UserLowering] = {}

    @property
    def of_command(self) -> dict[str, UserLowering]:
        return once("lowerings", dict)

    def __contains__(self, name: object) -> bool:
        return name in self.of_command or name in self.of_program

    def __getitem__(self, name: str) -> UserLowering:
        return self.of_command.get(name) or self.of_program[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.of_program | self.of_command)

    def __len__(self) -> int:
        return len(self.of_program | self.of_command)

    def keep_imported(self) -> None:
        """A library that stays imported will not register its functions a second time."""
        for name, lowering in self.of_command.items():
            if lowering.importing in sys.modules:
                self.of_program[name] = lowering


USER_LOWERINGS = _Lowerings()


def plugin(name: str, *, outputs: int | str = 1) -> Callable[[Function], Function]:
    """Register a function as the ONNX form of the plugin `name`.

    In your own program it holds for the rest of the process. In a `lowerings` file it holds for that one call.

    The function is called as `function(op, *inputs, **attributes)` and returns a tensor, or a list
    of them. `op("Relu", x)` adds an ONNX node of opset 13: keywords are its attributes, numbers and
    arrays become constants, and `outputs=N` asks for a list. Tensors have `shape` and `dtype`, in the
    graph's own layout with the batch. Only the attributes that the function names are passed.

    Args:
        outputs: How many outputs the plugin has, or the name of the attribute that says so.
    """

    def register(function: Function) -> Function:
        caller = sys._getframe(1)
        importing = caller.f_globals.get("__name__") if caller.f_code.co_name == "<module>" else None
        registry = USER_LOWERINGS.of_command if in_workspace() else USER_LOWERINGS.of_program
        registry[name.removeprefix("_")] = UserLowering(function, outputs, importing)
        return function

    return register
