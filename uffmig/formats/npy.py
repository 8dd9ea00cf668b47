"""NumPy's file formats, read without trusting what they declare. Nothing is unpickled."""

from __future__ import annotations

import contextlib
import io
import math
import tokenize
import zipfile
import zlib

import numpy as np

from uffmig.core.tensors import Array

# zipfile raises RuntimeError for encryption, and NumPy lets its header parser's errors through.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, tokenize.TokenError),
)


class NotNumbersError(ValueError):
    """An array of text, of records or of pickled objects."""


def parse_npy(content: bytes, name: str) -> Array:
    """`numpy.load` allocates what the header declares before it reads; this takes only the bytes that are there."""
    stream = io.BytesIO(content)
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.kind not in "biuf":
        raise NotNumbersError(f"{name} does not hold numbers")
    data = memoryview(content)[stream.tell() :]
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} declares the shape {list(shape)} and holds {len(data)} bytes")
    values = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.array(values, dtype.newbyteorder("="), order="C")


def parse_npz(content: bytes, allowed_growth: int) -> dict[str, Array]:
    """The arrays of numbers, without labels and the like. `allowed_growth` is how many bytes unpacking may add."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    members = [member for member in archive.infolist() if _is_array(member.filename)]
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is compressed otherwise than NumPy does it")  # zipfile unpacks those without a bound
    size = sum(member.file_size for member in members)
    if size > len(content) + allowed_growth:
        raise ValueError(f"it unpacks to {size} bytes; save it uncompressed")
    arrays = {}
    for member in members:
        with archive.open(member) as file, contextlib.suppress(NotNumbersError):
            arrays[member.filename.removesuffix(".npy")] = parse_npy(file.read(member.file_size), member.filename)
    return arrays


def _is_array(name: str) -> bool:
    return name.endswith(".npy") and not name.startswith("__MACOSX/")
