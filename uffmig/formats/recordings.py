"""A model's inputs, outputs and timings in one .npz file. docs/commands.md describes the format."""

from __future__ import annotations

import dataclasses
import io
import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import InputError
from uffmig.core.files import AnyPath, atomic, read_bytes
from uffmig.core.results import Binding
from uffmig.core.tensors import Array, Feed, Results
from uffmig.core.workspace import once
from uffmig.formats.npy import DAMAGE, parse_npy

FORMAT_VERSION = 1
PRECISIONS = ("fp32", "tf32", "fp16", "int8")
_METADATA = "uffmig_recording"


@dataclass(frozen=True)
class Recording:
    """`results[k]` is what `runtime` gave for `feeds[k]`. `latencies_ms` is empty if nothing was timed."""

    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    feeds: list[Feed]
    results: list[Results]
    runtime: str
    precision: str
    latencies_ms: tuple[float, ...]


def is_recording(path: AnyPath) -> bool:
    """True for a cut-off recording too, so that loading it can say what is wrong."""
    member = f"{_METADATA}.npy"
    try:
        with Path(path).open("rb") as file:
            start = file.read(128)
            if not start.startswith(b"PK\x03\x04"):
                return False
            return member.encode() in start or member in zipfile.ZipFile(file).namelist()
    except (OSError, *DAMAGE):
        return False


def save_recording(recording: Recording, path: AnyPath) -> None:
    _check(recording)
    metadata = {
        "format_version": FORMAT_VERSION,
        "inputs": [dataclasses.asdict(binding) for binding in recording.inputs],
        "outputs": [dataclasses.asdict(binding) for binding in recording.outputs],
        "runs": len(recording.feeds),
        "runtime": recording.runtime,
        "precision": recording.precision,
        "latencies_ms": [float(latency) for latency in recording.latencies_ms],
    }
    arrays: dict[str, Any] = {_METADATA: np.frombuffer(json.dumps(metadata).encode(), np.uint8)}
    for run, (feed, results) in enumerate(zip(recording.feeds, recording.results, strict=True)):
        arrays |= {f"run{run}_input{index}": feed[entry.name] for index, entry in enumerate(recording.inputs)}
        arrays |= {f"run{run}_output{index}": result for index, result in enumerate(results)}
    if any(np.asarray(array).dtype.kind not in "biuf" for array in arrays.values()):
        raise InputError(f"Cannot write {path}: a recording holds only numbers. Choose other outputs with -O.")
    with atomic(Path(path)) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)


def load_recording(path: AnyPath) -> Recording:
    """Open a recording that this or an earlier release wrote, or that the old host's recorder did."""
    return once(("recording", Path(path)), lambda: _read(path))


def _read(path: AnyPath) -> Recording:
    content = read_bytes(Path(path))
    if not is_recording(path):
        raise InputError(f"{path} is not a recording. Make one with `uffmig record`.")
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it was saved again, compressed")
        if sum(member.compress_size for member in members) > len(content):
            raise ValueError("it declares more than it holds")
        metadata = json.loads(_array(archive, _METADATA).tobytes())
        version = _typed(metadata["format_version"], int)
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}, from a newer uffmig. Upgrade uffmig to open it.")
        recording = _restore(archive, metadata)
        _check(recording)
    except DAMAGE as error:
        raise InputError(f"The recording {path} is damaged or cut off ({error}). Copy or record it again.") from error
    return recording


def _restore(archive: zipfile.ZipFile, metadata: dict[str, Any]) -> Recording:
    inputs, outputs = (tuple(map(_binding, metadata[side])) for side in ("inputs", "outputs"))
    runs = _typed(metadata["runs"], int)
    if runs > len(archive.infolist()):
        raise ValueError("it declares more runs than it holds")
    return Recording(
        inputs,
        outputs,
        [{entry.name: _array(archive, f"run{run}_input{k}") for k, entry in enumerate(inputs)} for run in range(runs)],
        [[_array(archive, f"run{run}_output{k}") for k in range(len(outputs))] for run in range(runs)],
        _typed(metadata["runtime"], str),
        metadata["precision"],
        tuple(float(_typed(latency, int, float)) for latency in metadata["latencies_ms"]),
    )


def _binding(stored: dict[str, Any]) -> Binding:
    dtype, shape = stored["dtype"], stored["shape"]
    return Binding(
        name=_typed(stored["name"], str),
        dtype=None if dtype is None else np.dtype(_typed(dtype, str)).name,
        shape=None if shape is None else tuple(_typed(size, int, str) for size in _typed(shape, list)),
    )


def _typed(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"it has {value!r:.40} in place of {kinds[0].__name__}")
    return value


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    return parse_npy(archive.read(f"{name}.npy"), name)


def _check(recording: Recording) -> None:
    if recording.precision not in PRECISIONS:
        raise ValueError(f"the precision {recording.precision!r:.40} is none of {', '.join(PRECISIONS)}")
    if not recording.feeds or not recording.outputs:
        raise ValueError("it has no runs or no outputs")
    if len({entry.name for entry in recording.inputs}) != len(recording.inputs):
        raise ValueError("two inputs share a name")
    if any(len(results) != len(recording.outputs) for results in recording.results):
        raise ValueError("a run's results are not one for each output")
    if not all(0 <= latency < math.inf for latency in recording.latencies_ms):
        raise ValueError("a latency is not a time")
