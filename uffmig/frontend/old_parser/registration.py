"""What an application passes to `registerInput`. That call, and not the file, gives an input its shape and layout."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from uffmig.frontend.old_parser.network import padded
from uffmig.frontend.surgery.inputs import Input


@dataclass(frozen=True)
class Registration:
    dims: tuple[int, ...]  # without the batch; -1 is a size that nothing states
    order: Literal["NCHW", "NHWC"] = "NCHW"
    is_transposed: bool = False  # an image that is planar where the graph is channels-last, or the reverse


_UNSIZED = Registration((-1, -1, -1))


def _registration_of(shape: Sequence[int]) -> Registration:
    """The call under which the old engine takes the bytes of a tensor of this shape, batch included."""
    dims = tuple(shape[1:])
    return Registration(padded(dims) if len(dims) < 2 else dims)  # a dense layer needs three axes


def usual_registrations(bound: Sequence[Input], given: Collection[str] = ()) -> list[dict[str, Registration]]:
    """The calls under which a written file must work: planar first, then kNHWC. `given` names inputs that have one."""
    pairs = {entry.name: _usual_pair(entry, entry.name in given) for entry in bound if entry.shape is not None}
    planar, interleaved = ({name: pair[side] for name, pair in pairs.items()} for side in (0, 1))
    return [planar] if planar == interleaved else [planar, interleaved]


def _usual_pair(entry: Input, is_given: bool) -> tuple[Registration, Registration]:
    """A channels-first graph takes planar data only: the parser reads a kNHWC input in the graph's own layout."""
    shape = entry.shape or ()
    in_graph = tuple(shape[axis] for axis in entry.permutation or range(len(shape)))
    if len(shape) == 4 and entry.is_interleaved != bool(entry.permutation) and entry.dtype != "int32":
        _, height, width, channels = in_graph
        return Registration((channels, height, width), is_transposed=True), Registration(in_graph[1:], "NHWC")
    plain = _registration_of(in_graph)
    if is_given or len(shape) > 3:
        return plain, plain
    return plain, Registration((1,) * (4 - len(shape)) + shape[1:], "NHWC")


def registrations_of(bound: Sequence[Input]) -> dict[str, Registration]:
    """For each input whose shape is known, the call that takes the same bytes as its ONNX binding."""
    calls = {}
    for entry in bound:
        if entry.shape is not None:
            dims = _registration_of(entry.shape).dims
            calls[entry.name] = Registration(dims, "NHWC" if entry.is_interleaved else "NCHW", bool(entry.permutation))
    return calls


def calls_for(
    inputs: Sequence[str], registrations: Sequence[Mapping[str, Registration]], outputs: Sequence[str]
) -> tuple[str, ...]:
    """In C++. `registrations` are the usual ones."""
    lines = []
    for name in inputs:
        planar, interleaved = (each.get(name, _UNSIZED) for each in (registrations[0], registrations[-1]))
        lines.append(input_call(name, planar))
        if planar.is_transposed:
            lines.append(f"// or, for interleaved data: {input_call(name, interleaved)}")
        elif planar == interleaved and len(planar.dims) == 3 and min(planar.dims[1:]) > 1:
            lines[-1] += "  // planar only: the graph is channels-first"
    return (*lines, *(f"parser->registerOutput({json.dumps(name)});" for name in outputs))


def input_call(name: str, registration: Registration) -> str:
    dims = registration.dims
    letters = registration.order[1:] if len(dims) == 3 else ["SIZE"] * len(dims)
    sizes = ", ".join(str(size) if size > 0 else letter for size, letter in zip(dims, letters, strict=True))
    written = f"Dims{len(dims)}({sizes})" if len(dims) <= 4 else f"Dims{{{len(dims)}, {{{sizes}}}}}"
    return f"parser->registerInput({json.dumps(name)}, {written}, UffInputOrder::k{registration.order});"
