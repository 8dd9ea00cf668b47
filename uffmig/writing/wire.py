"""Protobuf's wire format, for messages whose weights are too large to copy into them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from uffmig.graph import Array

_CHUNK = 2**18  # elements


def field_header(number: int, length: int) -> bytes:
    """What precedes `length` bytes of a string or message field. Parsers take fields in any order."""
    header = bytearray()
    for value in (number << 3 | 2, length):
        while value >= 128:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return bytes(header)


def chunks(array: Array) -> Iterator[bytes]:
    """The array's bytes in row-major order. A transposed or broadcast view is never copied whole."""
    for chunk in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=_CHUNK):
        yield np.asarray(chunk).tobytes()
