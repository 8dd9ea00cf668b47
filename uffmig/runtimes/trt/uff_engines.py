"""Give a UFF file to the real parser, as an old application does."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from uffmig.core.errors import InputError
from uffmig.core.files import atomic
from uffmig.core.results import Engine
from uffmig.runtimes.trt.driver.failures import CrashError, DriverError
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.onnx_engines import as_bindings

Registered = Mapping[str, tuple[Sequence[int], str]]  # for each input: the dims and the order of `registerInput`

_NO_PLUGIN = re.compile(r"Unsupported operation _([^\s;]+)")


@dataclass(frozen=True)
class Application:
    """What an old application does with a file. `scales` are those of its calibration cache."""

    content: bytes = field(repr=False)
    inputs: Registered
    outputs: Sequence[str]
    max_batch: int
    precision: str = "fp32"
    scales: Mapping[str, float] = field(default_factory=dict)


class OldEngineError(InputError):
    """The parser or the builder refused the file, or aborted on it."""


class PluginMissingError(OldEngineError):
    """That is no fault of the file."""


def build_from_uff(trt: TensorRT, application: Application, destination: Path, source: Path) -> Engine:
    """`source` is the file, for messages."""
    with trt.worker() as worker:
        try:
            worker.ask("parse_uff", **parsing_request(application.content, application.inputs, application.outputs))
        except DriverError as error:
            raise _refusal(trt, source, error) from error
        try:
            built = worker.ask(
                "build", max_batch=application.max_batch, precision=application.precision, scales=application.scales
            )
        except DriverError as error:
            raise OldEngineError(f"{trt.label} parses {source}, and cannot build it: {error.reason}") from error
    with atomic(destination) as scratch:
        scratch.write_bytes(built["plan"])
    return Engine(
        path=destination,
        tensorrt=trt.label,
        max_batch=application.max_batch,
        precise=False,
        inputs=as_bindings(built["inputs"]),
        outputs=as_bindings(built["outputs"]),
    )


def _refusal(trt: TensorRT, source: Path, error: DriverError) -> OldEngineError:
    parser = f"The UFF parser of {trt.label}"
    if isinstance(error, CrashError):
        return OldEngineError(f"{parser} aborted on {source}: {error.reason}")
    found = _NO_PLUGIN.search(error.reason)
    if found:
        unloaded = "".join(f" {path} did not load: {why}." for path, why in trt.plugin_faults.items())
        return PluginMissingError(
            f"{parser} needs a plugin named {found[1]} for {source} ({error.reason}). "
            f"Give the library that has it with --plugin-lib.{unloaded}"
        )
    return OldEngineError(f"{parser} refuses {source}: {error.reason}")


def parsing_request(content: bytes, inputs: Registered, outputs: Sequence[str]) -> dict[str, Any]:
    registered = {name: [list(map(int, dims)), order] for name, (dims, order) in inputs.items()}
    return {"content": content, "inputs": registered, "outputs": list(outputs)}
