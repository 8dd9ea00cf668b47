"""Tell what a file is from its content."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, TypeVar

from google.protobuf import message, text_format

from uffmig.core.errors import InputError
from uffmig.core.files import read_model_bytes
from uffmig.core.findings import Finding
from uffmig.core.options import ModelOptions, without_effect
from uffmig.core.text import decoded
from uffmig.core.workspace import once
from uffmig.formats import etlt, lookalikes
from uffmig.formats.damage import POWERSHELL_MARKS, damage, reencoding
from uffmig.formats.wire import DELIMITED, VARINT, Field, fields

UFF, UFF_TEXT, GRAPHDEF, GRAPHDEF_TEXT, ONNX = "uff", "uff-text", "graphdef", "graphdef-text", "onnx"
SAVED_MODEL, ETLT = "saved-model", "etlt"
SAVED_MODEL_FILE = "saved_model.pb"

_EXPECTED = "uffmig reads .uff, .onnx and .etlt files, frozen TensorFlow graphs and SavedModels."
_MODEL_SUFFIXES = (".uff", ".pb", ".pbtxt", ".onnx", ".etlt", ".engine", ".plan", ".trt", ".h5", ".pt", ".tflite")


@dataclass(frozen=True)
class _Kind:
    what: str
    suffixes: tuple[str, ...]
    numbers: tuple[int, ...] = ()  # of its top-level fields


_KINDS = {
    UFF: _Kind("a UFF file", (".uff",), (1, 2, 3, 4, 5, 100)),
    UFF_TEXT: _Kind("the text dump of a UFF file", (".pbtxt", ".uff")),
    GRAPHDEF: _Kind("a frozen graph", (".pb",), (1, 2, 3, 4, 5)),
    GRAPHDEF_TEXT: _Kind("a frozen graph in text form", (".pbtxt", ".pb")),
    ONNX: _Kind("an ONNX model", (".onnx",), (1, 2, 3, 4, 5, 6, 7, 8, 14, 20, 25, 26)),
    SAVED_MODEL: _Kind("a SavedModel", (".pb",), (1, 2)),
    ETLT: _Kind("a TAO .etlt file", (".etlt",)),
}

Message = TypeVar("Message", bound=message.Message)


@dataclass
class ModelFile:
    """For an .etlt file, `format` and `content` are those of the model inside. A SavedModel's `path` is its folder."""

    path: Path
    format: str
    content: bytes = field(repr=False)
    notes: tuple[Finding, ...] = ()
    encrypted: bool = False
    is_shared: bool = False  # among the stages of a command, so that each can decode it
    _in_memory: BinaryIO | None = field(default=None, repr=False)

    @property
    def plain_path(self) -> Path:
        """Where a library can open an ONNX model, for as long as this object lives."""
        if self._in_memory is None:
            return self.path
        return Path(f"/proc/self/fd/{self._in_memory.fileno()}")

    def notes_given(self, options: ModelOptions) -> tuple[Finding, ...]:
        """With one on a key that it does not need."""
        if self.encrypted:
            return self.notes
        return (*self.notes, *without_effect(options, ["key"], f"{self.path.name} is not encrypted"))

    def parse(self, kind: type[Message]) -> Message:
        """Decode the content, and let go of it unless it is shared: a model can be large."""
        content = self.content
        if not self.is_shared:
            self.content = b""
        try:
            if self.format in (UFF_TEXT, GRAPHDEF_TEXT):
                return text_format.Parse(decoded(content, "strict"), kind(), allow_unknown_field=True)
            return kind.FromString(content)
        except message.DecodeError as error:
            raise _damaged(self.path, content, self.format) from error
        except (text_format.ParseError, ValueError, RecursionError) as error:
            cause = str(error)[:200]
            raise InputError(f"{self.path} is a damaged {self.format} file ({cause}). Copy it again.") from error

    def __del__(self) -> None:
        if self._in_memory is not None:
            self._in_memory.close()


def open_model(path: Path, key: str | None = None) -> ModelFile:
    """`key` decodes an .etlt file. By default it comes from the environment."""
    if (path / SAVED_MODEL_FILE).is_file():
        path = path / SAVED_MODEL_FILE
    elif path.is_dir():
        raise InputError(f"{path} is a folder, and no SavedModel: it has no {SAVED_MODEL_FILE}. Name the file itself.")
    content = read_model_bytes(path)
    if not content:
        raise InputError(f"{path} is empty. Copy it again.")
    if content.startswith(POWERSHELL_MARKS):  # text, unlike a binary file, survives PowerShell's `>`
        narrow = decoded(content).encode()
        content = narrow if lookalikes.is_text(narrow) else content
    what = lookalikes.by_signature(content)
    if what:
        raise InputError(f"{path} is {what}")
    input_name = etlt.input_name_of(content)
    if input_name is not None and not lookalikes.by_name(path):
        return _decrypted(path, content, input_name, key)
    found = _text_format(content) if lookalikes.is_text(content) else _binary_format(path, content)
    if found is None:
        raise InputError(f"{path} {_unknown(path, content)}")
    if found == SAVED_MODEL and path.name != SAVED_MODEL_FILE:
        raise InputError(
            f"{path} is the graph of a SavedModel, whose weights lie in other files. "
            f"Name the folder that holds it as {SAVED_MODEL_FILE}, beside variables/."
        )
    return ModelFile(path.parent if found == SAVED_MODEL else path, found, content, _suffix_notes(path, found))


def open_shared(path: Path, key: str | None = None) -> ModelFile:
    """As `open_model`, for a file that several stages of a command ask for. Only the first reads it."""
    file = once(("file", path), lambda: open_model(path, key))
    file.is_shared = True
    return file


def open_frozen_graph(path: Path) -> ModelFile:
    file = open_shared(path)
    if file.format not in (GRAPHDEF, GRAPHDEF_TEXT):
        raise InputError(f"--source takes a frozen graph, and {path} is {_KINDS[file.format].what}.")
    return file


def _decrypted(path: Path, content: bytes, input_name: str, key: str | None) -> ModelFile:
    plain, expected = etlt.decrypt(path, content, input_name, key), UFF if input_name else ONNX
    top = list(fields(plain))
    found = _format_of(plain, top)
    if found not in (UFF, ONNX):
        raise InputError(
            f"The key does not fit {path}: decoding gives noise, and not {_KINDS[expected].what}. "
            "Give the key that it was exported with, exactly; a public model's is on its model card."
        )
    if not _is_whole(plain, top):
        raise _damaged(path, plain, found)
    note = Finding(message=f"Decoded in memory from TAO's .etlt, which held {_KINDS[found].what}.")
    file = ModelFile(path, found, plain, (*_suffix_notes(path, ETLT), note), encrypted=True)
    if found == ONNX:
        file._in_memory = os.fdopen(os.memfd_create("model"), "wb")
        file._in_memory.write(plain)
        file._in_memory.flush()
    return file


def _suffix_notes(path: Path, found: str) -> tuple[Finding, ...]:
    kind, suffix = _KINDS[found], path.suffix.lower()
    if suffix in kind.suffixes or suffix not in _MODEL_SUFFIXES:
        return ()
    return (Finding(message=f"{path.name} is really {kind.what}, despite its suffix, and is read as one."),)


def _unknown(path: Path, content: bytes) -> str:
    what = lookalikes.by_name(path)
    if what:
        return f"is {what}"
    if not content.strip(b"\0"):
        return "holds nothing but zeros, as a download does that never started. Copy it again."
    return reencoding(content) or f"is not a model in a known format. {_EXPECTED}"


def _damaged(path: Path, content: bytes, found: str) -> InputError:
    return InputError(f"{path} {damage(content, _KINDS[found].what, _KINDS[found].numbers)}")


def _text_format(content: bytes) -> str | None:
    opening = re.search(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(node|graphs)\s*:?\s*[{<]", content)
    if opening is None:
        return None
    return GRAPHDEF_TEXT if opening[1] == b"node" else UFF_TEXT


def _binary_format(path: Path, content: bytes) -> str | None:
    top = list(fields(content))
    found = _format_of(content, top)
    if found is None or _is_whole(content, top):
        return found
    if lookalikes.by_name(path):
        return None
    raise _damaged(path, content, found)


def _is_whole(content: bytes, top: list[Field]) -> bool:
    return top[-1].end == len(content) and top[-1].number > 0


def _format_of(content: bytes, top: list[Field]) -> str | None:
    """None of the formats has a header, but their first fields differ."""
    present = {(entry.number, entry.kind): entry for entry in reversed(top) if entry.number}
    first, second = (present.get((number, DELIMITED)) for number in (1, 2))
    if (1, VARINT) not in present:
        if first is not None and top[0].number < 5 and content[first.start : first.start + 1] in b"\n\x12":
            return GRAPHDEF
        is_uff = (4, DELIMITED) in present and second is None and _is_whole(content, top)
        return UFF if is_uff else None
    if top[0].number != 1 or top[0].end != 2:  # a small version number opens the other three
        return None
    if second and content[1] == 1 and content[second.start : second.start + 1] in (b"\n", b"\x12"):
        return SAVED_MODEL
    if (2, VARINT) in present or (second is None and (4, DELIMITED) in present and (7, DELIMITED) not in present):
        return UFF
    names_producer = second is not None and re.fullmatch(rb"[ -~]+", content[second.start : second.end])
    return ONNX if (7, DELIMITED) in present or names_producer else None
