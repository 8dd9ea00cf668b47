"""The inputs that every runtime is given."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from uffmig.core.errors import InputError
from uffmig.core.limits import MAX_DRAWN_ELEMENTS, MAX_RUNS, check_fill, check_max_batch
from uffmig.core.results import Binding
from uffmig.core.tensors import Array, Feed, Port
from uffmig.formats.array_files import load_arrays

Span = tuple[float, float]

# The usual scalings of an image, each with a bound for integer inputs, which are mostly indices.
_RANGES = ((0.0, 1.0, 8), (-1.0, 1.0, 2), (0.0, 255.0, 256))
_RARER_RANGES = ((-2.5, 2.5), (-128.0, 128.0))  # standardized values, and pixels less their mean
_SINGLE_RUNS, _RUNS_ELSEWHERE = 3, 6
LEAST_ITEMS = _SINGLE_RUNS + 2
# A batch on the CPU has this many numbers, since its inner tensors are far larger, but from 8 to 4096 items.
_AFFORDED_ELEMENTS, _FEWEST_AFFORDED, _MOST_AFFORDED = 2**24, 8, 4096
_SMALL_RUN = 2**21  # numbers
_CELLS = 4


@dataclass(frozen=True)
class Samples:
    """`guessed` has the range of each input for which nothing says that this is the right one."""

    feeds: list[Feed]
    description: str
    guessed: Mapping[str, Span] = field(default_factory=dict)
    span: Span = (0, 0)  # of one that `in_other_ranges` made

    def in_other_ranges(self) -> list[Samples]:
        """A few of its runs, stretched to each other range that networks get. Mirrors and negatives vary them."""
        if not self.guessed:
            return []
        first = self.feeds[0]
        alike = [feed for feed in self.feeds if all(feed[name].shape == first[name].shape for name in first)]
        alike += [feed | {name: np.flip(feed[name]) for name in self.guessed} for feed in alike]
        # Large inputs get fewer runs, and then fewer ranges.
        alike = alike[: _RUNS_ELSEWHERE if _elements([first]) <= _SMALL_RUN else _SINGLE_RUNS]
        spans = [(low, high) for low, high, *_ in (*_RANGES, *_RARER_RANGES)]
        spans = [span for span in spans if span not in self.guessed.values()]
        others = []
        for low, high in spans[: MAX_DRAWN_ELEMENTS // max(_elements(alike), 1)]:
            ends = (high, low) if (low, high) in _RARER_RANGES else (low, high)
            feeds = [feed | self._stretched(feed, *ends) for feed in alike]
            others.append(Samples(feeds, f"inputs in [{low:g}, {high:g})", span=(low, high)))
        return others

    def _stretched(self, feed: Feed, start: float, end: float) -> Feed:
        return {
            name: np.array(start + (feed[name] - low) * ((end - start) / (high - low)), feed[name].dtype, order="C")
            for name, (low, high) in self.guessed.items()
        }


def _elements(feeds: Sequence[Feed]) -> int:
    return sum(array.size for feed in feeds for array in feed.values())


def has_free_batch(entry: Binding) -> bool:
    return bool(entry.shape and isinstance(entry.shape[0], str))


def batched_run_size(max_batch: int, item_elements: Mapping[str, int]) -> int:
    """The largest batch, as far as the CPU affords it, and at least 2. The sizes are one item's, by input."""
    for name, count in item_elements.items():
        check_max_batch(max_batch, count, name)
    elements = max(sum(item_elements.values()), 1)
    afforded = max(_AFFORDED_ELEMENTS // elements, _FEWEST_AFFORDED)
    return max(min(max_batch, afforded, _MOST_AFFORDED, MAX_DRAWN_ELEMENTS // elements), 2)


def batch_remark(size: int, max_batch: int) -> str:
    return f", and no batch above {size}, to spare memory" if size < max_batch else ""


def random_samples(
    inputs: Sequence[Binding],
    max_batch: int,
    drawn_as: Mapping[str, Any],
    stated: Span | None = None,
    seed: int = 0,
) -> list[Samples]:
    """One set for each range. `drawn_as` has the types of inputs that the reference takes otherwise."""
    count, item_elements = 0, {}
    for entry in inputs:
        sizes = [max(size, 1) if isinstance(size, int) else 2 for size in entry.shape or ()]
        if has_free_batch(entry):
            del sizes[0]
            item_elements[entry.name] = math.prod(sizes)
        count += math.prod(sizes)
        check_fill(entry.name, entry.shape or (), LEAST_ITEMS, count)
    size = batched_run_size(max_batch, item_elements)
    batches = [1] * _SINGLE_RUNS + [size]
    remark = batch_remark(size, max_batch) if item_elements else ""
    ranges = []
    for low, high, bound in [(*stated, 0)] if stated else _RANGES:
        rng = np.random.default_rng(seed)
        feeds: list[Feed] = [{} for _ in batches]
        spans: dict[str, None] = {}
        guessed = {}
        for entry in inputs:
            dtype = np.dtype(drawn_as.get(entry.name, entry.dtype))
            span = (low, high) if dtype.kind == "f" or stated else (0, {"b": 2, "u": 256}.get(dtype.kind, bound))
            spans[f"[{span[0]:g}, {span[1]:g})"] = None
            if dtype.kind == "f" and not stated:
                guessed[entry.name] = span
            for feed, batch in zip(feeds, batches, strict=True):
                shape = [size if isinstance(size, int) else batch for size in entry.shape or ()]
                values = span[0] + (span[1] - span[0]) * _texture(rng, shape)
                with np.errstate(invalid="ignore"):  # a narrow type may not hold the range
                    feed[entry.name] = np.asarray(values if dtype.kind == "f" else np.floor(values), entry.dtype)
        description = f"{len(feeds)} seeded random inputs in {' and '.join(spans)}{remark}"
        ranges.append(Samples(feeds, description, guessed))
    return ranges


def _texture(rng: np.random.Generator, shape: list[int]) -> Array:
    """Noise over coarse patches, in [0, 1). Plain noise looks the same to any network that pools."""
    patches = rng.random([min(size, _CELLS) for size in shape])
    for axis, size in enumerate(shape):
        patches = patches.take(np.arange(size) * patches.shape[axis] // size, axis)
    return np.asarray(0.75 * patches + 0.25 * rng.random(shape))


def load_samples(path: Path, inputs: Sequence[Binding], least: int = 2, max_batch: int = 1) -> Samples:
    """A .npy for a single input, or a .npz or Polygraphy's JSON by input name. The first axis counts the items."""
    if not inputs:
        raise InputError(f"The model has no inputs. Leave out {path}.")
    arrays = load_arrays(path, inputs[0].name)
    by_common_name = {Port.parse(name.removeprefix("in:")).tensor_name: array for name, array in arrays.items()}
    counts, per_input = set(), {}
    for entry in inputs:
        array = arrays.get(entry.name, by_common_name.get(Port.parse(entry.name).tensor_name))
        if array is None:
            names = ", ".join(arrays)
            raise InputError(f"{path} has no array of numbers named {entry.name}; it has {names}. Name one per input.")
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
    count = counts.pop()
    if counts or count < least:
        raise InputError(f"{path} must hold two runs or more, and equally many for each input, to show a response.")
    feeds = [{name: runs[index, ...] for name, runs in per_input.items()} for index in range(count)]
    description = f"{count} input{'s' * (count > 1)} from {path.name}"
    item_elements = {entry.name: feeds[0][entry.name].size for entry in inputs if has_free_batch(entry)}
    if max_batch == 1 or not item_elements:
        return Samples(feeds, description)
    size = batched_run_size(max_batch, item_elements)
    batch = feeds[0] | {name: _batch_of(per_input[name][:, 0], size) for name in item_elements}
    return Samples([*feeds, batch], f"{description}{batch_remark(size, max_batch)}")


def _batch_of(items: Array, size: int) -> Array:
    """A lone item gets its mirror image for company: equal items would not show that a model mixes them."""
    if len(items) == 1:
        items = np.concatenate([items, np.flip(items)])
    return items[np.arange(size) % len(items)]
