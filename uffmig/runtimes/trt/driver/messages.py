"""Messages between any two Pythons and NumPys: JSON, followed by the raw content of its arrays and byte strings."""

import json
import socket
import struct
from typing import Any, Dict, List

import numpy as np

END_OF_LOG = b"\0uffmig: the answer follows\0"  # the worker prints it before each answer
_SET_ASIDE = "\0part"
_LENGTH = struct.Struct("<Q")


def send(channel: socket.socket, message: Any) -> None:
    parts: List[Any] = []

    def set_aside(value: Any) -> Dict[str, Any]:
        if isinstance(value, np.ndarray):
            parts.append(value.tobytes())
            return {_SET_ASIDE: [value.shape, value.dtype.str]}
        parts.append(memoryview(value))
        return {_SET_ASIDE: None}

    header = json.dumps(message, default=set_aside).encode()
    for part in [header, *parts]:
        channel.sendall(_LENGTH.pack(len(part)))
        channel.sendall(part)


def receive(channel: socket.socket) -> Any:
    """Tuples arrive as lists, and byte strings as bytearrays. Raises EOFError if the other side is gone."""

    def restore(entry: Dict[str, Any]) -> Any:
        if _SET_ASIDE not in entry:
            return entry
        content = _part(channel)
        if entry[_SET_ASIDE] is None:
            return content
        shape, dtype = entry[_SET_ASIDE]
        return np.ndarray(shape, dtype, content)

    return json.loads(_part(channel).decode(), object_hook=restore)


def _part(channel: socket.socket) -> bytearray:
    (size,) = _LENGTH.unpack(_exactly(channel, _LENGTH.size))
    return _exactly(channel, size)


def _exactly(channel: socket.socket, size: int) -> bytearray:
    content = bytearray(size)
    rest = memoryview(content)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return content
