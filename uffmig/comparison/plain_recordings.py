"""A plain .npz of inputs and outputs by name, read as a recording of one run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from uffmig.comparison.pairing import common_name
from uffmig.comparison.sides import bindings_for
from uffmig.core.errors import InputError
from uffmig.formats.array_files import load_arrays
from uffmig.formats.recordings import Recording


def is_npz(path: Path) -> bool:
    """Other archives are left to the model readers, which say what they are."""
    try:
        with path.open("rb") as file:
            start = file.read(1024)
    except OSError:
        return False
    return start.startswith(b"PK\x03\x04") and b".npy" in start


def load_plain_recording(path: Path, input_names: Sequence[str]) -> Recording:
    """An array is an input if its name begins with `in:`, or is that of another model's input."""
    known = set(map(common_name, input_names))
    arrays = load_arrays(path, "")
    feed = {n.removeprefix("in:"): a for n, a in arrays.items() if n.startswith("in:") or common_name(n) in known}
    results = {n.removeprefix("out:"): a for n, a in arrays.items() if n.removeprefix("in:") not in feed}
    if not feed or not results:
        remedy = "To run on it, give it as --inputs." if feed else "Name each input as the model does, or in:NAME."
        raise InputError(f"{path} must hold inputs and outputs to be compared, and has {', '.join(arrays)}. {remedy}")
    return Recording(
        bindings_for(feed), bindings_for(results), [feed], [list(results.values())], "recorded", "fp32", ()
    )
