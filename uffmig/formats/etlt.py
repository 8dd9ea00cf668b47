"""TAO's `.etlt`: a 4-byte length, an input's name of that length, and an encrypted UFF or ONNX model."""

from __future__ import annotations

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from uffmig.core.errors import InputError, MissingComponentError

KEY_VARIABLE = "UFFMIG_KEY"
_NONCE = 16  # bytes, at the start of the encrypted part
_MEMORY = "/dev/shm"


class LockedError(InputError):
    """An .etlt file came without its key. The rest is what its header tells."""

    def __init__(self, path: Path, input_name: str) -> None:
        self.input_name = input_name
        self.holds = f"an encrypted UFF model with the input {input_name}" if input_name else "an encrypted ONNX model"
        self.remedy = (
            f"Give the key that it was exported with (DeepStream's tlt-model-key) in ${KEY_VARIABLE} or with --key."
        )
        super().__init__(f"{path} is a TAO .etlt file, which holds {self.holds}. {self.remedy}")


def input_name_of(content: bytes) -> str | None:
    """The name in the header: empty for ONNX, and None if this is no .etlt file."""
    size = int.from_bytes(content[:4], "little")
    if len(content) <= 4 + size or size > 1024:
        return None
    if size == 0:  # other files start with zeros too, and go on with more
        return "" if content[4 : 4 + _NONCE].count(0) < _NONCE // 4 else None
    name = content[4 : 4 + size]
    return name.decode() if re.fullmatch(rb"[!-~]+", name) else None


def decrypt(path: Path, content: bytes, input_name: str, key: str | None) -> bytes:
    """The cipher has no checksum: a wrong key gives noise, which the caller must notice."""
    key = key or os.environ.get(KEY_VARIABLE)
    if not key:
        raise LockedError(path, input_name)
    encrypted, plain = io.BytesIO(content), io.BytesIO()
    if len(content) <= encrypted.seek(4 + len(input_name)) + _NONCE:
        raise InputError(f"{path} is a TAO .etlt file that was cut off after its header. Copy it again.")
    try:
        from eff_tao_encryption.tao_codec import decrypt_stream
    except ImportError as error:
        raise MissingComponentError(
            f"Decoding {path} needs NVIDIA's nvidia-eff-tao-encryption, which has wheels for Python 3.12 and none "
            'for 3.11: pip install ".[tao]" in the uffmig folder.'
        ) from error
    decrypt_stream(encrypted, plain, os.fsencode(key), encryption=True, rewind=False)
    return plain.getvalue()


@contextlib.contextmanager
def scratch_in_memory(wanted: bool) -> Iterator[None]:
    """Keep the temporary files of a decrypted model off the disk."""
    before = tempfile.tempdir
    if wanted:
        if not os.access(_MEMORY, os.W_OK):
            raise InputError(f"A decrypted model is kept in {_MEMORY}, which cannot be written. Use `uffmig convert`.")
        tempfile.tempdir = _MEMORY
    try:
        yield
    finally:
        if wanted:
            tempfile.tempdir = before
