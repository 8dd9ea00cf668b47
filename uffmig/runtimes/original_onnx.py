"""An ONNX file as the user gave it, as the reference for what uffmig makes of it."""

from __future__ import annotations

from collections.abc import Sequence

from uffmig.core.results import Binding
from uffmig.core.tensors import Feed, Results
from uffmig.formats.model_files import ModelFile
from uffmig.runtimes.onnx_runtime import OnnxRuntime
from uffmig.runtimes.refitting import retyped


class OriginalOnnx:
    """Takes feeds that fit the new bindings, whose types a repair may have changed."""

    name = "the original"

    def __init__(self, file: ModelFile, inputs: Sequence[Binding]) -> None:
        self._file, self._inputs = file, inputs  # a decrypted model lasts as long as its file object
        self._runtime = OnnxRuntime(file.plain_path)

    def run(self, feeds: Sequence[Feed]) -> list[Results]:
        return self._runtime.run(retyped(feeds, self._inputs))
