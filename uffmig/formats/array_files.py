"""Arrays by name from the files that users have: .npy, .npz and Polygraphy's JSON."""

from __future__ import annotations

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import InputError
from uffmig.core.files import read_bytes
from uffmig.core.limits import MAX_EXPANSION_BYTES
from uffmig.core.tensors import Array
from uffmig.core.text import decoded
from uffmig.formats.npy import DAMAGE, parse_npy, parse_npz

_SNIFFED = 4096  # bytes


def load_arrays(path: Path, sole_name: str) -> dict[str, Array]:
    """A .npy file's array gets `sole_name`."""
    content = read_bytes(path)
    is_json = decoded(content[:_SNIFFED]).lstrip().startswith(("[", "{"))
    try:
        arrays = _polygraphy(json.loads(content)) if is_json else _numpy(content, sole_name, MAX_EXPANSION_BYTES)
        if not arrays:
            raise ValueError("it holds no array of numbers")
    except DAMAGE as error:
        if is_json:
            raise InputError(f"{path} does not hold inputs as `polygraphy run --save-inputs` writes them.") from error
        raise InputError(
            f"{path} is not a .npy or .npz file of numbers ({str(error)[:200]}). Write it with numpy.savez."
        ) from error
    return arrays


def _numpy(content: bytes, sole_name: str, allowed_growth: int) -> dict[str, Array]:
    if content.startswith(b"PK"):
        return parse_npz(content, allowed_growth)
    return {sole_name: parse_npy(content, "the array")}


def _polygraphy(runs: Any) -> dict[str, Array]:
    """A list of feeds, whose arrays are .npy files in base64. They are joined along the first axis."""
    parts: dict[str, list[Array]] = {}
    for feed in runs:
        for name, entry in feed.items():
            (array,) = _numpy(base64.b64decode(entry["array"], validate=True), name, 0).values()
            parts.setdefault(name, []).append(np.atleast_1d(array))
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}
