"""Read an ONNX file. External data stays on disk until it is used."""

from __future__ import annotations

import onnx
import onnx_ir as ir

from uffmig.errors import InputError
from uffmig.reading.formats import ModelFile


def read_onnx(file: ModelFile) -> ir.Model:
    proto = file.parse(onnx.ModelProto)
    try:
        model = ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, RecursionError) as error:
        cause = " ".join(str(error.__cause__ or error).split())[:200]
        raise InputError(f"{file.path} is a damaged ONNX file ({cause}). Export it again.") from error
    ir.external_data.set_base_dir(model.graph, file.path.absolute().parent)
    return model
