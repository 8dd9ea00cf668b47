"""What an application passes to `registerInput`. That call, and not the file, gives an input its shape and layout."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from uffmig.surgery.inputs import Input


@dataclass(frozen=True)
class Registration:
    dims: tuple[int, ...]  # without the batch; -1 is a size that nothing states
    order: Literal["NCHW", "NHWC"] = "NCHW"


def registration_of(shape: Sequence[int], *, is_interleaved: bool = False) -> Registration:
    """The call under which the old engine takes the bytes of a tensor of this shape, batch included."""
    dims = tuple(shape[1:])
    if len(dims) < 2:  # a dense layer needs three axes
        dims = (*dims, 1, 1, 1)[:3]
    return Registration(dims, "NHWC" if is_interleaved else "NCHW")


def registrations_of(bound: Sequence[Input]) -> dict[str, Registration]:
    """For each input whose shape is known, the call that takes the same bytes as its ONNX binding."""
    return {
        entry.name: registration_of(entry.shape, is_interleaved=entry.is_interleaved)
        for entry in bound
        if entry.shape is not None
    }
