"""What `--runtime` and `--tensorrt` give each ONNX or UFF file that is compared or recorded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from uffmig.core.errors import InputError, MissingComponentError
from uffmig.formats.model_files import ONNX, UFF, UFF_TEXT, ModelFile
from uffmig.runtimes.trt.installs import TensorRT
from uffmig.runtimes.trt.settings import Settings

_RUNTIMES = ("onnxruntime", "tensorrt")


def tensorrts_for(
    files: Mapping[int, ModelFile], runtime: str | Sequence[str], settings: Settings
) -> dict[int, TensorRT]:
    """For the files that run on TensorRT, the one that each gets."""
    choosing = [at for at, file in files.items() if file.format in (UFF, UFF_TEXT, ONNX)]
    runtimes = _runtimes(runtime, len(choosing), "tensorrt" if settings.pythons else "onnxruntime")
    places = [at for at, name in zip(choosing, runtimes, strict=True) if name == "tensorrt"]
    chosen = {}
    for turn, at in enumerate(places):
        try:
            if len(places) == len(settings.pythons):
                chosen[at] = settings.tensorrts()[turn]
            elif files[at].format == ONNX:
                chosen[at] = settings.for_onnx()
            else:
                chosen[at] = settings.for_uff()
            chosen[at].runtime_name()  # which raises without a GPU
        except MissingComponentError as error:
            raise MissingComponentError(f"Cannot run {files[at].path} on TensorRT: {error}") from error
    return chosen


def _runtimes(given: str | Sequence[str], count: int, default: str) -> list[str]:
    names = [name for text in ([given] if isinstance(given, str) else given) for name in text.split(",")]
    if unknown := [name for name in names if name not in _RUNTIMES]:
        raise InputError(f"--runtime takes {' or '.join(_RUNTIMES)}, not {unknown[0]}.")
    if len(names) > 1 and len(names) != count:
        raise InputError(
            f"--runtime is given {len(names)} times, for {count} ONNX or UFF files. Give it once, or once for each."
        )
    return names if len(names) > 1 else (names or [default]) * count
