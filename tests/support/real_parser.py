"""Ask the real UFF parser what it makes of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from uffmig.runtimes.trt.driver.failures import CrashError, DriverError
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.uff_engines import Registered, parsing_request

Tensors = tuple[tuple[str, tuple[int, ...] | None], ...]  # names, and dims without the batch; None if they are invalid


@dataclass(frozen=True)
class ParsedLayer:
    type: str  # as TensorRT's LayerType names it
    name: str
    inputs: Tensors
    outputs: Tensors


@dataclass(frozen=True)
class ParsedUff:
    """`said` is what TensorRT printed, other than warnings. It can complain of a file and parse it all the same."""

    outcome: Literal["parsed", "refused", "aborted"]
    said: str
    layers: tuple[ParsedLayer, ...] = ()
    inputs: Tensors = ()
    outputs: Tensors = ()


def parse_uff(
    trt: TensorRT, content: bytes, inputs: Registered, outputs: Sequence[str] = (), *, forked: bool = False
) -> ParsedUff:
    """What the parser makes of a file. Nothing is built.

    In a fork of the worker an abort costs nothing. But a fork cannot use the GPU, which convolutions and some plugins
    need even to be parsed. Without `forked`, an abort costs a new worker.
    """
    with trt.worker() as worker:
        try:
            found = worker.ask("probe_uff", forked=forked, **parsing_request(content, inputs, outputs))
        except DriverError as error:
            return ParsedUff("aborted" if isinstance(error, CrashError) else "refused", error.reason)
        said = "; ".join(worker.complaints())
    layers = tuple(
        ParsedLayer(layer["type"], layer["name"], _tensors(layer["inputs"]), _tensors(layer["outputs"]))
        for layer in found["layers"]
    )
    return ParsedUff("parsed", said, layers, _tensors(found["inputs"]), _tensors(found["outputs"]))


def _tensors(sent: Sequence[Any]) -> Tensors:
    return tuple((name, None if dims is None else tuple(dims)) for name, dims in sent)
