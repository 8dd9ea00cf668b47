"""Read TensorRT's calibration caches: a header, then `tensor name: scale`, the scale a float32's bits in hex."""

from __future__ import annotations

import re
import struct
from pathlib import Path

from uffmig.core.errors import InputError
from uffmig.core.files import read_text_bytes
from uffmig.core.text import decoded

_HEADER = re.compile(r"TRT-\d+-\w*Calibration\d*|\d")  # a lone digit in the oldest
_ENTRY = re.compile(r"(.+): *([0-9a-fA-F]{1,8})")
# Calibration leaves 0, 1, infinity and the like for integer tensors and for those that it never saw move.
_USABLE = (1e-20, 1e20)


def read_cache(path: Path) -> dict[str, float]:
    """The usable scales by tensor name. A tensor's range is 127 times its scale."""
    text = decoded(read_text_bytes(path)).rstrip("\0")
    lines = [(number, line.strip()) for number, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()]
    if not lines or not _HEADER.fullmatch(lines[0][1]):
        raise InputError(
            f"{path} is not a TensorRT calibration cache, whose first line is like TRT-7103-EntropyCalibration2. "
            "Give the file that trtexec's --calib or DeepStream's int8-calib-file named."
        )
    digits: dict[str, str] = {}
    for number, line in lines[1:]:
        entry = _ENTRY.fullmatch(line)
        if entry is None or (number == lines[-1][0] and len(entry[2]) < 8 and not text.endswith(("\n", "\r"))):
            raise InputError(f"The calibration cache {path} is damaged or cut off at line {number}. Copy it again.")
        if int(digits.setdefault(entry[1], entry[2]), 16) != int(entry[2], 16):
            raise InputError(
                f"The calibration cache {path} gives {entry[1]} a second scale at line {number}. Keep one."
            )
    scales = {name: struct.unpack(">f", bytes.fromhex(bits.zfill(8)))[0] for name, bits in digits.items()}
    return {name: scale for name, scale in scales.items() if _USABLE[0] < scale < _USABLE[1]}
