"""Protobuf's wire format, for files that do not decode, and for messages too large to hold twice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uffmig.core.tensors import Array

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
_CHUNK = 2**16  # elements
_LARGEST_NUMBER = 100  # of a field, in any format that matters here


class Field(NamedTuple):
    """`end` may lie past the content. Bytes that cannot be a field come as number 0."""

    number: int
    kind: int
    start: int
    end: int


def fields(content: bytes, at: int = 0, end: int | None = None) -> Iterator[Field]:
    stop = len(content) if end is None else min(end, len(content))
    while at < stop:
        tag, start = _varint(content, at)
        number, kind = divmod(tag, 8)
        if not 0 < number <= _LARGEST_NUMBER or kind not in (VARINT, FIXED64, DELIMITED, FIXED32):
            yield Field(0, kind, at, stop)
            return
        if kind == DELIMITED:
            size, start = _varint(content, start)
            at = start + size
        elif kind == VARINT:
            at = _varint(content, start)[1]
        else:
            at = start + (8 if kind == FIXED64 else 4)
        yield Field(number, kind, start, at)


def _varint(content: bytes, at: int) -> tuple[int, int]:
    """The value, and where it ends."""
    value = count = 0
    for count, byte in enumerate(content[at : at + 10], 1):
        value |= (byte & 127) << 7 * (count - 1)
        if byte < 128:
            return value, at + count
    return value, at + count + 1


def field_header(number: int, length: int) -> bytes:
    """What precedes `length` bytes of a string or message field. Parsers take fields in any order."""
    header = bytearray()
    for value in (number << 3 | 2, length):
        while value >= 128:
            header.append(value & 127 | 128)
            value >>= 7
        header.append(value)
    return bytes(header)


def chunks(array: Array) -> Iterator[memoryview]:
    """The array's bytes in row-major order. A transposed or broadcast view is never copied whole."""
    rows, row_size = np.atleast_1d(array), math.prod(array.shape[1:])
    if row_size > _CHUNK:
        for row in rows:
            yield from chunks(row)
        return
    step = _CHUNK // max(row_size, 1)
    for start in range(0, len(rows), step):
        # Gathered in the order in which they lie, the rows fit the cache while they are transposed.
        gathered = rows[start : start + step].copy(order="K")
        yield gathered.ravel().view(np.uint8).data
