"""An ONNX file past protobuf's 2 GiB, which some exporters write and no parser reads."""

from __future__ import annotations

from collections.abc import Callable

import onnx

from uffmig.formats.wire import DELIMITED, Field, field_header, fields

_LARGE = 1024  # bytes


def without_weights(content: bytes, name: str) -> bytes:
    """The same model with its large initializers as external data, at their places in the file called `name`."""

    def tensor(start: int, end: int) -> bytes:
        return _rebuilt(content, start, end, onnx.TensorProto.RAW_DATA_FIELD_NUMBER, reference)

    def reference(data: Field) -> bytes:
        if data.end - data.start < _LARGE:
            return _wrapped(data, content[data.start : data.end])
        place = {"location": name, "offset": data.start, "length": data.end - data.start}
        entries = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
        return onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL, external_data=entries).SerializeToString()

    def graph(whole: Field) -> bytes:
        number = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
        return _wrapped(
            whole, _rebuilt(content, whole.start, whole.end, number, lambda f: _wrapped(f, tensor(f.start, f.end)))
        )

    return _rebuilt(content, 0, len(content), onnx.ModelProto.GRAPH_FIELD_NUMBER, graph)


def _wrapped(field: Field, payload: bytes) -> bytes:
    return field_header(field.number, len(payload)) + payload


def _rebuilt(content: bytes, start: int, end: int, number: int, replace: Callable[[Field], bytes]) -> bytes:
    """A message, with each field of this number replaced."""
    parts = []
    for field in fields(content, start, end):
        if (field.number, field.kind) == (number, DELIMITED):
            parts.append(replace(field))
        else:
            parts.append(content[start : field.end])
        start = field.end
    return b"".join(parts)
