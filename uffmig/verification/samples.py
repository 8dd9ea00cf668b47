"""The inputs that every runtime is given."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.errors import InputError
from uffmig.graph import Array, Port
from uffmig.limits import MAX_DRAWN_ELEMENTS, MAX_RUNS
from uffmig.results import Binding
from uffmig.runtimes.base import Feed
from uffmig.verification.array_files import load_arrays

# The usual scalings of an image, each with a bound for integer inputs, which are mostly indices.
_RANGES = ((0.0, 1.0, 8), (-1.0, 1.0, 2), (0.0, 255.0, 256))
_SINGLE_RUNS = 3
_LARGEST_BATCH = 8
_CELLS = 4


@dataclass(frozen=True)
class Samples:
    feeds: list[Feed]
    description: str


def batched_run_size(max_batch: int) -> int:
    """At least 2, to try the batch axis, and small enough for the CPU references."""
    return min(max(max_batch, 2), _LARGEST_BATCH)


def random_samples(
    inputs: Sequence[Binding],
    max_batch: int,
    drawn_as: Mapping[str, Any],
    stated: tuple[float, float] | None = None,
    seed: int = 0,
) -> list[Samples]:
    """One candidate for each range. `drawn_as` has the types of inputs that the reference takes otherwise."""
    batches = [1] * _SINGLE_RUNS + [batched_run_size(max_batch)]
    count = 0
    for entry in inputs:
        sizes = [
            max(size, 1) if isinstance(size, int) else 2 if axis else 1 for axis, size in enumerate(entry.shape or ())
        ]
        if (count := count + math.prod(sizes)) > MAX_DRAWN_ELEMENTS:
            raise InputError(f"The input {entry.name} {entry.shape} is too large to fill at random. Check --shape.")
    candidates = []
    for low, high, bound in [(*stated, 0)] if stated else _RANGES:
        rng = np.random.default_rng(seed)
        feeds: list[Feed] = [{} for _ in batches]
        spans: dict[str, None] = {}
        for entry in inputs:
            dtype = np.dtype(drawn_as.get(entry.name, entry.dtype))
            span = (low, high) if dtype.kind == "f" or stated else (0, {"b": 2, "u": 256}.get(dtype.kind, bound))
            spans[f"[{span[0]:g}, {span[1]:g})"] = None
            for feed, batch in zip(feeds, batches, strict=True):
                shape = [size if isinstance(size, int) else batch for size in entry.shape or ()]
                values = span[0] + (span[1] - span[0]) * _texture(rng, shape)
                with np.errstate(invalid="ignore"):  # a narrow type may not hold the range
                    feed[entry.name] = np.asarray(values if dtype.kind == "f" else np.floor(values), entry.dtype)
        candidates.append(Samples(feeds, f"{len(feeds)} seeded random inputs in {' and '.join(spans)}"))
    return candidates


def _texture(rng: np.random.Generator, shape: list[int]) -> Array:
    """Noise over coarse patches, in [0, 1). Plain noise looks the same to any network that pools."""
    patches = rng.random([min(size, _CELLS) for size in shape])
    for axis, size in enumerate(shape):
        patches = patches.take(np.arange(size) * patches.shape[axis] // size, axis)
    return np.asarray(0.75 * patches + 0.25 * rng.random(shape))


def load_samples(path: Path, inputs: Sequence[Binding], least: int = 2) -> Samples:
    """A .npy for a single input, or a .npz or Polygraphy's JSON by input name. The first axis counts the items."""
    if not inputs:
        raise InputError(f"The model has no inputs. Leave out {path}.")
    arrays = load_arrays(path, inputs[0].name)
    by_common_name = {Port.parse(name.removeprefix("in:")).tensor_name: array for name, array in arrays.items()}
    counts, per_input = set(), {}
    for entry in inputs:
        if (array := arrays.get(entry.name, by_common_name.get(Port.parse(entry.name).tensor_name))) is None:
            raise InputError(f"{path} has no array named {entry.name}; it has {', '.join(arrays)}. Name one per input.")
        free = [1, *array.shape[1:], *[1] * len(entry.shape or ())]
        shape = [size if isinstance(size, int) else free[axis] for axis, size in enumerate(entry.shape or (1,))]
        if array.shape[1:] != tuple(shape[1:]) or not array.ndim or not array.size or len(array) % shape[0]:
            raise InputError(f"{path}: {entry.name} has shape {list(array.shape)}; the binding is {entry.shape}.")
        if not np.can_cast(array.dtype, np.dtype(entry.dtype), "same_kind"):
            raise InputError(f"{path}: {entry.name} is {array.dtype}; the binding is {entry.dtype}.")
        if len(array) // shape[0] > MAX_RUNS:
            raise InputError(f"{path} holds {len(array) // shape[0]} runs, and the limit is {MAX_RUNS}. Keep fewer.")
        with np.errstate(all="ignore"):
            per_input[entry.name] = array.astype(entry.dtype).reshape(-1, *(shape if entry.shape else ()))
        counts.add(len(per_input[entry.name]))
    if len(counts) != 1 or (count := counts.pop()) < least:
        raise InputError(f"{path} must hold two runs or more, and equally many for each input, to show a response.")
    feeds = [{name: runs[index, ...] for name, runs in per_input.items()} for index in range(count)]
    return Samples(feeds, f"{count} input{'s' * (count > 1)} from {path.name}")
