"""Load whichever TensorRT is installed. Both have the same interface from 8.6 on."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import os
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uffmig.errors import InputError, MissingComponentError

_INSTALL = 'Install the extra `rtx`: pip install ".[rtx]" in the uffmig folder.'
_OLDEST = (8, 6)


@dataclass(frozen=True)
class TensorRT:
    api: Any
    is_rtx: bool
    version: tuple[int, ...]
    logger: Any  # TensorRT keeps the first logger of a process, so there is one
    errors: list[str]

    @property
    def label(self) -> str:
        return f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {self.api.__version__}"

    def take_errors(self) -> str:
        """What TensorRT has complained of since the last call."""
        # Building needs no GPU, yet complains of its absence.
        telling = [text for text in self.errors if "catchCudaError" not in text] or self.errors
        said = "; ".join(list(dict.fromkeys(telling))[:3])
        self.errors.clear()
        return said or "it gave no reason"


@functools.cache
def load_tensorrt() -> TensorRT:
    name = next((name for name in ("tensorrt", "tensorrt_rtx") if importlib.util.find_spec(name)), None)
    if name is None:
        raise MissingComponentError(f"TensorRT is not installed. {_INSTALL}")
    try:
        api = importlib.import_module(name)
        version = tuple(int(part) for part in api.__version__.split(".")[:2])
    except (ImportError, OSError, AttributeError) as error:
        raise MissingComponentError(f"{name} is installed but does not load ({error}). Install it again.") from error
    if name == "tensorrt" and version < _OLDEST:
        raise MissingComponentError(f"TensorRT {api.__version__} is too old: building needs 8.6 or later.")
    errors: list[str] = []

    class Collector(api.ILogger):  # type: ignore[misc, name-defined]
        def log(self, severity: Any, text: str) -> None:
            if int(severity) <= int(api.ILogger.ERROR):
                errors.append(textwrap.shorten(text, 400, placeholder=" ..."))

    return TensorRT(api, name == "tensorrt_rtx", version, Collector(), errors)


def load_plugins(trt: TensorRT, libraries: Sequence[Path]) -> None:
    """A plugin library registers its creators as it loads. The stock ones need a call."""
    if hasattr(trt.api, "init_libnvinfer_plugins"):
        trt.api.init_libnvinfer_plugins(trt.logger, "")
    for path in libraries:
        try:
            ctypes.CDLL(os.fspath(path.resolve()), mode=ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise InputError(f"Cannot load the plugin library {path} ({error}). Build it for {trt.label}.") from error


@contextlib.contextmanager
def without_tf32(trt: TensorRT) -> Iterator[None]:
    """TensorRT-RTX ignores its TF32 flag, and rounds products to 10 bits unless the environment forbids it."""
    if not trt.is_rtx:
        yield
        return
    name = "NVIDIA_TF32_OVERRIDE"
    before = os.environ.get(name)
    os.environ[name] = "0"
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
