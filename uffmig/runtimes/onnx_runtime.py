"""ONNX Runtime on the CPU."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from uffmig.runtimes.base import Feed, Results, RunError


class OnnxRuntime:
    name = "ONNX Runtime"

    def __init__(self, path: Path) -> None:
        self._path = path

    @functools.cached_property
    def _session(self) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # failures come back as exceptions
        return onnxruntime.InferenceSession(os.fspath(self._path), options, providers=["CPUExecutionProvider"])

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        try:
            return [self._session.run(None, feed) for feed in feeds]
        except Exception as error:  # its exception types share no base
            raise RunError(f"ONNX Runtime failed: {' '.join(str(error).split())[:400]}") from error
