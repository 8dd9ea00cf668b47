"""Write an ONNX model, whole or not at all."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx_ir as ir

from uffmig.errors import InputError
from uffmig.files import atomic
from uffmig.reading.values import MAX_CONSTANT_BYTES


def save_onnx(model: ir.Model, path: Path, source: Path) -> None:
    """`source` is the file that the user named, for messages."""
    weights = sum(value.const_value.nbytes for value in model.graph.initializers.values() if value.const_value)
    if weights > MAX_CONSTANT_BYTES:
        raise InputError(f"The constants of {source} expand to {weights} bytes, more than one ONNX file can hold.")
    with atomic(path) as scratch:
        scratch.write_bytes(ir.to_proto(model).SerializeToString())
        try:
            onnx.checker.check_model(scratch, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise InputError(f"{source} gives an invalid ONNX model, so none was written: {error}") from error
