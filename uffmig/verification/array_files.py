"""Arrays by name from the files that users have: .npy, .npz and Polygraphy's JSON. Nothing is unpickled."""

from __future__ import annotations

import base64
import io
import json
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.errors import InputError
from uffmig.files import read_bytes
from uffmig.graph import Array

# NumPy reserves what a header declares, but touches only what it then reads.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError, OverflowError),
    *(ValueError, KeyError, TypeError, AttributeError, SyntaxError, tokenize.TokenError),
)


def load_arrays(path: Path, sole_name: str) -> dict[str, Array]:
    """A .npy file's array gets `sole_name`."""
    content = read_bytes(path)
    is_json = content.lstrip()[:1] in (b"[", b"{")
    try:
        arrays = _polygraphy(json.loads(content)) if is_json else _numpy(content, sole_name)
        if not arrays or any(array.dtype.kind not in "biuf" for array in arrays.values()):
            raise ValueError("no numbers")
    except _DAMAGE as error:
        if is_json:
            raise InputError(f"{path} does not hold inputs as `polygraphy run --save-inputs` writes them.") from error
        raise InputError(f"{path} is not a .npy or .npz file of numbers. Write it with numpy.savez.") from error
    return arrays


def _numpy(content: bytes, sole_name: str) -> dict[str, Array]:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    return {sole_name: stored} if isinstance(stored, np.ndarray) else dict(stored)


def _polygraphy(runs: Any) -> dict[str, Array]:
    """A list of feeds, whose arrays are .npy files in base64. They are joined along the first axis."""
    parts: dict[str, list[Array]] = {}
    for feed in runs:
        for name, entry in feed.items():
            (array,) = _numpy(base64.b64decode(entry["array"], validate=True), name).values()
            parts.setdefault(name, []).append(np.atleast_1d(array))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
