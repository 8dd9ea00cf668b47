"""Functions of the user's that say in ONNX what a private plugin computes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class UserLowering:
    function: Callable[..., Any]
    outputs: int | str

    def port_count(self, attrs: Mapping[str, Any]) -> int:
        count = attrs.get(self.outputs) if isinstance(self.outputs, str) else self.outputs
        return count if isinstance(count, int) and count > 0 else 1


USER_LOWERINGS: dict[str, UserLowering] = {}


def plugin(name: str, *, outputs: int | str = 1) -> Callable[[Function], Function]:
    """Register a function as the ONNX form of the plugin `name`, for the rest of this process.

    The function is called as `function(op, *inputs, **attributes)` and returns a tensor, or a list
    of them. `op("Relu", x)` adds an ONNX node of opset 13: keywords are its attributes, numbers and
    arrays become constants, and `outputs=N` asks for a list. Tensors have `shape` and `dtype`, in the
    graph's own layout with the batch. Only the attributes that the function names are passed.

    Args:
        outputs: How many outputs the plugin has, or the name of the attribute that says so.
    """

    def register(function: Function) -> Function:
        USER_LOWERINGS[name.removeprefix("_")] = UserLowering(function, outputs)
        return function

    return register
