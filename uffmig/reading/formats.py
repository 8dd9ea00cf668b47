"""Tell what a file is from its content."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from google.protobuf import message, text_format

from uffmig.errors import InputError
from uffmig.files import read_bytes

UFF, UFF_TEXT, GRAPHDEF, GRAPHDEF_TEXT, ONNX = "uff", "uff-text", "graphdef", "graphdef-text", "onnx"

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_EXPECTED = "uffmig reads .uff files, frozen TensorFlow graphs and ONNX models."
_LOOKALIKES = (
    (rb"version https://git-lfs", "a Git LFS pointer, not the model. Fetch the model with `git lfs pull`."),
    (rb"\s*<(?i:!doctype|html|\?xml)", "a web page, not the model. Download the raw file."),
    (rb"PK\x03\x04|\x1f\x8b|(?s:.{257})ustar", "an archive. Unpack it, and name the model inside."),
    (rb"\x89HDF", "a Keras HDF5 file. Freeze the model into a .pb first."),
    (rb"ptrt|ftrt", "a TensorRT engine, which holds no portable model. Use the .uff or .pb that it was built from."),
)

Message = TypeVar("Message", bound=message.Message)


@dataclass
class ModelFile:
    path: Path
    format: str
    content: bytes

    def parse(self, kind: type[Message]) -> Message:
        """Decode the content, and let go of it: a model can be large."""
        content, self.content = self.content, b""
        try:
            if self.format in (UFF_TEXT, GRAPHDEF_TEXT):
                return text_format.Parse(content.decode("utf-8-sig"), kind(), allow_unknown_field=True)
            return kind.FromString(content)
        except (message.DecodeError, text_format.ParseError, ValueError, RecursionError) as error:
            cause = str(error)[:200]
            raise InputError(f"{self.path} is a damaged {self.format} file ({cause}). Copy it again.") from error


def open_model(path: Path) -> ModelFile:
    content = read_bytes(path)
    if not content:
        raise InputError(f"{path} is empty. Copy it again.")
    for pattern, what in _LOOKALIKES:
        if re.match(pattern, content):
            raise InputError(f"{path} is {what}")
    is_text = not re.search(rb"[\x00-\x08\x0e-\x1f]", content[:4096])
    found = _text_format(content) if is_text else _binary_format(path, content)
    if found is None:
        raise InputError(f"{path} is not a model in a known format. {_EXPECTED}")
    return ModelFile(path, found, content)


def open_frozen_graph(path: Path) -> ModelFile:
    file = open_model(path)
    if file.format not in (GRAPHDEF, GRAPHDEF_TEXT):
        raise InputError(f"--source takes a frozen graph, and {path} is a {file.format} file.")
    return file


def _text_format(content: bytes) -> str | None:
    opening = re.search(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(node|graphs)\s*:?\s*[{<]", content)
    return None if opening is None else GRAPHDEF_TEXT if opening[1] == b"node" else UFF_TEXT


def _binary_format(path: Path, content: bytes) -> str | None:
    """None of the formats has a header, but their top-level fields differ."""
    fields, end = _top_level_fields(content)
    if (1, _DELIMITED) in fields and (1, _VARINT) not in fields:
        found = GRAPHDEF
    elif (7, _DELIMITED) in fields and (1, _VARINT) in fields:
        found = ONNX
    elif (4, _DELIMITED) in fields and (2, _DELIMITED) not in fields:
        found = UFF
    elif fields == {(1, _VARINT), (2, _DELIMITED)}:
        raise InputError(f"{path} looks like a SavedModel, whose weights lie in other files. Freeze it into one .pb.")
    else:
        return None
    if end > len(content):
        raise InputError(
            f"{path} is a {found} file that was cut off: it declares at least {end} bytes and has {len(content)}. "
            "Copy it again."
        )
    return found


def _top_level_fields(content: bytes) -> tuple[set[tuple[int, int]], int]:
    """The (number, wire type) pairs present, and where the last field claims to end."""
    fields: set[tuple[int, int]] = set()
    at = 0
    while at < len(content):
        tag, at = _varint(content, at)
        number, kind = divmod(tag, 8)
        if not 0 < number <= 100 or kind not in (_VARINT, _FIXED64, _DELIMITED, _FIXED32):
            return fields, 0
        fields.add((number, kind))
        if kind in (_FIXED64, _FIXED32):
            at += 8 if kind == _FIXED64 else 4
        else:
            size, at = _varint(content, at)
            at += size if kind == _DELIMITED else 0
    return fields, at


def _varint(content: bytes, at: int) -> tuple[int, int]:
    value = count = 0
    for count, byte in enumerate(content[at : at + 10], 1):
        value |= (byte & 127) << 7 * (count - 1)
        if byte < 128:
            return value, at + count
    return value, at + count + 1
